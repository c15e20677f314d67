// Rows, the lists of those too long for the kernel that meets them first, and the pieces of giant ones.
#pragma once
#include "common.cuh"

constexpr int BLOCK = 128;  // threads, in every kernel of the segmented map
constexpr int WARPS = BLOCK / WARP;

DEVICE i64 divide_up(i64 size, i64 part) { return (size + part - 1) / part; }

struct Partition {
  const i64* splits;  // null where every row is `uniform` long, which is otherwise 0
  i64 uniform, count;

  DEVICE i64 stored(i64 row) const { return splits ? splits[lesser(row, count)] : 0; }
  DEVICE i64 start(i64 row) const { return splits ? splits[row] : row * uniform; }
};

struct ListedRow { i64 row, start, length, first_piece; };

// A zeroed tally, then the rows in the order of their arrival, on which no result depends.
// The tally counts rows in its low half and pieces in its high half, so `first_piece` ascends along the list.
// Uniform rows need no memory: all of them are on the list.
struct RowList {
  u64* memory;
  Partition rows;
  i64 piece;  // items

  DEVICE ListedRow* entries() const { return reinterpret_cast<ListedRow*>(memory + 1); }
  DEVICE i64 size() const { return memory ? u32(*memory) : rows.count; }
  DEVICE i64 pieces() const { return memory ? *memory >> 32 : rows.count * divide_up(rows.uniform, piece); }

  DEVICE ListedRow operator[](i64 i) const {
    if (memory) return entries()[i];
    return {i, i * rows.uniform, rows.uniform, i * divide_up(rows.uniform, piece)};
  }

  // For a whole warp, like `append`.
  DEVICE ListedRow owner(i64 piece_number) const {
    if (!memory) return (*this)[piece_number / divide_up(rows.uniform, piece)];
    auto is_later = [&](i64 i) { return entries()[i].first_piece > piece_number; };
    return entries()[warp_first_where(1, size(), is_later) - 1];
  }

  DEVICE void append(bool wanted, i64 row, i64 start, i64 length) const {
    if (!__any_sync(ALL_LANES, wanted)) return;
    u64 own = wanted ? u64(divide_up(length, piece)) << 32 | 1 : 0;
    u64 through = warp_scan<Add>(own), tally = 0;
    if (lane_id() == WARP - 1) tally = atomicAdd(memory, through);
    tally = shuffle(tally, WARP - 1) + through - own;
    if (wanted) entries()[u32(tally)] = {row, start, length, i64(tally >> 32)};
  }
};

// What the pieces of giant rows leave between launches: for each reduction and scan, a state for each column
// and piece. `field` is the sum of the sizes of the states before it.
struct Partials {
  u8* memory;
  i64 width, capacity;

  template <class State> DEVICE State* of(i64 field, i64 column) const {
    return reinterpret_cast<State*>(memory + field * width * capacity) + column * capacity;
  }
};
