// Programs that reduce or scan, on rows of up to SHORT items. These kernels meet every row, so they also list
// the longer ones for long_rows.cu, and a partition needs no planning pass.
#include "chunks.cuh"

// For a whole warp.
DEVICE void list_row(bool wanted, const Place& at, const RowList& long_rows, const RowList& giant_rows) {
  long_rows.append(wanted && at.length <= long_rows.piece, at.row, at.start, at.length);
  giant_rows.append(wanted && at.length > long_rows.piece, at.row, at.start, at.length);
}

// ---- Without columns: a warp packs as many consecutive rows as fit, each on as few lanes as hold it. ----

// A round takes as long as its longest chunk, so the shortest rows are cut finer.
DEVICE int chunk_size(int length) { return length <= 2 * ITEMS ? ITEMS / 2 : ITEMS; }

DEVICE int lanes_for(int length) {
  u32 last = greater(length, 1) - 1;
  return 1 + (chunk_size(length) == ITEMS ? last / ITEMS : last / (ITEMS / 2));
}

struct LaneTeam : WindowChunk {
  int rank, lanes;  // among the row's lanes

  DEVICE int tiles() const { return 1; }
  DEVICE void seek(int) {}

  template <class Op, class T> DEVICE T total(const Reduction<Op, T>& reduction) const {
    T value = reduction.value();
    for (int distance = 1; __any_sync(ALL_LANES, distance < lanes); distance *= 2) {
      T later = shuffle(value, lane_id() + distance);
      if (rank + distance < lanes) value = Op::combine(value, later);
    }
    return shuffle(value, lane_id() - rank);
  }

  template <class Op, class T> DEVICE Prefix<Op, T> advance(Prefix<Op, T>&, ScanState<Op, T> own) const {
    return {shuffle_up(scan_lanes<Op>(own, rank), 1), rank > 0};
  }

  // Lane i offers row `first_row + i`, if it `can`, and lane 0 can. Returns how many rows are taken.
  DEVICE int pack(i64 first_row, i64 start, int length, bool can) {
    int needed = can ? lanes_for(length) : WARP + 1;
    int taken = WARP, owner = lane_id();
    rank = 0;
    if (__any_sync(ALL_LANES, needed > 1)) {
      int through = warp_scan<Add>(needed);
      taken = __popc(__ballot_sync(ALL_LANES, through <= WARP));
      u32 heads = warp_reduce<BitwiseOr>(through <= WARP ? 1u << (through - needed) : 0u);
      u32 heads_so_far = heads << (WARP - 1 - lane_id());
      owner = __popc(heads_so_far) - 1;
      rank = __clz(heads_so_far);  // spare lanes trail the last row, and hold nothing
    }
    i64 begin = shuffle(start, 0);
    int within = int(start - begin), size = shuffle(within + length, taken - 1);
    length = shuffle(length, owner);
    place = {first_row + owner, begin + shuffle(within, owner), length, 0, 1};
    lanes = lanes_for(length);
    leads = rank == 0;
    int chunk = chunk_size(length);
    hold(rank * chunk, 1, lesser(chunk, length - rank * chunk));
    open_window(begin, size);
    return taken;
  }
};

// Counting an item as 1 and a row as ITEMS, each warp takes the rows that begin in its `share` of the work.
extern "C" __global__ void __launch_bounds__(BLOCK)
short_rows(const i64* __restrict__ splits, i64 uniform, i64 count, i64 share, i64 piece, u64* long_list,
           u64* giant_list, OPERANDS) {
  const Partition rows = {splits, uniform, count};
  const i64 from = global_thread() / WARP * share, to = from + share;
  i64 first_row = warp_first_where(0, count, [&](i64 row) { return rows.start(row) + row * ITEMS >= from; });
  i64 unlisted = first_row;

  auto look_at = [&](i64 row) {
    i64 start = rows.start(lesser(row, count));
    return Place{row, start, rows.start(lesser(row + 1, count)) - start};
  };
  for (Place next = look_at(first_row + lane_id());;) {
    const Place offer = next;
    bool ours = offer.row < count && offer.start + offer.row * ITEMS < to;
    bool is_short = ours && offer.length <= SHORT;
    u32 shorts = __ballot_sync(ALL_LANES, is_short), longs = __ballot_sync(ALL_LANES, ours && !is_short);
    if (longs) {
      list_row(ours && !is_short && offer.row >= unlisted, offer, {long_list, rows, piece}, {giant_list, rows, piece});
      unlisted = first_row + WARP;
    }
    if (!shorts && longs != ALL_LANES) return;

    LaneTeam team;
    if (shorts & 1) first_row += team.pack(first_row, offer.start, is_short ? int(offer.length) : 0, is_short);
    else first_row += shorts ? __ffs(shorts) - 1 : WARP;
    next = look_at(first_row + lane_id());  // in flight while this round runs
    if (shorts & 1) run_row(team, OPERAND_NAMES);
  }
}

// ---- With columns: a thread walks one column of one row, beside the threads of the next columns. ----

struct ColumnTeam : Chunk {
  DEVICE int tiles() const { return (int(place.length) + ITEMS - 1) / ITEMS; }
  DEVICE void seek(int tile) { hold(tile * ITEMS, 1, int(place.length) - tile * ITEMS); }

  template <class Op, class T> DEVICE T total(const Reduction<Op, T>& reduction) const { return reduction.value(); }

  template <class Op, class T> DEVICE Prefix<Op, T> advance(Prefix<Op, T>& carry, ScanState<Op, T> own) const {
    Prefix<Op, T> before = carry;
    carry.add(own);
    return before;
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK)
short_columns(const i64* __restrict__ splits, i64 uniform, i64 count, i64 width, i64 piece, u64* long_list,
              u64* giant_list, OPERANDS) {
  const Partition rows = {splits, uniform, count};
  const i64 row = global_thread() / width, column = global_thread() - row * width;
  const i64 start = rows.start(lesser(row, count)), length = rows.start(lesser(row + 1, count)) - start;
  ColumnTeam team = {{{row, start, length, column, width}}};
  list_row(length > SHORT && column == 0, team.place, {long_list, rows, piece}, {giant_list, rows, piece});
  team.leads = true;
  if (row < count && length <= SHORT) run_row(team, OPERAND_NAMES);
}
