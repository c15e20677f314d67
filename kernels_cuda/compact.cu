// Keeps the flagged items, in order. The flags of each tile are counted, and the counts scanned into offsets.
// A block then lists its tile's kept items in shared memory, so that its writes are consecutive.
//
// Set by compact.py: UNIT and SLICE_UNITS.
#include "units.cuh"

constexpr int PER_THREAD = 16;  // flags, in one load
constexpr int TILE = THREADS * PER_THREAD;
constexpr int IN_FLIGHT = UNIT == 16 ? 4 : 8;
static_assert(SLICE_UNITS <= Items::MAX_UNITS);

// This thread's flags of the tile, as bits. Any byte but 0 is set.
DEVICE u32 load_flags(const u8* flags, i64 size, i64 tile) {
  i64 first = tile * TILE + threadIdx.x * PER_THREAD;
  u32 bits = 0;
  if (first + PER_THREAD <= size && u64(flags) % 16 == 0) {
    auto words = bit_cast<Vector<u32, 4>>(load_at<uint4>(u64(flags + first)));
#pragma unroll
    for (int k = 0; k < 4; k++) {
      u32 top_bits = (((words.at[k] & 0x7f7f7f7f) + 0x7f7f7f7f) | words.at[k]) & 0x80808080;
      bits |= top_bits * 0x00204081 >> 28 << 4 * k;  // the product lines the four up, in bits 28 to 31
    }
  } else {
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) bits |= (first + k < size && __ldg(flags + first + k)) << k;
  }
  return bits;
}

// Lists the places in the tile whose flags are set, and returns how many they are. For the whole block.
DEVICE int list_kept(const u8* flags, i64 size, i64 tile, u16* places) {
  u32 bits = load_flags(flags, size, tile);
  int kept, slot = block_scan<Add>(int(__popc(bits)), kept);
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++)
    if (bits >> k & 1) places[slot++] = threadIdx.x * PER_THREAD + k;
  __syncthreads();
  return kept;
}

extern "C" __global__ void __launch_bounds__(THREADS)
count_flags(const u8* __restrict__ flags, i64 size, i64* __restrict__ counts) {
  int count = block_reduce<Add>(int(__popc(load_flags(flags, size, blockIdx.x))));
  if (threadIdx.x == 0) counts[blockIdx.x] = count;
}

// `offsets` is null where there is one tile. Nothing is written past `count` items, even if more are flagged.
extern "C" __global__ void __launch_bounds__(THREADS)
keep_indices(const u8* __restrict__ flags, i64 size, const i64* __restrict__ offsets, i64 count,
             i64* __restrict__ out) {
  __shared__ u16 places[TILE];
  i64 tile = blockIdx.x, offset = offsets ? offsets[tile] : 0;
  i64 kept = lesser<i64>(list_kept(flags, size, tile, places), count - offset);
  for (int slot = threadIdx.x; slot < kept; slot += THREADS) out[offset + slot] = tile * TILE + places[slot];
}

// An item has `width` units. Wide ones make a tile too much for a block, so each takes one of its `slices`.
extern "C" __global__ void __launch_bounds__(THREADS)
keep_items(const u8* __restrict__ flags, i64 size, const i64* __restrict__ offsets, i64 count,
           const void* __restrict__ source, i64 width, u32 slices, void* __restrict__ out) {
  __shared__ u16 places[TILE];
  i64 tile = blockIdx.x / slices, first_unit = i64(blockIdx.x % slices) * SLICE_UNITS;
  i64 offset = offsets ? offsets[tile] : 0;
  i64 kept = (offsets ? lesser(offsets[tile + 1], count) : count) - offset;
  if (first_unit >= kept * width) return;
  kept = lesser<i64>(kept, list_kept(flags, size, tile, places));

  int units = lesser<i64>(greater<i64>(kept * width - first_unit, 0), SLICE_UNITS);
  Items items(first_unit, width);
  const Unit* from = static_cast<const Unit*>(source) + tile * TILE * width + first_unit;
  Unit* to = static_cast<Unit*>(out) + offset * width + first_unit;
  for (int first = threadIdx.x; first < units; first += IN_FLIGHT * THREADS) {
    Unit loaded[IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; k++) {
      int unit = lesser(first + k * THREADS, units - 1);
      u32 slot = items.first + items.passed(unit);
      u32 dropped = places[slot] - slot;
      loaded[k] = __ldg(from + dropped * width + unit);
    }
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; k++)
      if (first + k * THREADS < units) to[first + k * THREADS] = loaded[k];
  }
}
