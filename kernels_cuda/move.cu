// The run mover. The output is a sequence of pieces: a row's run from one part, or its padding.
//
// A block takes one tile of equal cost, where a byte costs 1 and a piece PIECE_COST, so neither empty nor giant
// rows unbalance it. It marks in a bitmap the unit at which each piece of the tile begins. A unit's piece is
// then a count of bits away, and each thread assembles whole, aligned 16-byte chunks of the output.
//
// Set by move.py: UNIT, PIECE_COST, TILE_COST and FRAME_BYTES.
#include "units.cuh"

constexpr int MAX_PARTS = 4;  // that come as arguments
constexpr int CHUNK_BYTES = 16, LINE_BYTES = 128;
constexpr int PER_CHUNK = CHUNK_BYTES / UNIT;
constexpr int IN_FLIGHT = 4;               // chunks for each thread
constexpr int STRIDE = WARP * PER_CHUNK;   // units between them
constexpr int BATCH = IN_FLIGHT * STRIDE;  // units that a warp moves at a time
constexpr int ROUND = BATCH < 16 * WARP ? BATCH : 16 * WARP;  // and unit by unit, at a register each

// A tile's units are numbered within its frame, which begins at the cache line that the tile does.
constexpr int FRAME_UNITS = FRAME_BYTES / UNIT;
static_assert(TILE_COST + LINE_BYTES <= FRAME_BYTES && TILE_COST % CHUNK_BYTES == 0);
static_assert(FRAME_UNITS <= Items::MAX_UNITS && FRAME_UNITS % BATCH == 0);

typedef uint4 Chunk;

struct Part { u64 source; const i64 *starts, *stops; };

struct Target {
  const i64* splits;  // null where every row has `uniform` items
  i64 uniform, rows, item_bytes;

  DEVICE i64 split(i64 row) const { return splits ? __ldg(splits + row) : row * uniform; }
};

struct Place { i64 row, byte; };

// Where the work stands once `cost` is spent, if each row costs `row_cost` and then its bytes. For a whole warp.
DEVICE Place place_after(i64 cost, i64 row_cost, const Target& target) {
  auto unfinished = [&](i64 row) { return target.split(row + 1) * target.item_bytes + (row + 1) * row_cost > cost; };
  i64 row = target.splits ? warp_first_where(0, lesser(cost / row_cost, target.rows), unfinished)
                          : lesser(cost / (target.uniform * target.item_bytes + row_cost), target.rows);
  i64 row_start = target.split(row) * target.item_bytes;
  return {row, row == target.rows ? row_start : greater(row_start, cost - (row + 1) * row_cost)};
}

// ---- The pieces of a tile ----

// Where the pieces come from.
struct Sources {
  Part parts[MAX_PARTS];
  int part_count;
  const Part* table;  // if set, it holds the parts, and the target has a row for each row and part
  const Unit* fill;
  bool left;

  // Calls visit(first item of the output, items, source, first item of the source), with no source for padding.
  template <class Visit> DEVICE void for_each_piece(const Target& target, i64 row, Visit visit) const {
    i64 item = target.split(row), length = target.split(row + 1) - item;
    if (fill) {
      i64 start = __ldg(parts[0].starts + row);
      i64 kept = lesser(greater<i64>(__ldg(parts[0].stops + row) - start, 0), length);
      visit(left ? item + length - kept : item, kept, parts[0].source, start);
      visit(left ? item : item + kept, length - kept, 0, 0);
    } else if (table) {
      const Part& part = table[row % part_count];
      visit(item, length, part.source, __ldg(part.starts + row / part_count));
    } else if (part_count == 1) {
      visit(item, length, parts[0].source, __ldg(parts[0].starts + row));
    } else {
      i64 starts[MAX_PARTS], stops[MAX_PARTS];
#pragma unroll
      for (int k = 0; k < MAX_PARTS; k++) {
        starts[k] = k < part_count ? __ldg(parts[k].starts + row) : 0;
        stops[k] = k < part_count ? __ldg(parts[k].stops + row) : 0;
      }
#pragma unroll
      for (int k = 0; k < MAX_PARTS; k++) {
        if (k == part_count) break;
        visit(item, stops[k] - starts[k], parts[k].source, starts[k]);
        item += stops[k] - starts[k];
      }
    }
  }
};

// The tile's pieces that have units, numbered from 1. What lies before and after the tile counts as padding.
struct Pieces {
  static constexpr int GROUPS = FRAME_UNITS / 32;
  static constexpr int CAPACITY = TILE_COST / PIECE_COST + 2 * MAX_PARTS + 2;  // a row may stick out at each end

  struct alignas(8) Group { u32 heads; int before; } groups[GROUPS];  // of 32 units
  u64 origins[CAPACITY];  // the address that the frame's unit 0 would come from; 0 for padding

  DEVICE void clear() {
    for (int group = threadIdx.x; group < GROUPS; group += THREADS) groups[group].heads = 0;
  }

  DEVICE void mark(u32 unit) { atomicOr(&groups[unit / 32].heads, 1u << unit % 32); }

  // Lets `piece_of` work, once all are marked. For the whole block.
  DEVICE void number() {
    constexpr int SHARE = (GROUPS + THREADS - 1) / THREADS;
    int first = threadIdx.x * SHARE, marked = 0, total;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < SHARE; k++)
      if (first < GROUPS) marked += __popc(groups[first + k].heads);
    int before = block_scan<Add>(marked, total);
#pragma unroll
    for (int k = 0; k < SHARE; k++) {
      if (first >= GROUPS) break;
      groups[first + k].before = before;
      before += __popc(groups[first + k].heads);
    }
    __syncthreads();
  }

  DEVICE int piece_of(u32 unit) const {
    Group group = groups[unit / 32];
    return group.before + __popc(group.heads << (31 - unit % 32));
  }

  DEVICE u32 heads_from(u32 unit) const { return groups[unit / 32].heads >> unit % 32; }
};

// ---- Moving a batch ----

// A chunk from its units, which are asked for in order.
template <class Next> DEVICE Chunk chunk_of(Next next) {
  if constexpr (UNIT < 4) {
    Vector<u32, 4> words = {};
#pragma unroll
    for (int k = 0; k < PER_CHUNK; k++) words.at[k * UNIT / 4] |= u32(next(k)) << 8 * (k * UNIT % 4);
    return bit_cast<Chunk>(words);
  } else {
    Vector<Unit, PER_CHUNK> units;
#pragma unroll
    for (int k = 0; k < PER_CHUNK; k++) units.at[k] = next(k);
    return bit_cast<Chunk>(units);
  }
}

// Sixteen bytes at any unit's address. Units narrower than a word need OVERHANG readable units on both sides.
constexpr int OVERHANG = UNIT < 4 ? 4 / UNIT : 0;
DEVICE Chunk load_unaligned(u64 address) {
  if constexpr (UNIT < 4) {
    u32 words[5];
#pragma unroll
    for (int k = 0; k < 5; k++) words[k] = load_at<u32>((address & ~3ull) + 4 * k);
    Vector<u32, 4> shifted;
#pragma unroll
    for (int k = 0; k < 4; k++) shifted.at[k] = __funnelshift_r(words[k], words[k + 1], 8 * (address % 4));
    return bit_cast<Chunk>(shifted);
  } else {
    return chunk_of([&](int k) { return load_at<Unit>(address + k * UNIT); });
  }
}

DEVICE Chunk without_first_unit(Chunk chunk) {
  if constexpr (UNIT == 8) return {chunk.z, chunk.w, 0, 0};
  auto shift = [](u32 low, u32 high) { return __funnelshift_rc(low, high, 8 * UNIT); };
  return {shift(chunk.x, chunk.y), shift(chunk.y, chunk.z), shift(chunk.z, chunk.w), shift(chunk.w, 0)};
}

struct Tile {
  Chunk* frame;    // in the output
  int begin, end;  // in units

  DEVICE void store_whole(int unit, Chunk chunk) const { frame[u32(unit) / PER_CHUNK] = chunk; }

  DEVICE void store_within(int unit, Chunk chunk) const {
    if (holds(unit, unit + PER_CHUNK)) store_whole(unit, chunk);
    else if (PER_CHUNK > 1 && begin < unit + PER_CHUNK && unit < end) store_part(unit, chunk);
  }

  // The chunks at a tile's ends are shared with its neighbours. Rare, so compact rather than fast.
  DEVICE void store_part(int first, Chunk chunk) const {
#pragma unroll 1
    for (int unit = first; unit < first + PER_CHUNK; unit++) {
      Unit value = bit_cast<Vector<Unit, PER_CHUNK>>(chunk).at[0];
      if (holds(unit, unit + 1)) reinterpret_cast<Unit*>(frame)[unit] = value;
      chunk = without_first_unit(chunk);
    }
  }

  // A batch that lies within one piece. `load(unit)` gives the chunk there.
  template <class Load> DEVICE void move_whole(int batch, Load load) const {
    int unit = batch + lane_id() * PER_CHUNK;
    Chunk chunks[IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; k++) chunks[k] = load(unit + k * STRIDE);
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; k++) store_whole(unit + k * STRIDE, chunks[k]);
  }

  // ROUND units of any pieces, with no branch on where those begin. `load(origin, unit)` gives one unit.
  template <class Load> DEVICE void move_mixed(int round, const Pieces& pieces, Load load) const {
    int first = round + lane_id() * PER_CHUNK;
    Chunk chunks[ROUND / STRIDE];
#pragma unroll
    for (int k = 0; k < ROUND / STRIDE; k++) {
      int unit = first + k * STRIDE;
      const u64* origin = pieces.origins + pieces.piece_of(unit);
      u32 heads = pieces.heads_from(unit);
      chunks[k] = chunk_of([&](int within) {
        if (within > 0) origin += heads >> within & 1;
        return load(*origin, i64(unit) + within);
      });
    }
#pragma unroll
    for (int k = 0; k < ROUND / STRIDE; k++) store_within(first + k * STRIDE, chunks[k]);
  }

  DEVICE bool holds(int low, int high) const { return begin <= low && high <= end; }
};

// `width` is an item's size in units. `step` may wrap, since it only ever scales an address.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
move_runs(void* out, const i64* splits, i64 uniform, i64 rows, i64 width, i64 row_cost, u64 step,
          const void* fill, bool left, const void* table, i64 part_count,
          const void* source0, const i64* starts0, const i64* stops0,
          const void* source1, const i64* starts1, const i64* stops1,
          const void* source2, const i64* starts2, const i64* stops2,
          const void* source3, const i64* starts3, const i64* stops3) {
  __shared__ Place ends[2];
  __shared__ Pieces pieces;
  const Target target = {splits, uniform, rows, width * UNIT};
  const Sources sources = {{{u64(source0), starts0, stops0}, {u64(source1), starts1, stops1},
                            {u64(source2), starts2, stops2}, {u64(source3), starts3, stops3}},
                           int(part_count), static_cast<const Part*>(table), static_cast<const Unit*>(fill), left};

  // Find the tile.
  if (warp_id() < 2) {
    Place place = place_after((i64(blockIdx.x) + warp_id()) * TILE_COST, row_cost, target);
    if (lane_id() == 0) ends[warp_id()] = place;
  }
  pieces.clear();
  __syncthreads();
  if (ends[0].byte == ends[1].byte) return;
  const i64 first_unit = ends[0].byte / UNIT;
  const int begin = (u64(out) + ends[0].byte) % LINE_BYTES / UNIT;
  const int end = begin + (ends[1].byte - ends[0].byte) / UNIT;
  const Tile tile = {reinterpret_cast<Chunk*>(static_cast<Unit*>(out) + (first_unit - begin)), begin, end};
  const Items items(first_unit, width);
  const u64 jump = (step - 1) * target.item_bytes;  // from the end of one item of a run to the start of the next

  // Calls visit(first unit, origin) for each piece that has units in the tile.
  auto for_each_piece = [&](auto visit) {
    for (i64 row = ends[0].row + threadIdx.x; row <= lesser(ends[1].row, rows - 1); row += THREADS)
      sources.for_each_piece(target, row, [&](i64 item, i64 length, u64 source, i64 start) {
        i64 unit = item * width - (first_unit - begin);
        i64 from = greater<i64>(unit, tile.begin), to = lesser<i64>(unit + length * width, tile.end);
        u64 origin = source + u64(start) * target.item_bytes - unit * UNIT + (items.first - item) * jump;
        if (from < to) visit(from, source ? origin : 0);
      });
    if (threadIdx.x == THREADS - 1) visit(tile.end, 0);
  };

  // Mark the pieces, number them, and note where each comes from.
  for_each_piece([&](int unit, u64) { pieces.mark(unit); });
  pieces.number();
  for_each_piece([&](int unit, u64 origin) { pieces.origins[pieces.piece_of(unit)] = origin; });
  if (threadIdx.x == 0) pieces.origins[0] = 0;
  __syncthreads();

  // Move.
  const bool by_item = step != 1 || (fill && width > 1);
  const Unit filler = fill ? __ldg(sources.fill) : Unit{};
  for (int batch = warp_id() * BATCH; batch < tile.end; batch += THREADS / WARP * BATCH) {
    int low = batch - OVERHANG, high = batch + BATCH + OVERHANG;
    if (step == 1 && tile.holds(low, high) && pieces.piece_of(low) == pieces.piece_of(high - 1)) {
      u64 origin = pieces.origins[pieces.piece_of(low)];
      if (origin && origin % CHUNK_BYTES == 0) {
        tile.move_whole(batch, [&](int unit) { return load_at<Chunk>(origin + unit * UNIT); });
        continue;
      }
      if (origin) {
        tile.move_whole(batch, [&](int unit) { return load_unaligned(origin + unit * UNIT); });
        continue;
      }
      if (width == 1) {
        tile.move_whole(batch, [&](int) { return chunk_of([&](int) { return filler; }); });
        continue;
      }
    }
#pragma unroll 1
    for (int round = batch; round < lesser(batch + BATCH, tile.end); round += ROUND) {
      if (by_item) {
        tile.move_mixed(round, pieces, [&](u64 origin, i64 unit) {
          u64 passed = items.passed(unit - tile.begin);
          u64 address = fill && !origin ? u64(fill) + (items.phase + unit - tile.begin - passed * width) * UNIT
                                        : origin + unit * UNIT + passed * jump;
          return tile.holds(unit, unit + 1) ? load_at<Unit>(address) : filler;
        });
      } else if (fill || !tile.holds(round, round + ROUND)) {
        tile.move_mixed(round, pieces, [&](u64 origin, i64 unit) {
          return origin ? load_at<Unit>(origin + unit * UNIT) : filler;
        });
      } else {
        tile.move_mixed(round, pieces, [&](u64 origin, i64 unit) { return load_at<Unit>(origin + unit * UNIT); });
      }
    }
  }
}

// The length of each row's run from each part of a table, in the order of the output.
extern "C" __global__ void __launch_bounds__(THREADS)
measure_pieces(const void* table, i64 part_count, i64* __restrict__ lengths, i64 pieces) {
  i64 piece = global_thread();
  if (piece >= pieces) return;
  const Part& part = static_cast<const Part*>(table)[piece % part_count];
  lengths[piece] = part.stops[piece / part_count] - part.starts[piece / part_count];
}
