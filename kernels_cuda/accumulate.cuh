// What a thread keeps while it reduces or scans.
#pragma once
#include "common.cuh"

// A float sum adds a few items plainly, and those sums with compensation, so that its error does not grow.
template <class Op, class T> struct Reduction {
  static constexpr bool COMPENSATED = is_same<Op, Add> && is_float<T>;
  T recent = Op::template identity<T>(), settled = 0, error = 0;

  DEVICE void add(T x) { recent = Op::combine(recent, x); }

  DEVICE void settle() {
    if constexpr (COMPENSATED) {
      T sum = settled + recent, taken = sum - settled;
      error += (settled - (sum - taken)) + (recent - taken);
      settled = sum;
      recent = 0;
    }
  }

  DEVICE T value() const {
    // An infinite sum leaves NaN as its error.
    if constexpr (COMPENSATED) return settled + (error == error ? recent + error : recent);
    else return recent;
  }
};

// A stretch of the linear recurrence, which takes y to offset + scale * y.
// A product of decays can underflow or overflow, and then make NaN of a y that is infinite or 0, where one
// decay at a time would not. So `sign` is the same product with each finite, non-zero decay taken as 1 or -1.
template <class T> struct alignas(sizeof(T) < 4 ? 4 : sizeof(T)) Affine { T offset, scale, sign; };

template <class T> DEVICE bool has_magnitude(T x) { return x != 0 && x > lowest<T>() && x < highest<T>(); }

template <class T> DEVICE Affine<T> affine(T x, T decay) {
  if constexpr (is_float<T>) return {x, decay, has_magnitude(decay) ? T(decay < 0 ? -1 : 1) : decay};
  else return {x, decay, 0};
}

struct Linear {
  template <class T> static DEVICE Affine<T> combine(Affine<T> first, Affine<T> second) {
    T factor = second.scale, scale = Multiply::combine(first.scale, second.scale), sign = 0;
    if constexpr (is_float<T>) {
      sign = first.sign * second.sign;
      if (!has_magnitude(first.offset)) factor = second.sign;
      if (!has_magnitude(sign)) scale = sign;
    }
    return {Add::combine(second.offset, Multiply::combine(factor, first.offset)), scale, sign};
  }
};

template <class Op, class T> using ScanState = Choose<is_same<Op, Linear>, Affine<T>, T>;
template <class T> DEVICE T scanned(T state) { return state; }
template <class T> DEVICE T scanned(Affine<T> state) { return state.offset; }

// All that a scan has passed, which may be nothing. No identity stands in for nothing: it would lose the sign
// of -0.0, and let the first decay matter.
template <class Op, class T> struct Prefix {
  typedef ScanState<Op, T> State;
  State state = {};
  bool any = false;

  DEVICE void add(State next) {
    state = any ? Op::combine(state, next) : next;
    any = true;
  }

  DEVICE Prefix then(const Prefix& later) const {
    Prefix both = *this;
    if (later.any) both.add(later.state);
    return both;
  }
};

// The inclusive scan over lanes that are `spacing` apart, where `rank` counts this lane's forerunners.
// The order depends on `rank` alone, so it does not matter where in the warp a row lies.
template <class Op, class State> DEVICE State scan_lanes(State state, int rank, int spacing = 1) {
  for (int distance = 1; __any_sync(ALL_LANES, distance <= rank); distance *= 2) {
    State earlier = shuffle_up(state, distance * spacing);
    if (distance <= rank) state = Op::combine(earlier, state);
  }
  return state;
}
