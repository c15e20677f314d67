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
    return Op::combine(Op::identity<Result>(), combine_all<COUNT>(converted));  // a sum of -0.0 is 0.0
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

// `offsets` are the running sums of a level's work, and place its results. Runs that overlap can ask for more
// than the `capacity` that the host foresaw. The level then stores nothing, and the one above makes up for it.

// Level 1, which has no roots.
extern "C" __global__ void __launch_bounds__(THREADS, 3)
combine_leaves(const Value* __restrict__ values, i64 width, const i64* __restrict__ starts,
               const i64* __restrict__ stops, const void* __restrict__ nodes, const i64* __restrict__ offsets,
               i64 slots, Result* __restrict__ results, i64 capacity) {
  if (offsets[slots] > capacity) return;
  for_each_cell({offsets, 0, slots}, width, [&](Cell cell) {
    const Node& node = static_cast<const Node*>(nodes)[cell.row];
    results[cell.index] = combine_runs(node.first_child, node.children, cell, width, values, starts, stops);
  });
}

// A node's result at a position that at most its longest run reaches.
DEVICE Result from_longest_run(const Node& node, Cell cell, i64 width, const Value* values) {
  Result nothing = Op::identity<Result>();
  if (cell.position >= node.length) return nothing;
  return Op::combine(nothing, convert(values[(node.start + cell.position) * width + cell.column]));
}

// A node's result from its runs alone, in the same pairwise order. `below(node)` gives the result of a
// leaf, or of a node that stores nothing at the position.
template <class Below>
DEVICE Result walk_tree(const Node* nodes, const Node& top, int top_level, i64 position, Below below) {
  Result pending[48];  // for each set bit of `done`, the result of that many runs
  i64 done = 0;
  while (done < top.runs) {
    const Node* node = &top;
    int level = top_level;
    while (level > 1 && position < node->stored)
      node = nodes + node->first_child + (done >> FAN_IN_BITS * --level) % FAN_IN;
    Result result = below(*node);
    int bit = FAN_IN_BITS * level;
    for (done += 1ll << bit; (done >> bit) % 2 == 0; bit++) result = Op::combine(pending[bit], result);
    pending[bit] = result;
  }
  Result total = Op::identity<Result>();
  for (int bit = 0; done >> bit; bit++)
    if ((done >> bit) % 2) total = Op::combine(pending[bit], total);
  return total;
}

// A higher level, whose nodes and offsets begin at `first_node`, right after the last offset of the one below.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
combine_nodes(const Value* __restrict__ values, i64 width, const i64* __restrict__ starts,
              const i64* __restrict__ stops, const void* __restrict__ all_nodes, const i64* __restrict__ offsets,
              i64 slots, Result* __restrict__ results, i64 capacity, i64 level, i64 first_node,
              const Result* __restrict__ lower_results, i64 lower_capacity, Result* __restrict__ out) {
  const Node* nodes = static_cast<const Node*>(all_nodes);
  bool fits = offsets[first_node + slots] <= capacity, lower_fits = offsets[first_node - 1] <= lower_capacity;
  for_each_cell({offsets + first_node, 0, slots}, width, [&](Cell cell) {
    const Node& node = nodes[first_node + cell.row];
    if (node.destination < 0 && !fits) return;
    i64 place = cell.position * width + cell.column;
    Result result;
    if (cell.position >= node.stored) {
      result = from_longest_run(node, cell, width, values);
    } else if (lower_fits) {
      i64 first = node.first_child, last = first + node.children - 1;
      result = combine_children<FAN_IN>(first, last, values, lower_results, [&](i64 index, bool exists) {
        index = exists ? index : first;
        i64 offset = offsets[index], start = nodes[index].start;
        bool stored = cell.position < nodes[index].stored, reached = cell.position < nodes[index].length;
        return Operand{(stored ? offset : start) * width + place, exists && reached && !stored, exists && stored};
      });
    } else {
      result = walk_tree(nodes, node, level, cell.position, [&](const Node& below) {
        if (cell.position >= below.stored) return from_longest_run(below, cell, width, values);
        return combine_runs(below.first_child, below.children, cell, width, values, starts, stops);
      });
    }
    if (node.destination < 0) results[cell.index] = result;
    else out[node.destination * width + place] = result;
  });
}
