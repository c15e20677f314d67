// What NVRTC provides to every kernel, so that g++ can compile unchanged CUDA C++. As in NVRTC, there are no
// libc headers. Most functions are only declared: runtime/ defines them once, which keeps kernels quick to compile.
#pragma once

#define __CUDA_ARCH__ 800
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// Blocks run one at a time on one thread, so the module's thread-local segment serves as shared memory.
#define __shared__ thread_local
#define EMU_INLINE inline __attribute__((always_inline))
#define EMU_LINE int line = __builtin_LINE()

typedef decltype(sizeof 0) size_t;
typedef decltype((char*)0 - (char*)0) ptrdiff_t;

#define EMU_VECTORS(T, name)                                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                           \
  struct name##3 { T x, y, z; };                                               \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                   \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }           \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMU_VECTORS(signed char, char)
EMU_VECTORS(unsigned char, uchar)
EMU_VECTORS(short, short)
EMU_VECTORS(unsigned short, ushort)
EMU_VECTORS(int, int)
EMU_VECTORS(unsigned, uint)
EMU_VECTORS(long long, longlong)
EMU_VECTORS(unsigned long long, ulonglong)
EMU_VECTORS(float, float)
EMU_VECTORS(double, double)

constexpr int warpSize = 32;
extern "C" {
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;  // constant as far as any one thread can tell
extern char emu_dynamic_shared[];
void* memcpy(void* to, const void* from, size_t bytes) asm("emu_memcpy");
void* memset(void* to, int byte, size_t bytes) asm("emu_memset");
int printf(const char* format, ...);
}

// Barriers
void __syncthreads(EMU_LINE);
int __syncthreads_count(int predicate, EMU_LINE);
int __syncthreads_or(int predicate, EMU_LINE);
int __syncthreads_and(int predicate, EMU_LINE);
void __syncwarp(unsigned mask = ~0u, EMU_LINE);
void __threadfence();
inline void __threadfence_block() {}
void __trap();

// Warp collectives
#define EMU_FOR_WARP_TYPES(X) \
  X(int) X(unsigned) X(long) X(unsigned long) X(long long) X(unsigned long long) X(float) X(double)
#define EMU_DECLARE_SHUFFLES(T)                                                         \
  T __shfl_sync(unsigned mask, T value, int lane, int width = 32, EMU_LINE);            \
  T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, EMU_LINE);   \
  T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, EMU_LINE); \
  T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32, EMU_LINE);        \
  unsigned __match_any_sync(unsigned mask, T value, EMU_LINE);
EMU_FOR_WARP_TYPES(EMU_DECLARE_SHUFFLES)
unsigned __ballot_sync(unsigned mask, int predicate, EMU_LINE);
int __any_sync(unsigned mask, int predicate, EMU_LINE);
int __all_sync(unsigned mask, int predicate, EMU_LINE);

// Atomics: X(name, type, the new value), for the overloads that NVRTC has and no others.
#define EMU_ATOMIC_32(X, name, result) X(name, int, result) X(name, unsigned, result)
#define EMU_ATOMIC_U64(X, name, result) EMU_ATOMIC_32(X, name, result) X(name, unsigned long long, result)
#define EMU_ATOMIC_I64(X, name, result) EMU_ATOMIC_U64(X, name, result) X(name, long long, result)
#define EMU_FOR_ATOMICS(X)                                 \
  EMU_ATOMIC_U64(X, atomicAdd, old + value)                \
  X(atomicAdd, float, old + value)                         \
  X(atomicAdd, double, old + value)                        \
  EMU_ATOMIC_32(X, atomicSub, old - value)                 \
  EMU_ATOMIC_U64(X, atomicExch, value)                     \
  X(atomicExch, float, value)                              \
  EMU_ATOMIC_I64(X, atomicMin, value < old ? value : old)  \
  EMU_ATOMIC_I64(X, atomicMax, value > old ? value : old)  \
  EMU_ATOMIC_I64(X, atomicAnd, old & value)                \
  EMU_ATOMIC_I64(X, atomicOr, old | value)                 \
  EMU_ATOMIC_I64(X, atomicXor, old ^ value)                \
  X(atomicInc, unsigned, old >= value ? 0 : old + 1)       \
  X(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
#define EMU_DECLARE_ATOMIC(name, T, result) T name(T* address, T value);
EMU_FOR_ATOMICS(EMU_DECLARE_ATOMIC)
#define EMU_FOR_CAS_TYPES(X) X(int) X(unsigned) X(unsigned long long) X(unsigned short)
#define EMU_DECLARE_CAS(T) T atomicCAS(T* address, T expected, T value);
EMU_FOR_CAS_TYPES(EMU_DECLARE_CAS)

// Loads and stores with cache hints
template <class T> EMU_INLINE T __ldg(const T* address) { return *address; }
template <class T> EMU_INLINE T __ldcg(const T* address) { return *address; }
template <class T> EMU_INLINE T __ldcs(const T* address) { return *address; }
template <class T> EMU_INLINE void __stcg(T* address, T value) { *address = value; }
template <class T> EMU_INLINE void __stcs(T* address, T value) { *address = value; }

// Integer intrinsics
int __popc(unsigned), __popcll(unsigned long long);
int __clz(int), __clzll(long long), __ffs(int), __ffsll(long long);
unsigned __brev(unsigned);
unsigned long long __brevll(unsigned long long);
int __mulhi(int, int);
unsigned __umulhi(unsigned, unsigned);
long long __mul64hi(long long, long long);
unsigned long long __umul64hi(unsigned long long, unsigned long long);
unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift);
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift);
unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift);
unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift);
unsigned __byte_perm(unsigned low, unsigned high, unsigned selector);

// Bit casts
#define EMU_BIT_CAST(To, name, From) inline To name(From x) { return __builtin_bit_cast(To, x); }
EMU_BIT_CAST(int, __float_as_int, float)
EMU_BIT_CAST(unsigned, __float_as_uint, float)
EMU_BIT_CAST(float, __int_as_float, int)
EMU_BIT_CAST(float, __uint_as_float, unsigned)
EMU_BIT_CAST(long long, __double_as_longlong, double)
EMU_BIT_CAST(double, __longlong_as_double, long long)
int __double2hiint(double), __double2loint(double);
double __hiloint2double(int high, int low);

#include "cuda_math.h"
#include "entry.h"
