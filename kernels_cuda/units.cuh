// Items of any width move as units: the widest of 1 to 16 bytes that their size and addresses allow.
// Set by the kernel's module: UNIT, in bytes.
#pragma once
#include "common.cuh"

typedef Choose<UNIT == 1, u8, Choose<UNIT == 2, u16, Choose<UNIT == 4, u32, Choose<UNIT == 8, u64, uint4>>>> Unit;

// Addresses are integers, which may wrap on their way to a valid one.
template <class T> DEVICE T load_at(u64 address) { return __ldg(reinterpret_cast<const T*>(address)); }

// Finds the items of up to MAX_UNITS consecutive units with one long division, and then a multiplication each.
struct Items {
  static constexpr int MAX_UNITS = 1 << 15;
  i64 first;  // the item that unit 0 is in
  i64 phase;  // and that unit's place in it
  u32 head_start, reciprocal;

  DEVICE Items(i64 first_unit, i64 width) : first(first_unit / width), phase(first_unit - first * width) {
    // Wider items end at most once among these units, as would narrower ones that end in the same place.
    u32 divisor = lesser<i64>(width, MAX_UNITS);
    head_start = greater<i64>(divisor - (width - phase), 0);
    reciprocal = ((1u << 31) + divisor - 1) / divisor;
  }

  // How many items after `first` the unit's own is. Exact, as dividend * divisor stays below 2^31.
  DEVICE u32 passed(int unit) const { return u64(unit + head_start) * reciprocal >> 31; }
};
