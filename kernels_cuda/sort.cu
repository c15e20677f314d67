// Stable sorting of rows. T is the unsigned integer of the values' size, and TEAM the threads in a block.
// Keys are compared as integers, and values are fetched by position at the end, so they keep their bits.
#include "row_lists.cuh"

constexpr int SHORT = 32;  // the longest row that is sorted by counting
constexpr int ITEMS = 9;   // for each thread; odd, so that neighbours' items lie in different banks
constexpr int TILE = TEAM * ITEMS;

typedef Choose<sizeof(T) == 8, u64, u32> Key;

struct Order {
  T flip;      // xor-ed in: the sign bit if there is one, and then all bits to descend
  T infinity;  // its bits, or 0 for integers

  // Both zeros have one key, and all NaNs the highest.
  DEVICE Key key(T value) const {
    constexpr T SIGN = T(1) << (8 * sizeof(T) - 1);
    if (!infinity) return T(value ^ flip);
    T magnitude = value & T(SIGN - 1);
    if (magnitude > infinity) return ~Key(0);
    return (value ^ flip) & SIGN ? T(SIGN + magnitude) : T(SIGN - magnitude);
  }
};

// Values, and their positions in their rows. Either may be null.
struct Items {
  T* values;
  i64* positions;
};

// `wanted` is how many of each row are kept. Null splits stand for rows of one length.
#define JOB const T* values, u64 flip, u64 infinity, const i64* splits, i64 uniform, i64 count, i64 wanted
#define RESULTS const i64* places, T* keys, i64* indices
#define SCRATCH T* even_values, i64* even_positions, T* odd_values, i64* odd_positions, i64 slot

// ---- Short rows ----

// A warp takes 32 rows, lists the longer ones, and gives each item of the others a lane. An item's place is
// the number of items in its row that precede it: for so few, that is less work than a network's stages.
extern "C" __global__ void __launch_bounds__(BLOCK)
short_rows(JOB, RESULTS, u64* warp_list, u64* block_list, u64* giant_list) {
  struct Row { i64 start, place; int first, length; };
  __shared__ Row all_rows[WARPS][WARP];
  __shared__ Key all_keys[WARPS][WARP * SHORT];
  __shared__ u8 all_owners[WARPS][WARP * SHORT];
  Row* own_rows = all_rows[warp_id()];
  Key* own_keys = all_keys[warp_id()];
  u8* owners = all_owners[warp_id()];

  Order order = {T(flip), T(infinity)};
  Partition rows = {splits, uniform, count}, target = {places, lesser(uniform, wanted), count};
  i64 row = lesser(global_thread(), count), start = rows.start(row);
  i64 length = rows.start(lesser(row + 1, count)) - start;
  constexpr int BY_WARP = WARP * ITEMS, BY_BLOCK = THREADS * ITEMS;
  RowList{warp_list, rows, BY_BLOCK}.append(SHORT < length && length <= BY_WARP, row, start, length);
  RowList{block_list, rows, BY_BLOCK}.append(BY_WARP < length && length <= BY_BLOCK, row, start, length);
  RowList{giant_list, rows, BY_BLOCK}.append(BY_BLOCK < length, row, start, length);

  int taken = length <= SHORT ? length : 0;
  int through = warp_scan<Add>(taken), items = shuffle(through, WARP - 1);
  own_rows[lane_id()] = {start, target.start(row), through - taken, taken};
  for (int item = through - taken; item < through; item++) owners[item] = lane_id();
  __syncwarp();
#pragma unroll 4
  for (int item = lane_id(); item < items; item += WARP) {
    const Row& owner = own_rows[owners[item]];
    own_keys[item] = order.key(values[owner.start + item - owner.first]);
  }
  __syncwarp();
  for (int item = lane_id(); item < items; item += WARP) {
    Row owner = own_rows[owners[item]];
    Key key = own_keys[item];
    int position = item - owner.first, rank = 0;
    for (int other = 0; other < owner.length; other++) {
      Key theirs = own_keys[owner.first + other];
      rank += theirs < key || (theirs == key && other < position);
    }
    if (rank >= wanted) continue;
    if (keys) keys[owner.place + rank] = values[owner.start + position];
    if (indices) indices[owner.place + rank] = position;
  }
}

// ---- Merging within a block ----

struct Tile {
  Key keys[TILE];
  u16 sources[TILE];
};

template <class A> DEVICE void exchange(A& a, A& b) {
  A held = a;
  a = b;
  b = held;
}

// A thread's share of a merge of the runs from `left` and `right` in `keys`: the `count` items after the
// first `skipped`, and where each was. Ties go to the left.
DEVICE void merge_share(const Key* keys, int left, int left_end, int right, int right_end, int skipped,
                        int count, Key (&merged)[ITEMS], int (&from)[ITEMS]) {
  if (count <= 0) return;
  auto is_past = [&](int n) { return keys[right + skipped - 1 - n] < keys[left + n]; };
  int fewest = greater(0, skipped - (right_end - right));
  int taken = first_where(fewest, lesser(skipped, left_end - left), is_past);
  left += taken, right += skipped - taken;
  Key left_key = left < left_end ? keys[left] : 0, right_key = right < right_end ? keys[right] : 0;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    bool is_right = left >= left_end || (right < right_end && right_key < left_key);
    merged[i] = is_right ? right_key : left_key;
    from[i] = is_right ? right++ : left++;
    Key next = from[i] + 1 < (is_right ? right_end : left_end) ? keys[from[i] + 1] : 0;
    left_key = is_right ? left_key : next;
    right_key = is_right ? next : right_key;
  }
}

// Leaves in `tile.sources` the positions of the first `wanted` of the sorted values. No run is merged further
// than that.
DEVICE void sort_tile(Tile& tile, const T* values, int length, int wanted, Order order) {
#pragma unroll
  for (int i = 0; i < ITEMS; i++)
    if (int item = i * TEAM + threadIdx.x; item < length) tile.keys[item] = order.key(values[item]);
  __syncthreads();

  Key keys[ITEMS];
  int sources[ITEMS], first = threadIdx.x * ITEMS, count = length - first;
#pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    keys[i] = i < count ? tile.keys[first + i] : ~Key(0);
    sources[i] = first + i;
  }
#pragma unroll
  for (int round = 0; round < ITEMS; round++) {  // a network of neighbours only, which is stable
#pragma unroll
    for (int i = round % 2; i + 1 < ITEMS; i += 2)
      if (keys[i + 1] < keys[i]) exchange(keys[i], keys[i + 1]), exchange(sources[i], sources[i + 1]);
  }

  for (int threads = 1;; threads *= 2) {
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (i < count) tile.keys[first + i] = keys[i], tile.sources[first + i] = sources[i];
    __syncthreads();
    int run = threads * ITEMS, kept = lesser(run, wanted);
    if (run >= length) return;
    int left = lesser<int>((threadIdx.x & -(2 * threads)) * ITEMS, length);
    int right = lesser(left + run, length);
    int left_end = lesser(left + kept, length), right_end = lesser(right + kept, length);
    count = lesser(wanted, left_end - left + right_end - right) - (first - left);
    merge_share(tile.keys, left, left_end, right, right_end, first - left, count, keys, sources);
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (i < count) sources[i] = tile.sources[sources[i]];
    __syncthreads();
  }
}

// Sorts `length` values of a row from position `first` on, and writes `wanted` of them from out[place] on.
DEVICE void sort_stretch(const T* row, i64 first, int length, int wanted, Order order, Items out, i64 place) {
  __shared__ Tile tile;
  sort_tile(tile, row + first, length, wanted, order);
  for (int item = threadIdx.x; item < wanted; item += TEAM) {
    i64 position = first + tile.sources[item];
    if (out.values) out.values[place + item] = row[position];
    if (out.positions) out.positions[place + item] = position;
  }
  __syncthreads();  // the next call writes the tile again
}

// A block, which may be one warp, for each listed row.
extern "C" __global__ void __launch_bounds__(TEAM) middling_rows(JOB, RESULTS, u64* listed) {
  Partition target = {places, lesser(uniform, wanted), count};
  RowList list = {listed, {splits, uniform, count}, TILE};
  for (i64 number = blockIdx.x, size = list.size(); number < size; number += gridDim.x) {
    ListedRow row = list[number];
    sort_stretch(values + row.start, 0, row.length, lesser(row.length, wanted), {T(flip), T(infinity)},
                 {keys, indices}, target.start(row.row));
  }
}

// ---- Giant rows ----

// Where a row's sorted runs lie. A run of level L holds the first `wanted` items of 2^L tiles. The levels
// take turns in two buffers. The last but one is in `odd`, which lets `even` be the results themselves.
struct Runs {
  Items items;
  i64 base, per_tile;

  DEVICE i64 start(i64 tile) const { return base + tile * per_tile; }
};

struct Levels {
  Items results, even, odd;
  Partition target;
  i64 slot;  // the room of each tile in the buffers, or 0 where they are laid out as the values are

  DEVICE static int last(ListedRow row) { return 64 - __clzll(divide_up(row.length, TILE) - 1); }

  DEVICE Runs of(ListedRow row, int level) const {
    if (level == last(row)) return {results, target.start(row.row), 0};
    bool is_odd = (last(row) - level) % 2;
    Items items = {is_odd ? odd.values : even.values, is_odd ? odd.positions : even.positions};
    return {items, slot ? row.first_piece * slot : row.start, slot ? slot : TILE};
  }
};

// Level 0: a block sorts each tile.
extern "C" __global__ void __launch_bounds__(TEAM) giant_tiles(JOB, u64* listed, SCRATCH) {
  Levels levels = {{}, {even_values, even_positions}, {odd_values, odd_positions}, {}, slot};
  RowList list = {listed, {splits, uniform, count}, TILE};
  for (i64 piece = blockIdx.x, pieces = list.pieces(); piece < pieces; piece += gridDim.x) {
    ListedRow row = list.owner(piece);
    i64 number = piece - row.first_piece, length = lesser<i64>(row.length - number * TILE, TILE);
    Runs runs = levels.of(row, 0);
    sort_stretch(values + row.start, number * TILE, length, lesser(length, wanted), {T(flip), T(infinity)},
                 runs.items, runs.start(number));
  }
}

// From `level` to the next: a block writes each tile of the merged runs.
extern "C" __global__ void __launch_bounds__(TEAM)
giant_merge(JOB, RESULTS, u64* listed, SCRATCH, i64 level) {
  __shared__ Tile tile;
  __shared__ i64 taken[2];
  Order order = {T(flip), T(infinity)};
  Levels levels = {{keys, indices}, {even_values, even_positions}, {odd_values, odd_positions},
                   {places, lesser(uniform, wanted), count}, slot};
  RowList list = {listed, {splits, uniform, count}, TILE};
  for (i64 piece = blockIdx.x, pieces = list.pieces(); piece < pieces; piece += gridDim.x) {
    ListedRow row = list.owner(piece);
    i64 number = piece - row.first_piece, tiles = 1ll << level, pair = number & -(2 * tiles);
    i64 most = lesser(tiles * TILE, wanted), skipped = (number - pair) * TILE;
    i64 left_size = lesser(row.length - pair * TILE, most);
    i64 right_size = greater(0ll, lesser(row.length - (pair + tiles) * TILE, most));
    i64 remaining = lesser(left_size + right_size, wanted) - skipped;
    if (level >= Levels::last(row) || remaining <= 0) continue;
    int size = lesser<i64>(remaining, TILE);
    Runs from = levels.of(row, level), to = levels.of(row, level + 1);
    const T* source = from.items.values;
    i64 left = from.start(pair), right = from.start(pair + tiles);

    // Two warps find how much of the left run comes before this tile's start, and before its end.
    if (warp_id() < 2) {
      i64 before = skipped + warp_id() * size;
      auto is_past = [&](i64 n) {
        return order.key(source[right + before - 1 - n]) < order.key(source[left + n]);
      };
      i64 found = warp_first_where(greater(0ll, before - right_size), lesser(before, left_size), is_past);
      if (lane_id() == 0) taken[warp_id()] = found;
    }
    __syncthreads();
    int lefts = taken[1] - taken[0];
    left += taken[0], right += skipped - taken[0];
    auto place_of = [&](int item) { return item < lefts ? left + item : right + item - lefts; };
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (int item = i * TEAM + threadIdx.x; item < size) tile.keys[item] = order.key(source[place_of(item)]);
    __syncthreads();

    Key merged[ITEMS];
    int sources[ITEMS], first = threadIdx.x * ITEMS;
    merge_share(tile.keys, 0, lefts, lefts, size, first, size - first, merged, sources);
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
      if (first + i < size) tile.sources[first + i] = sources[i];
    __syncthreads();
    for (int item = threadIdx.x; item < size; item += TEAM) {
      i64 origin = place_of(tile.sources[item]), place = to.start(pair) + skipped + item;
      if (to.items.values) to.items.values[place] = source[origin];
      if (to.items.positions) to.items.positions[place] = from.items.positions[origin];
    }
  }
}
