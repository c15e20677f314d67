// Lengths, splits and row ids from one another, and what the host asks about them.
// Set by partition.py: PER_THREAD, the entries that a thread has in flight.
#include "common.cuh"

constexpr int TILE = THREADS * PER_THREAD;
constexpr i64 NOWHERE = 0x7fffffffffffffff;  // an index that loses every minimum

// Each block takes one span of `span` entries, a tile at a time, and reports on it.
struct Span {
  i64 begin, end;
  DEVICE Span(i64 span, i64 size) : begin(blockIdx.x * span), end(lesser(begin + span, size)) {}
};

// Visits this thread's share of a span, with a tile's loads all issued before the first is used.
template <class Load, class Visit> DEVICE void for_each_in(Span span, Load load, Visit visit) {
  for (i64 first = span.begin + threadIdx.x; first < span.end; first += TILE) {
    decltype(load(first)) loaded[PER_THREAD];
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) loaded[k] = load(lesser(first + k * THREADS, span.end - 1));
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++)
      if (first + k * THREADS < span.end) visit(first + k * THREADS, loaded[k]);
  }
}

struct Pair { i64 left, right; };

// A thread's part of its span's summary.
struct Findings {
  i64 longest = 0, bad_row = NOWHERE;

  DEVICE void note(i64 row, i64 length, bool bad) {
    longest = greater(longest, length);
    if (bad) bad_row = lesser(bad_row, row);
  }

  // Writes the block's row of `summaries`, in the order of the host's Summary.
  DEVICE void report(i64* summaries, i64 first, i64 last) {
    i64 summary[] = {first, last, block_reduce<Maximum>(longest), block_reduce<Minimum>(bad_row)};
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int k = 0; k < 4; k++) summaries[4 * blockIdx.x + k] = summary[k];
  }
};

// One spare slot per thread, so that neither coalesced nor per-thread access meets a bank conflict.
DEVICE int padded(int slot) { return slot + slot / PER_THREAD; }

extern "C" __global__ void __launch_bounds__(THREADS)
sum_spans(const i64* __restrict__ lengths, i64 size, i64 span, i64* __restrict__ sums) {
  i64 sum = 0;
  for_each_in(
      Span(span, size), [&](i64 row) { return lengths[row]; },
      [&](i64, i64 length) { sum = Add::combine(sum, length); });
  sum = block_reduce<Add>(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// `sums` holds the total of every span but the last. `summaries` may be null.
extern "C" __global__ void __launch_bounds__(THREADS)
scan_spans(const i64* __restrict__ lengths, i64 size, i64 span, const i64* __restrict__ sums,
           i64* __restrict__ splits, i64* __restrict__ summaries) {
  __shared__ i64 staged[TILE + THREADS];
  i64 carried = 0;
  if (blockIdx.x > 0) {
    for (int block = threadIdx.x; block < blockIdx.x; block += THREADS)
      carried = Add::combine(carried, sums[block]);
    carried = block_reduce<Add>(carried);
  } else if (threadIdx.x == 0) {
    splits[0] = 0;
  }

  Findings findings;
  Span rows(span, size);
  for (i64 first = rows.begin; first < rows.end; first += TILE) {
    // Load coalesced, and hand each thread PER_THREAD neighbouring rows.
    int count = lesser<i64>(rows.end - first, TILE);
    i64 mine[PER_THREAD];
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
      int slot = k * THREADS + threadIdx.x;
      mine[k] = slot < count ? lengths[first + slot] : 0;
    }
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) staged[padded(k * THREADS + threadIdx.x)] = mine[k];
    __syncthreads();

    i64 sum = 0, total;
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
      int slot = threadIdx.x * PER_THREAD + k;
      i64 length = staged[padded(slot)];
      findings.note(first + slot, length, length < 0);
      mine[k] = sum = Add::combine(sum, length);
    }
    i64 before = Add::combine(carried, block_scan<Add>(sum, total));
    carried = Add::combine(carried, total);

    // Hand them back, and store coalesced. A thread next writes only the slots that it has just read.
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++)
      staged[padded(threadIdx.x * PER_THREAD + k)] = Add::combine(before, mine[k]);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
      int slot = k * THREADS + threadIdx.x;
      if (slot < count) splits[first + slot + 1] = staged[padded(slot)];
    }
  }
  if (summaries) findings.report(summaries, 0, carried);
}

extern "C" __global__ void __launch_bounds__(THREADS)
inspect_spans(const i64* __restrict__ splits, i64 rows, i64 span, i64* __restrict__ summaries) {
  Findings findings;
  for_each_in(
      Span(span, rows), [&](i64 row) { return Pair{splits[row], splits[row + 1]}; },
      [&](i64 row, Pair ends) {
        bool bad = ends.right < ends.left;
        findings.note(row, bad ? 0 : u64(ends.right) - u64(ends.left), bad);
      });
  findings.report(summaries, splits[0], splits[rows]);
}

extern "C" __global__ void __launch_bounds__(THREADS)
compare_spans(const i64* __restrict__ left, const i64* __restrict__ right, i64 size, i64 span,
              i64* __restrict__ differences) {
  i64 difference = NOWHERE;
  for_each_in(
      Span(span, size), [&](i64 index) { return Pair{left[index], right[index]}; },
      [&](i64 index, Pair pair) {
        if (pair.left != pair.right) difference = lesser(difference, index);
      });
  difference = block_reduce<Minimum>(difference);
  if (threadIdx.x == 0) differences[blockIdx.x] = difference;
}

// A split is the number of ids below its row. Each is searched for, so an empty row costs what any other does
// and a giant row is never read. A block first narrows the search to the ids of its own tile of rows.
extern "C" __global__ void __launch_bounds__(THREADS)
search_row_ids(const i64* __restrict__ row_ids, i64 size, i64* __restrict__ splits, i64 rows) {
  __shared__ i64 bounds[2];
  i64 first_row = (i64)blockIdx.x * TILE;
  if (warp_id() < 2) {
    i64 row = first_row + warp_id() * TILE;
    i64 bound = warp_first_where(0, size, [=](i64 index) { return row_ids[index] >= row; });
    if (lane_id() == 0) bounds[warp_id()] = bound;
  }
  __syncthreads();

  // A thread's searches take the same steps, so their loads overlap.
  i64 found[PER_THREAD];
#pragma unroll
  for (i64& split : found) split = bounds[0];
  for (i64 remaining = bounds[1] - bounds[0]; remaining > 0; remaining /= 2) {
    i64 step = remaining - remaining / 2;
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++)
      if (row_ids[found[k] + step - 1] < first_row + k * THREADS + threadIdx.x) found[k] += step;
  }
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++) {
    i64 row = first_row + k * THREADS + threadIdx.x;
    if (row <= rows) splits[row] = found[k];
  }
}
