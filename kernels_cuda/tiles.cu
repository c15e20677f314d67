// Programs that neither reduce nor scan. Each block takes an equal tile of the values, wherever rows begin,
// so its accesses are aligned and its loads are in flight while it looks for its rows.
#include "program.cuh"

constexpr int TILE = BLOCK * ITEMS;
constexpr int VECTOR = 16 / WIDEST < ITEMS ? 16 / WIDEST : ITEMS;

struct Tile {
  static constexpr int count = ITEMS;  // past the array's end, the last value is repeated but not stored
  Partition rows;
  i64 width, begin;
  int size;
  i64 first_index, first_column, first_row = 0;
  u32 phase, reciprocal;

  DEVICE Tile(const Partition& rows, i64 width, i64 begin, int size)
      : rows(rows), width(width), begin(begin), size(size) {
    first_index = begin / width;
    first_column = begin - first_index * width;
    // An item wider than the tile ends in it at most once, as one of the tile's own width would.
    u32 period = lesser<i64>(width, TILE);
    phase = period - lesser<i64>(width - first_column, period);
    reciprocal = ((1 << 24) + period - 1) / period;
  }

  // Which of the tile's items a value belongs to. Exact, as dividend times divisor is below 1 << 24.
  DEVICE u32 item_of(u32 value) const { return HAS_COLUMNS ? u64(value + phase) * reciprocal >> 24 : value; }

  static DEVICE int slot(int k) { return (k / VECTOR * BLOCK + threadIdx.x) * VECTOR + k % VECTOR; }

  // Each item's row, counted from `first_row`. Padded, for the threads that each walk ITEMS of them.
  static DEVICE RowOffset& row_of(u32 item) {
    __shared__ RowOffset offsets[TILE + TILE / WARP];
    return offsets[item + item / WARP];
  }

  DEVICE Place at(int k) const {
    const int value = lesser(slot(k), size - 1);
    const u32 item = item_of(value);
    Place at = {0, 0, 0, HAS_COLUMNS ? first_column + value - item * width : 0, width, 0, first_index + item};
    if constexpr (FINDS_ROWS) {
      at.row = first_row + row_of(item);
      at.start = rows.start(at.row);
      at.length = rows.start(at.row + 1) - at.start;
      at.position = at.index - at.start;
    }
    return at;
  }

  DEVICE void find_rows() {
    const int items = item_of(size - 1) + 1;
    if (rows.splits) {
      __shared__ i64 ends[2];
      if (warp_id() < 2) {
        const i64 index = first_index + warp_id() * (items - 1);
        auto holds = [&](i64 row) { return rows.splits[row + 1] > index; };
        const i64 row = warp_first_where(0, rows.count, holds);
        if (lane_id() == 0) ends[warp_id()] = row;
      }
      EACH_ITEM(k, ITEMS) row_of(k * BLOCK + threadIdx.x) = 0;
      __syncthreads();
      first_row = ends[0];
      if (ends[1] - first_row <= 4 * TILE) spread_rows(items, int(ends[1] - first_row));
      else search_rows(items, ends[1]);
    } else {
      first_row = first_index / rows.uniform;
      for (int item = threadIdx.x; item < items; item += BLOCK)
        row_of(item) = (first_index + item) / rows.uniform - first_row;
    }
    __syncthreads();
  }

  // Each row marks its first item, and a running maximum carries the marks along.
  DEVICE void spread_rows(int items, int later_rows) const {
    if (later_rows == 0) return;
    const i64* splits = rows.splits + first_row;
#pragma unroll 4
    for (int row = 1 + threadIdx.x; row <= later_rows; row += BLOCK)
      if (splits[row + 1] > splits[row]) row_of(splits[row] - first_index) = row;
    __syncthreads();
    const int first = threadIdx.x * ITEMS;
    RowOffset marks[ITEMS], latest = 0, last_of_all;
    EACH_ITEM(k, items - first) marks[k] = latest = greater(latest, row_of(first + k));
    const RowOffset before = block_scan<Maximum, BLOCK>(latest, last_of_all);
    EACH_ITEM(k, items - first) row_of(first + k) = greater(before, marks[k]);
  }

  // Where most rows are empty, there is no bound on how many lie in a tile, so they are not walked.
  DEVICE void search_rows(int items, i64 last_row) const {
    for (int item = threadIdx.x; item < items; item += BLOCK) {
      auto holds = [&](i64 row) { return rows.splits[row + 1] > first_index + item; };
      row_of(item) = first_where(first_row, last_row, holds) - first_row;
    }
  }

  template <class T> DEVICE bool moves_vectors(const T* array) const {
    return size == TILE && u64(array) % (sizeof(T) * VECTOR) == 0;
  }

  template <bool COLUMNS, class T> DEVICE void fetch(const T* array, T (&items)[ITEMS]) const {
    if constexpr (COLUMNS != HAS_COLUMNS) {
      EACH_ITEM(k, ITEMS) items[k] = array[first_index + item_of(lesser(slot(k), size - 1))];
    } else if (moves_vectors(array)) {
#pragma unroll
      for (int k = 0; k < ITEMS; k += VECTOR) {
        const auto vector = *reinterpret_cast<const Vector<T, VECTOR>*>(array + begin + slot(k));
#pragma unroll
        for (int i = 0; i < VECTOR; i++) items[k + i] = vector.at[i];
      }
    } else {
      EACH_ITEM(k, ITEMS) items[k] = (array + begin)[lesser(slot(k), size - 1)];
    }
  }

  template <bool COLUMNS, class T> DEVICE void store(T* array, const T (&items)[ITEMS]) const {
    if constexpr (COLUMNS != HAS_COLUMNS) {
      EACH_ITEM(k, ITEMS) if (slot(k) < size && at(k).column == 0) array[at(k).index] = items[k];
    } else if (moves_vectors(array)) {
#pragma unroll
      for (int k = 0; k < ITEMS; k += VECTOR) {
        Vector<T, VECTOR> vector;
#pragma unroll
        for (int i = 0; i < VECTOR; i++) vector.at[i] = items[k + i];
        *reinterpret_cast<Vector<T, VECTOR>*>(array + begin + slot(k)) = vector;
      }
    } else {
      EACH_ITEM(k, ITEMS) if (slot(k) < size) (array + begin)[slot(k)] = items[k];
    }
  }
};

// The blocks past the last tile compute the per-row results, a thread for each row and column.
extern "C" __global__ void __launch_bounds__(BLOCK)
tiles(const i64* __restrict__ splits, i64 uniform, i64 count, i64 columns, i64 values, OPERANDS) {
  const Partition rows = {splits, uniform, count};
  const i64 width = HAS_COLUMNS ? columns : 1, begin = i64(blockIdx.x) * TILE;
  if (begin < values) {
    Tile tile(rows, width, begin, int(lesser<i64>(TILE, values - begin)));
    run_tile(tile, OPERAND_NAMES);
    return;
  }
  const i64 task = global_thread() - divide_up(values, TILE) * BLOCK, row = task / width;
  if (row >= count) return;
  const i64 start = rows.start(row);
  finish_row({row, start, rows.start(row + 1) - start, task % width, width}, OPERAND_NAMES);
}
