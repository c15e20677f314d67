// What a generated row program is written with. It defines ITEMS and HAS_COLUMNS before this.
#pragma once
#include "accumulate.cuh"
#include "elementwise.cuh"
#include "row_lists.cuh"

// Loops over a thread's first `count` items, rounded up to a multiple of four: a branch for each item would
// cost more than the spare ones do. So whatever has an effect tests k itself.
// Unrolled, so that arrays indexed by k are registers.
#define EACH_ITEM(k, count)                                                         \
  _Pragma("unroll") for (int four = 0; four < ITEMS; four += 4) if (four < (count)) \
    _Pragma("unroll") for (int k = four; k < four + 4; k++)

// For arrays that a loop may leave partly unwritten. The compiler would keep their earlier contents alive
// from one row to the next, in registers of their own.
template <class... T> DEVICE void clear(T (&... items)[ITEMS]) {
  EACH_ITEM(k, ITEMS) ((items[k] = T{}), ...);
}

// Where a value is being computed.
struct Place {
  i64 row, start, length;
  i64 column, width;
  i64 position, index;

  // The offset of slice i's value, in an array with or without columns.
  template <bool COLUMNS> DEVICE i64 offset(i64 i) const { return COLUMNS ? i * width + column : i; }

  // Every column computes a result that has no columns, and the first writes it.
  template <bool COLUMNS> DEVICE bool writes() const { return COLUMNS || column == 0; }

  template <bool COLUMNS, class T> DEVICE T load(const T* table, i64 extent, i64 i) const {
    return u64(i) < u64(extent) ? table[offset<COLUMNS>(i)] : T{};
  }

  template <bool COLUMNS, class T> DEVICE T neighbour(const T* items, i64 distance) const {
    return u64(position) + u64(distance) < u64(length) ? items[offset<COLUMNS>(index + distance)] : T{};
  }

  template <bool COLUMNS, class T> DEVICE void store_for_row(T* results, T value) const {
    if (writes<COLUMNS>()) results[offset<COLUMNS>(row)] = value;
  }
};

// Keeps the complement of the first place where a check fails, so that zeroed memory reads back as -1.
DEVICE void report(u64* failure, i64 place) { atomicMax(failure, ~u64(place)); }

// A team is the threads that run a program together, as one of them sees it. Each schedule defines its own:
//   count, at(k)            how many items this thread holds, and where each of them is
//   fetch, arrange, store   move an array's items between memory and the thread
// and, for programs that reduce or scan,
//   tiles(), seek(tile)     how many times the team must take up items to cover its row, and doing so
//   total(reduction)        the reduction over the team, in every thread
//   advance(carry, own)     the scan up to this thread's items; adds the whole tile to `carry`

template <class Team> DEVICE void check_items(const Team& team, u64* failure, const bool (&holds)[ITEMS]) {
  i64 first = highest<i64>();
  EACH_ITEM(k, team.count) if (k < team.count && !holds[k]) first = lesser(first, team.at(k).index);
  if (first != highest<i64>()) report(failure, first);
}

// The total of this thread's items. Spare items come after the row's last, so they reach no item's result.
template <class Op, class T, class Team, class Item>
DEVICE ScanState<Op, T> fold_items(const Team& team, Item item) {
  Prefix<Op, T> own;
  EACH_ITEM(k, team.count) own.add(item(k));
  return own.state;
}

// Scans the team's items onward from `carry`, and adds them to it.
template <class Team, class Op, class T, class Item>
DEVICE void scan_items(const Team& team, Prefix<Op, T>& carry, T (&results)[ITEMS], Item item) {
  const Prefix<Op, T> before = team.advance(carry, fold_items<Op, T>(team, item));
  Prefix<Op, T> own;  // kept apart from `before`, which is large and would round every item
  clear(results);
  EACH_ITEM(k, team.count) {
    own.add(item(k));
    results[k] = scanned(before.then(own).state);
  }
}
