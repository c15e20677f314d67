// Programs that reduce or scan, on rows of up to `limit` items. These kernels meet every row, so they also
// list the longer ones for long_rows.cu, and a partition needs no planning pass.
#include "chunks.cuh"

// For a whole warp.
DEVICE void list_row(bool wanted, const Place& at, const RowList& long_rows, const RowList& giant_rows) {
  long_rows.append(wanted && at.length <= long_rows.piece, at.row, at.start, at.length);
  giant_rows.append(wanted && at.length > long_rows.piece, at.row, at.start, at.length);
}

// ---- With few columns or none: a warp packs in as many consecutive rows as its lanes can hold. ----

// A round takes as long as its longest chunk, so the shortest rows are cut finer.
constexpr int FINE = ITEMS > 4 ? ITEMS / 2 : 4;  // EACH_ITEM goes in fours, and only a row's end may be spare
DEVICE int chunk_size(int length) { return length <= 4 * FINE ? FINE : ITEMS; }

DEVICE int chunks_in(int length) {
  u32 last = greater(length, 1) - 1;
  return 1 + (chunk_size(length) == FINE ? last / FINE : last / ITEMS);
}

struct LaneTeam : WindowChunk {
  int rank, chunks;  // a row takes a lane for each of its chunks and columns

  DEVICE int tiles() const { return 1; }
  DEVICE void seek(int) {}

  template <class Op, class T> DEVICE T total(const Reduction<Op, T>& reduction) const {
    const int width = place.width;
    T value = reduction.value();
    for (int distance = 1; __any_sync(ALL_LANES, distance < chunks); distance *= 2) {
      T later = shuffle(value, lane_id() + distance * width);
      if (rank + distance < chunks) value = Op::combine(value, later);
    }
    return shuffle(value, lane_id() - rank * width);
  }

  template <class Op, class T> DEVICE Prefix<Op, T> advance(Prefix<Op, T>&, ScanState<Op, T> own) const {
    return {shuffle_up(scan_lanes<Op>(own, rank, place.width), place.width), rank > 0};
  }

  // The lanes offer consecutive rows, of which the first `is_short`. Returns how many of them are taken.
  DEVICE int pack(const Place& offer, bool is_short) {
    const u32 width = offer.width;
    int length = is_short ? int(offer.length) : 0;
    int needed = is_short ? chunks_in(length) * width : WARP + 1;
    int taken = WARP, owner = lane_id(), lane_in_row = 0;
    if (__any_sync(ALL_LANES, needed > 1)) {
      int through = warp_scan<Add>(needed);
      taken = __popc(__ballot_sync(ALL_LANES, through <= WARP));
      u32 heads = warp_reduce<BitwiseOr>(through <= WARP ? 1u << (through - needed) : 0u);
      u32 heads_so_far = heads << (WARP - 1 - lane_id());
      owner = __popc(heads_so_far) - 1;
      lane_in_row = __clz(heads_so_far);  // spare lanes trail the last row, and hold nothing
    }
    i64 begin = shuffle(offer.start, 0);
    int within = int(offer.start - begin), size = shuffle(within + length, taken - 1);
    length = shuffle(length, owner);
    within = shuffle(within, owner);
    place = {offer.row - lane_id() + owner, begin + within, length, lane_in_row % width, width};
    rank = lane_in_row / width;
    chunks = chunks_in(length);
    leads = rank == 0;
    int chunk = chunk_size(length);
    hold(rank * chunk, 1, lesser(chunk, length - rank * chunk));
    open_window(begin, size);
    return taken;
  }
};

// Counting an item as 1 and a row as ITEMS, each warp takes the rows that begin in its `share` of the work.
extern "C" __global__ void __launch_bounds__(BLOCK)
short_rows(const i64* __restrict__ splits, i64 uniform, i64 count, i64 width, i64 piece, i64 limit,
           u64* long_list, u64* giant_list, i64 share, OPERANDS) {
  const Partition rows = {splits, uniform, count};
  const RowList long_rows = {long_list, rows, piece}, giant_rows = {giant_list, rows, piece};
  const i64 from = global_thread() / WARP * share, to = from + share;
  i64 first_row = warp_first_where(0, count, [&](i64 row) { return rows.start(row) + row * ITEMS >= from; });
  i64 unlisted = first_row;
  i64 start = rows.stored(first_row + lane_id()), stop = rows.stored(first_row + lane_id() + 1);
  while (true) {
    const i64 row = first_row + lane_id();
    const Place offer = {row, start + row * uniform, stop - start + uniform, 0, HAS_COLUMNS ? width : 1};
    bool ours = row < count && offer.start + row * ITEMS < to;
    bool is_short = ours && offer.length <= limit;
    u32 shorts = __ballot_sync(ALL_LANES, is_short), longs = __ballot_sync(ALL_LANES, ours && !is_short);
    if (longs) {
      list_row(ours && !is_short && row >= unlisted, offer, long_rows, giant_rows);
      unlisted = first_row + WARP;
    }
    if (!shorts && longs != ALL_LANES) return;

    LaneTeam team;
    if (shorts & 1) first_row += team.pack(offer, is_short);
    else first_row += shorts ? __ffs(shorts) - 1 : WARP;  // past the long rows
    start = rows.stored(first_row + lane_id());  // in flight while this round runs
    stop = rows.stored(first_row + lane_id() + 1);
    if (shorts & 1) run_row(team, OPERAND_NAMES);
  }
}

// ---- With many columns: a thread walks one column of one row, beside the threads of the next columns. ----

struct ColumnTeam : Chunk {
  DEVICE int tiles() const { return (int(place.length) + ITEMS - 1) / ITEMS; }
  DEVICE void seek(int tile) { hold(tile * ITEMS, 1, int(place.length) - tile * ITEMS); }

  template <class Op, class T> DEVICE T total(const Reduction<Op, T>& own) const { return own.value(); }

  template <class Op, class T>
  DEVICE Prefix<Op, T> advance(Prefix<Op, T>& carry, ScanState<Op, T> own) const {
    Prefix<Op, T> before = carry;
    carry.add(own);
    return before;
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK)
short_columns(const i64* __restrict__ splits, i64 uniform, i64 count, i64 width, i64 piece, i64 limit,
              u64* long_list, u64* giant_list, OPERANDS) {
  const Partition rows = {splits, uniform, count};
  const i64 row = global_thread() / width, column = global_thread() - row * width;
  const i64 start = rows.start(lesser(row, count)), length = rows.start(lesser(row + 1, count)) - start;
  ColumnTeam team = {{{row, start, length, column, width}}};
  list_row(length > limit && column == 0, team.place, {long_list, rows, piece}, {giant_list, rows, piece});
  team.leads = true;
  if (row < count && length <= limit) run_row(team, OPERAND_NAMES);
}
