// Merges the states that the pieces of giant rows saved, in place and in a fixed order, with a warp for each
// row and column. All programs share it, specialised by the combiner Op, the type T and SCAN.
#include "accumulate.cuh"
#include "row_lists.cuh"

// Leaves the row's total in the first piece's place.
template <class Op> DEVICE void merge_reduction(T* states, i64 pieces) {
  Reduction<Op, T> reduction;
#pragma unroll 8
  for (i64 i = lane_id(); i < pieces; i += WARP) {
    reduction.settle();
    reduction.add(states[i]);
  }
  T total = warp_reduce<Op>(reduction.value());
  if (lane_id() == 0) states[0] = total;
}

// Leaves each piece the state of all those before it. A lane may add hundreds, so floats go as doubles.
template <class Op, class State> DEVICE void merge_scan(State* states, i64 pieces) {
  typedef Prefix<Op, Choose<is_same<Op, Add> && is_float<T>, double, T>> Running;
  const i64 each = divide_up(pieces, WARP), begin = lane_id() * each, end = lesser(begin + each, pieces);
  Running own;
  for (i64 i = begin; i < end; i++) own.add(states[i]);
  Running before = {shuffle_up(scan_lanes<Op>(own.state, lane_id()), 1), lane_id() > 0};
  for (i64 i = begin; i < end; i++) {
    State state = states[i];
    states[i] = before.state;
    before.add(state);
  }
}

template <class Op, class State> DEVICE void merge(State* states, i64 pieces) {
  if constexpr (SCAN) merge_scan<Op>(states, pieces);
  else merge_reduction<Op>(states, pieces);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
merge_pieces(u64* list, i64 uniform, i64 count, i64 width, i64 piece, u8* memory, i64 capacity, i64 field) {
  const RowList listed = {list, {nullptr, uniform, count}, piece};
  const Partials partials = {memory, width, capacity};
  for (i64 task = global_thread() / WARP; task < listed.size() * width; task += gridDim.x * WARPS) {
    const ListedRow row = listed[task / width];
    auto* states = partials.of<ScanState<Op, T>>(field, task % width);
    merge<Op>(states + row.first_piece, divide_up(row.length, piece));
  }
}
