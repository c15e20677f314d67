// What every kernel stands on: types, combiners, warp and block collectives, and searches.
#pragma once

#define DEVICE __device__ __forceinline__

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
struct f16 { u16 bits; };  // storage only
struct bf16 { u16 bits; };

constexpr int WARP = 32;
constexpr int THREADS = 256;  // in a block, unless a kernel says otherwise
constexpr u32 ALL_LANES = 0xffffffffu;

// N neighbouring values that move in one access of up to 16 bytes.
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector { T at[N]; };

template <class To, class From> DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  union { From from; To to; } both = {from};
  return both.to;
}

template <class T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T greater(T a, T b) { return a < b ? b : a; }
DEVICE int lane_id() { return threadIdx.x % WARP; }
DEVICE int warp_id() { return threadIdx.x / WARP; }
DEVICE i64 global_thread() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// ---- Types ----

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <bool FIRST, class A, class B> struct Choice { typedef A type; };
template <class A, class B> struct Choice<false, A, B> { typedef B type; };
template <bool FIRST, class A, class B> using Choose = typename Choice<FIRST, A, B>::type;

// The type in which T's arithmetic is done, so that integers wrap and never overflow.
template <class T> using Wrapping = Choose<is_float<T>, T, Choose<sizeof(T) == 8, u64, u32>>;

// The ends of a type's order: infinities, for floats.
template <class T> DEVICE T highest() {
  if constexpr (is_float<T>) return bit_cast<float>(0x7f800000);
  else return T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}
template <class T> DEVICE T lowest() {
  if constexpr (is_signed<T>) return -highest<T>() - 1;
  else return 0;
}

// ---- Combiners: `Op::combine(a, b)` and `Op::identity<T>()`. Integers wrap, and NaN wins. ----

struct Add {
  template <class T> static DEVICE T identity() { return 0; }
  template <class T> static DEVICE T combine(T a, T b) { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
};
struct Multiply {
  template <class T> static DEVICE T identity() { return 1; }
  template <class T> static DEVICE T combine(T a, T b) { return T(Wrapping<T>(a) * Wrapping<T>(b)); }
};
struct Maximum {
  template <class T> static DEVICE T identity() { return lowest<T>(); }
  template <class T> static DEVICE T combine(T a, T b) { return a > b || a != a ? a : b; }
};
struct Minimum {
  template <class T> static DEVICE T identity() { return highest<T>(); }
  template <class T> static DEVICE T combine(T a, T b) { return a < b || a != a ? a : b; }
};
struct BitwiseAnd {
  template <class T> static DEVICE T identity() { return T(~0ull); }
  template <class T> static DEVICE T combine(T a, T b) { return a & b; }
};
struct BitwiseOr {
  template <class T> static DEVICE T identity() { return 0; }
  template <class T> static DEVICE T combine(T a, T b) { return a | b; }
};
struct BitwiseXor {
  template <class T> static DEVICE T identity() { return 0; }
  template <class T> static DEVICE T combine(T a, T b) { return a ^ b; }
};

// ---- Collectives. Every lane of the warp, or thread of the block, must make the call. ----

// Applies a 32-bit shuffle to a value of any type, word by word.
template <class T, class Shuffle> DEVICE T shuffle_words(T value, Shuffle move) {
  if constexpr (sizeof(T) < 4) {
    typedef Choose<sizeof(T) == 1, u8, u16> Bits;
    return bit_cast<T>(Bits(move(bit_cast<Bits>(value))));
  } else {
    struct Words { u32 at[sizeof(T) / 4]; } words = bit_cast<Words>(value);
#pragma unroll
    for (u32& word : words.at) word = move(word);
    return bit_cast<T>(words);
  }
}
template <class T> DEVICE T shuffle(T value, int lane, int width = WARP) {
  return shuffle_words(value, [=](u32 word) { return __shfl_sync(ALL_LANES, word, lane, width); });
}
template <class T> DEVICE T shuffle_up(T value, int distance, int width = WARP) {
  return shuffle_words(value, [=](u32 word) { return __shfl_up_sync(ALL_LANES, word, distance, width); });
}
template <class T> DEVICE T shuffle_xor(T value, int distance) {
  return shuffle_words(value, [=](u32 word) { return __shfl_xor_sync(ALL_LANES, word, distance); });
}

// The total over each aligned group of `width` lanes, in all of them.
template <class Op, class T> DEVICE T warp_reduce(T value, int width = WARP) {
  for (int distance = width / 2; distance > 0; distance /= 2)
    value = Op::combine(value, shuffle_xor(value, distance));
  return value;
}

// The inclusive scan over each aligned group of `width` lanes.
template <class Op, class T> DEVICE T warp_scan(T value, int width = WARP) {
  int lane = threadIdx.x & (width - 1);
  for (int distance = 1; distance < width; distance *= 2) {
    T earlier = shuffle_up(value, distance, width);
    if (lane >= distance) value = Op::combine(earlier, value);
  }
  return value;
}

// The exclusive scan over a block of BLOCK threads, with the block's total in `total`.
template <class Op, int BLOCK = THREADS, class T> DEVICE T block_scan(T value, T& total) {
  __shared__ T warp_totals[BLOCK / WARP];
  T inclusive = warp_scan<Op>(value);
  T exclusive = shuffle_up(inclusive, 1);
  if (lane_id() == WARP - 1) warp_totals[warp_id()] = inclusive;
  __syncthreads();
  T before = total = Op::template identity<T>();
#pragma unroll
  for (int warp = 0; warp < BLOCK / WARP; warp++) {
    if (warp == warp_id()) before = total;
    total = Op::combine(total, warp_totals[warp]);
  }
  __syncthreads();  // the next call writes warp_totals again
  return lane_id() == 0 ? before : Op::combine(before, exclusive);
}

// The total over a block of BLOCK threads, in all of them.
template <class Op, int BLOCK = THREADS, class T> DEVICE T block_reduce(T value) {
  __shared__ T warp_totals[BLOCK / WARP];
  value = warp_reduce<Op>(value);
  if (lane_id() == 0) warp_totals[warp_id()] = value;
  __syncthreads();
  value = warp_totals[lane_id() % (BLOCK / WARP)];
  __syncthreads();  // the next call writes warp_totals again
  return warp_reduce<Op>(value, BLOCK / WARP);
}

// ---- Searches ----

// The first i in [low, high) for which `reached(i)`, or `high`. Once true, it must stay true.
template <class Index, class Test> DEVICE Index first_where(Index low, Index high, Test reached) {
  while (low < high) {
    Index middle = low + (high - low) / 2;
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// The same search by a whole warp, 32 probes at a time: a fifth of the round trips to memory.
template <class Test> DEVICE i64 warp_first_where(i64 low, i64 high, Test reached) {
  while (low < high) {
    i64 step = (high - low + WARP - 1) / WARP;
    i64 probe = low + (lane_id() + 1) * step - 1;
    int misses = __popc(__ballot_sync(ALL_LANES, probe < high && !reached(probe)));
    low += misses * step;
    high = lesser(high, low + step - 1);
  }
  return low;
}
