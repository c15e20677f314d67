// Programs that reduce or scan, on listed rows: a block for each long row, and for each piece of a giant one.
// With columns, a block takes up to 32 of them, side by side on its lanes.
//
// Items are dealt round the threads, which coalesces by itself. But a scan needs consecutive items in each
// thread, so with few columns or none it is WINDOWED.
#include "chunks.cuh"

// How a block's threads are laid over the columns: 1 << bits across, and the rest along the row.
struct Columns {
  i64 width, groups;
  int bits;

  DEVICE explicit Columns(i64 columns) {
    width = HAS_COLUMNS ? columns : 1;
    bits = HAS_COLUMNS ? 32 - __clz(int(lesser<i64>(width, WARP)) - 1) : 0;
    groups = ((width - 1) >> bits) + 1;
  }
};

struct BlockTeam : Choose<WINDOWED, WindowChunk, Chunk> {
  i64 begin;  // of the stretch of the walk that the block covers
  int size;
  int bits, across, along;
  bool has_column;

  DEVICE BlockTeam(const ListedRow& row, i64 begin, int size, const Columns& columns, i64 group)
      : begin(begin), size(size), bits(columns.bits) {
    across = threadIdx.x & ((1 << bits) - 1);
    along = threadIdx.x >> bits;
    i64 column = (group << bits) + across;
    has_column = column < columns.width;
    place = {row.row, row.start, row.length, lesser(column, columns.width - 1), columns.width};
    leads = has_column && along == 0 && begin == 0;
  }

  DEVICE int tiles() const { return u32((size << bits) - 1) / (BLOCK * ITEMS) + 1; }

  DEVICE void seek(int tile) {
    const int threads = BLOCK >> bits, end = has_column ? size : 0;
    const int first = tile * threads * ITEMS + (HAS_SCANS ? along * ITEMS : along);
    if constexpr (HAS_SCANS) hold(begin + first, 1, end - first);
    else hold(begin + first, threads, ((end - first + threads - 1) << bits) / BLOCK);
    cover_warp(*this, first - (lane_id() >> bits) * ITEMS);
  }

  DEVICE void cover_warp(Chunk&, int) const {}
  DEVICE void cover_warp(WindowChunk& chunk, int first) const {
    const int items = greater(0, lesser(size - first, WINDOW >> bits));
    const i64 walked = begin + first;
    chunk.open_window(place.start + (REVERSE ? place.length - walked - items : walked), items);
  }

  // Calls `visit(warp, state)` with each warp's state for this thread's column, in order.
  template <class State, class Visit> DEVICE void share(State state, bool speaks, Visit visit) const {
    __shared__ State states[WARPS][HAS_COLUMNS ? WARP : 1];
    if (speaks) states[warp_id()][across] = state;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) visit(warp, states[warp][across]);
    __syncthreads();
  }

  template <class Op, class T> DEVICE T total(const Reduction<Op, T>& reduction) const {
    T value = reduction.value();
    for (int distance = WARP / 2; distance >> bits; distance /= 2)
      value = Op::combine(value, shuffle_xor(value, distance));
    T sum = Op::template identity<T>();
    share(value, lane_id() == across, [&](int, T part) { sum = Op::combine(sum, part); });
    return sum;
  }

  template <class Op, class T>
  DEVICE Prefix<Op, T> advance(Prefix<Op, T>& carry, ScanState<Op, T> own) const {
    const int rank = lane_id() >> bits;
    own = scan_lanes<Op>(own, rank, 1 << bits);
    const ScanState<Op, T> earlier_lanes = shuffle_up(own, (1 << bits) % WARP);
    Prefix<Op, T> tile, before;
    share(own, rank == (WARP - 1) >> bits, [&](int warp, ScanState<Op, T> part) {
      if (warp == warp_id()) before = tile;
      tile.add(part);
    });
    if (rank > 0) before.add(earlier_lanes);
    before = carry.then(before);
    carry.add(tile.state);
    return before;
  }
};

// A row of one tile stays in registers. A longer one is read again for each stage, from the cache.
extern "C" __global__ void __launch_bounds__(BLOCK)
long_rows(u64* list, i64 uniform, i64 count, i64 width, i64 piece, OPERANDS) {
  const RowList listed = {list, {nullptr, uniform, count}, piece};
  const Columns columns(width);
  for (i64 task = blockIdx.x, tasks = listed.size() * columns.groups; task < tasks; task += gridDim.x) {
    const ListedRow row = listed[task / columns.groups];
    BlockTeam team(row, 0, int(row.length), columns, task % columns.groups);
    run_row(team, OPERAND_NAMES);
  }
}

// Runs one stage on one piece. Between stages, merge_pieces.cu combines what the pieces have saved.
struct PieceTeam : BlockTeam {
  Partials partials;
  i64 first_piece, piece;
  int stage;

  template <class State> DEVICE State& saved(i64 field, i64 which) const {
    return partials.of<State>(field, place.column)[which];
  }

  template <class Op, class T> DEVICE void save(i64 field, const Reduction<Op, T>& reduction) const {
    T value = total(reduction);
    if (has_column && along == 0) saved<T>(field, piece) = value;
  }
  template <class Op, class T> DEVICE void save(i64 field, const Prefix<Op, T>& carry) const {
    if (has_column && along == 0) saved<ScanState<Op, T>>(field, piece) = carry.state;
  }

  template <class T> DEVICE T merged(i64 field) const { return saved<T>(field, first_piece); }

  template <class Op, class T> DEVICE void resume(i64 field, Prefix<Op, T>& carry) const {
    carry = {saved<ScanState<Op, T>>(field, piece), piece > first_piece};
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK)
giant_rows(u64* list, i64 uniform, i64 count, i64 width, i64 piece, u8* partials, i64 capacity, i64 stage,
           OPERANDS) {
  const RowList listed = {list, {nullptr, uniform, count}, piece};
  const Columns columns(width);
  for (i64 task = blockIdx.x, tasks = listed.pieces() * columns.groups; task < tasks; task += gridDim.x) {
    const i64 number = task / columns.groups;
    const ListedRow row = listed.owner(number);
    const i64 begin = (number - row.first_piece) * piece;
    const BlockTeam block(row, begin, int(lesser(piece, row.length - begin)), columns, task % columns.groups);
    PieceTeam team = {block, {partials, columns.width, capacity}, row.first_piece, number, int(stage)};
    run_piece(team, OPERAND_NAMES);
  }
}
