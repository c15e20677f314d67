// The barriers, warp collectives, atomics and integer intrinsics that cuda_builtins.h declares.
#include "../include/cuda_builtins.h"
#include "runtime.h"

using namespace emu;

void __syncthreads(int line) { block_barrier(false, line); }
int __syncthreads_count(int predicate, int line) { return block_barrier(predicate, line).yes; }
int __syncthreads_or(int predicate, int line) { return block_barrier(predicate, line).yes != 0; }
int __syncthreads_and(int predicate, int line) { return block_barrier(predicate, line).no == 0; }
void __syncwarp(unsigned mask, int line) { warp_collective(WarpOp::sync, mask, 0, 0, 32, line); }
void __threadfence() { publish_block(); }
void __trap() { fail("__trap() was called"); }

unsigned __ballot_sync(unsigned mask, int predicate, int line) {
  return warp_collective(WarpOp::ballot, mask, predicate != 0, 0, 32, line);
}
int __any_sync(unsigned mask, int predicate, int line) { return __ballot_sync(mask, predicate, line) != 0; }
int __all_sync(unsigned mask, int predicate, int line) { return __ballot_sync(mask, predicate, line) == mask; }

template <class T> static Word to_word(T value) {
  Word word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  return word;
}

template <class T> static T from_word(Word word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

#define DEFINE_SHUFFLE(T, name, Operand, op) \
  T name(unsigned mask, T value, Operand operand, int width, int line) { \
    return from_word<T>(warp_collective(WarpOp::op, mask, to_word(value), operand, width, line)); \
  }
#define DEFINE_SHUFFLES(T) \
  DEFINE_SHUFFLE(T, __shfl_sync, int, shuffle) \
  DEFINE_SHUFFLE(T, __shfl_up_sync, unsigned, shuffle_up) \
  DEFINE_SHUFFLE(T, __shfl_down_sync, unsigned, shuffle_down) \
  DEFINE_SHUFFLE(T, __shfl_xor_sync, int, shuffle_xor) \
  unsigned __match_any_sync(unsigned mask, T value, int line) { \
    return warp_collective(WarpOp::match, mask, to_word(value), 0, 32, line); \
  }
EMU_FOR_WARP_TYPES(DEFINE_SHUFFLES)

// Gives way first, so that threads reach their atomics in no fixed order.
template <class T> static T begin_atomic(T* address) {
  if (Address(address) % sizeof(T)) fail("misaligned atomic");
  yield();
  check_access(Address(address), sizeof(T), Access::atomic);
  return *address;
}

#define DEFINE_ATOMIC(name, T, result) \
  T name(T* address, T value) { \
    T old = begin_atomic(address); \
    *address = result; \
    return old; \
  }
EMU_FOR_ATOMICS(DEFINE_ATOMIC)

#define DEFINE_CAS(T) \
  T atomicCAS(T* address, T expected, T value) { \
    T old = begin_atomic(address); \
    if (old == expected) *address = value; \
    return old; \
  }
EMU_FOR_CAS_TYPES(DEFINE_CAS)

int __popc(unsigned x) { return __builtin_popcount(x); }
int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
int __clz(int x) { return x ? __builtin_clz(x) : 32; }
int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
int __ffs(int x) { return __builtin_ffs(x); }
int __ffsll(long long x) { return __builtin_ffsll(x); }

unsigned long long __brevll(unsigned long long x) {
  Word reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

int __mulhi(int a, int b) { return (long long)a * b >> 32; }
unsigned __umulhi(unsigned a, unsigned b) { return Word(a) * b >> 32; }
long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

static Word join(unsigned low, unsigned high) { return Word(high) << 32 | low; }

unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) { return join(low, high) << min(shift, 32u) >> 32; }
unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) { return join(low, high) >> min(shift, 32u); }
unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) { return __funnelshift_lc(low, high, shift & 31); }
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) { return __funnelshift_rc(low, high, shift & 31); }

unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; byte++) result |= (join(low, high) >> 8 * (selector >> 4 * byte & 7) & 255) << 8 * byte;
  return result;
}

int __double2hiint(double x) { return to_word(x) >> 32; }
int __double2loint(double x) { return to_word(x); }
double __hiloint2double(int high, int low) { return from_word<double>(join(low, high)); }
