// Combines runs position by position, with a thread for each value of a result. A group of up to FAN_IN runs
// is combined at once, and a larger one a level of its tree at a time.
//
// Set by columns.py: Value, Result, Op and TILE.
#include "column_tree.cu"
#include "elementwise.cuh"

DEVICE Result convert(Value value) {
  return op::cast<Result>(op::cast<Choose<is_same<Value, f16> || is_same<Value, bf16>, float, Value>>(value));
}

// A value of a result: `column` of the item at `position` in `row`, and `index` among all.
struct Cell { i64 row, position, column, index; };

// Shares out the values of all rows in tiles, of which the grid may take several turns.
template <class Visit> DEVICE void for_each_cell(const Partition& rows, i64 width, Visit visit) {
  __shared__ i64 tile_rows[2];
  i64 total = rows.split(rows.rows) * width;
  for (i64 first = i64(blockIdx.x) * TILE; first < total; first += i64(gridDim.x) * TILE) {
    i64 last = lesser(first + TILE, total) - 1, row = 0, last_row = 0;
    if (rows.splits) {
      if (warp_id() < 2) {
        i64 item = (warp_id() == 0 ? first : last) / width;
        i64 found = warp_first_where(0, rows.rows - 1, [&](i64 each) { return rows.splits[each + 1] > item; });
        if (lane_id() == 0) tile_rows[warp_id()] = found;
      }
      __syncthreads();
      row = tile_rows[0], last_row = tile_rows[1];
      __syncthreads();
    }
    for (i64 index = first + threadIdx.x; index <= last; index += THREADS) {
      i64 item = width == 1 ? index : index / width;
      row = rows.splits ? first_where(row, last_row, [&](i64 each) { return rows.splits[each + 1] > item; })
                        : item / rows.uniform;
      visit(Cell{row, item - rows.split(row), index - item * width, index});
    }
  }
}

// Where a child has its value for a cell: among the inputs, among the results of the level below, or nowhere.
struct Operand {
  i64 index;
  bool input, result;
};

template <int COUNT, class T> DEVICE T combine_all(const T* operands) {
  if constexpr (COUNT == 1) return operands[0];
  else return Op::combine(combine_all<COUNT / 2>(operands), combine_all<COUNT / 2>(operands + COUNT / 2));
}

// Combines pairwise the children from `first` to `last`, at most COUNT, with eight loads in flight.
// `locate(child, exists)` is called past the last one too, so that it can avoid a branch between loads.
template <int COUNT, class Locate>
DEVICE Result combine_children(i64 first, i64 last, const Value* values, const Result* results, Locate locate) {
  if constexpr (COUNT > 8) {
    Result left = combine_children<COUNT / 2>(first, last, values, results, locate);
    if (first + COUNT / 2 > last) return left;
    return Op::combine(left, combine_children<COUNT / 2>(first + COUNT / 2, last, values, results, locate));
  } else {
    Operand operands[COUNT];
    Value inputs[COUNT];
    Result converted[COUNT];
    int count = lesser<i64>(last - first + 1, COUNT);
#pragma unroll
    for (int k = 0; k < COUNT; k++) operands[k] = locate(first + k, k < count);
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
      inputs[k] = operands[k].input ? values[operands[k].index] : Value{};
      converted[k] = operands[k].result ? results[operands[k].index] : Op::identity<Result>();
    }
#pragma unroll
    for (int k = 0; k < COUNT; k++)
      if (operands[k].input) converted[k] = convert(inputs[k]);
    return combine_all<COUNT>(converted);
  }
}

DEVICE Result combine_runs(i64 first, i64 count, Cell cell, i64 width, const Value* values, const i64* starts,
                           const i64* stops) {
  const Value* column = values + cell.column;
  return combine_children<FAN_IN>(first, first + count - 1, column, nullptr, [&](i64 run, bool exists) {
    if (!exists) return Operand{};
    i64 item = starts[run] + cell.position;
    return Operand{item * width, item < stops[run], false};
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, 3)
combine_small_groups(const Value* __restrict__ values, i64 width, const i64* __restrict__ starts,
                     const i64* __restrict__ stops, const i64* __restrict__ group_splits, i64 group_size,
                     i64 group_count, const i64* __restrict__ target_splits, i64 target_length,
                     Result* __restrict__ out) {
  const Partition groups = {group_splits, group_size, group_count};
  for_each_cell({target_splits, target_length, group_count}, width, [&](Cell cell) {
    i64 first = groups.split(cell.row), runs = groups.split(cell.row + 1) - first;
    if (runs <= FAN_IN) out[cell.index] = combine_runs(first, runs, cell, width, values, starts, stops);
  });
}

// Level 1, which has no roots. `offsets` are the running sums of the slots' work, and place their results.
extern "C" __global__ void __launch_bounds__(THREADS, 3)
combine_leaves(const Value* __restrict__ values, i64 width, const i64* __restrict__ starts,
               const i64* __restrict__ stops, const void* __restrict__ nodes, const i64* __restrict__ offsets,
               i64 slots, Result* __restrict__ results) {
  for_each_cell({offsets, 0, slots}, width, [&](Cell cell) {
    const Node& node = static_cast<const Node*>(nodes)[cell.row];
    results[cell.index] = combine_runs(node.first_child, node.children, cell, width, values, starts, stops);
  });
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
combine_nodes(const Value* __restrict__ values, i64 width, const void* __restrict__ lower_nodes,
              const i64* __restrict__ lower_offsets, const Result* __restrict__ lower_results,
              const void* __restrict__ nodes, const i64* __restrict__ offsets, i64 slots,
              Result* __restrict__ results, Result* __restrict__ out) {
  for_each_cell({offsets, 0, slots}, width, [&](Cell cell) {
    const Node& node = static_cast<const Node*>(nodes)[cell.row];
    i64 place = cell.position * width + cell.column;
    Result result = Op::identity<Result>();
    if (cell.position < node.stored) {
      i64 first = node.first_child, last = first + node.children - 1;
      result = combine_children<FAN_IN>(first, last, values, lower_results, [&](i64 slot, bool exists) {
        slot = exists ? slot : first;
        const Node& child = static_cast<const Node*>(lower_nodes)[slot];
        i64 offset = lower_offsets[slot], start = child.start;
        bool stored = cell.position < child.stored, reached = cell.position < child.length;
        return Operand{(stored ? offset : start) * width + place, exists && reached && !stored, exists && stored};
      });
    } else if (cell.position < node.length) {
      result = Op::combine(result, convert(values[node.start * width + place]));
    }
    if (node.destination < 0) results[cell.index] = result;
    else out[node.destination * width + place] = result;
  });
}
