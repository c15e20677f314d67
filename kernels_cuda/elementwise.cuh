// The row program's elementwise operations that C++ lacks, or leaves undefined for some arguments.
#pragma once
#include "common.cuh"

namespace op {

template <class T> DEVICE T subtract(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> DEVICE T negative(T a) { return T(-Wrapping<T>(a)); }

template <class T> DEVICE T absolute(T a) {
  if constexpr (is_same<T, float>) return fabsf(a);
  else if constexpr (is_same<T, double>) return fabs(a);
  else if constexpr (is_signed<T>) return a < 0 ? negative(a) : a;
  else return a;
}

template <class T> DEVICE T invert(T a) {
  if constexpr (is_same<T, bool>) return !a;
  else return ~a;
}

template <class T> DEVICE T quotient(T a, T b) {
  if (is_signed<T> && b == T(-1)) return negative(a);
  return b == 0 ? 0 : a / b;
}
template <class T> DEVICE T modulo(T a, T b) { return b == 0 || (is_signed<T> && b == T(-1)) ? 0 : a % b; }

template <class T> DEVICE T left_shift(T a, T count) {
  return u64(count) < 8 * sizeof(T) ? T(Wrapping<T>(a) << count) : 0;
}
template <class T> DEVICE T right_shift(T a, T count) {
  if (u64(count) < 8 * sizeof(T)) return a >> count;
  if constexpr (is_signed<T>) return a < 0 ? -1 : 0;
  else return 0;
}

template <class T> DEVICE T integer_power(T base, T exponent) {
  Wrapping<T> result = 1, square = base;
  for (Wrapping<T> bits = exponent; bits != 0; bits /= 2, square *= square)
    if (bits % 2) result *= square;
  return T(result);
}

template <class To, class From> DEVICE To cast(From x) {
  if constexpr (is_same<From, bf16>) {
    return bit_cast<float>(u32(x.bits) << 16);
  } else if constexpr (is_same<To, bf16>) {
    u32 bits = bit_cast<u32>(x);
    u32 to_even = 0x7fff + (bits >> 16 & 1);
    return {u16(x != x ? bits >> 16 | 0x40 : (bits + to_even) >> 16)};
  } else if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
    if (x != x) return 0;
    return x <= From(lowest<To>()) ? lowest<To>() : x >= From(highest<To>()) ? highest<To>() : To(x);
  } else {
    return To(x);
  }
}

}  // namespace op
