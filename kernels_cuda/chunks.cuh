// A thread's share of a row: up to ITEMS items in registers, and how they get there and back.
#pragma once
#include "program.cuh"

// Items that the thread reads and writes itself. A row is walked in the direction of the program's scans.
struct Chunk {
  Place place;  // of the first item
  int count, step;
  bool leads;  // writes the row's own results

  // Takes items `first`, `first + stride`, ... of the walk, and `size` of them if that is 0 to ITEMS.
  DEVICE void hold(i64 first, int stride, int size) {
    place.position = REVERSE ? place.length - 1 - first : first;
    place.index = place.start + place.position;
    step = REVERSE ? -stride : stride;
    count = greater(0, lesser(size, ITEMS));
  }

  DEVICE Place at(int k) const {
    Place item = place;
    item.position += k * step;
    item.index += k * step;
    return item;
  }

  template <bool COLUMNS, class T> DEVICE void fetch(const T* array, T (&items)[ITEMS]) const {
    const T* next = array + place.offset<COLUMNS>(place.index);
    i64 stride = COLUMNS ? step * place.width : step;
    clear(items);
    EACH_ITEM(k, count) {
      if (k < count) items[k] = *next;
      next += stride;
    }
  }

  template <bool COLUMNS, class T> DEVICE void arrange(T (&)[ITEMS]) const {}

  template <bool COLUMNS, class T> DEVICE void store(T* array, const T (&items)[ITEMS]) const {
    T* next = array + place.offset<COLUMNS>(place.index);
    i64 stride = COLUMNS ? step * place.width : step;
    if (!place.writes<COLUMNS>()) return;
    EACH_ITEM(k, count) {
      if (k < count) *next = items[k];
      next += stride;
    }
  }
};

constexpr int WINDOW = WARP * ITEMS;

// Consecutive items, where the warp's chunks together cover one window of the array. The window moves to and
// from global memory in coalesced stripes, whatever the rows' lengths and alignment, and is dealt out to the
// threads through shared memory. Fetching is apart from arranging so that all inputs are in flight at once.
// In a program with columns, an array without them goes the plain way.
struct WindowChunk : Chunk {
  i64 stripe;   // the offset of the first value that this lane moves
  int stripes;  // how many it moves
  int offset;   // of the chunk in the window

  DEVICE void open_window(i64 first_index, int items) {
    const int width = place.width;
    stripe = first_index * width + lane_id();
    stripes = (items * width - lane_id() + WARP - 1) / WARP;
    offset = int(place.index - first_index) * width + int(place.column);
  }

  static DEVICE void* window() {
    __shared__ u64 windows[WARPS][WINDOW * WIDEST / 8 * 17 / 16];
    return windows[warp_id()];
  }

  // One bank of padding in every 128 bytes spreads chunks of any power-of-two length over the banks.
  template <class T> static DEVICE T& staged(u32 i) {
    constexpr u32 LINE = 128 / sizeof(T), PADDING = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
    return static_cast<T*>(window())[i + i / LINE * PADDING];
  }
  template <class T> DEVICE T& in_stripe(int k) const { return staged<T>(k * WARP + lane_id()); }
  template <class T> DEVICE T& in_chunk(int k) const {
    return staged<T>(offset + k * step * int(place.width));
  }

  template <bool COLUMNS, class T> DEVICE void fetch(const T* array, T (&items)[ITEMS]) const {
    if (COLUMNS != HAS_COLUMNS) return Chunk::fetch<COLUMNS>(array, items);
    clear(items);
    EACH_ITEM(k, stripes) if (k < stripes) items[k] = (array + stripe)[k * WARP];
  }

  template <bool COLUMNS, class T> DEVICE void arrange(T (&items)[ITEMS]) const {
    if (COLUMNS != HAS_COLUMNS) return;
    EACH_ITEM(k, stripes) in_stripe<T>(k) = items[k];
    __syncwarp();
    EACH_ITEM(k, count) if (k < count) items[k] = in_chunk<T>(k);
    __syncwarp();
  }

  template <bool COLUMNS, class T> DEVICE void store(T* array, const T (&items)[ITEMS]) const {
    if (COLUMNS != HAS_COLUMNS) return Chunk::store<COLUMNS>(array, items);
    EACH_ITEM(k, count) if (k < count) in_chunk<T>(k) = items[k];
    __syncwarp();
    EACH_ITEM(k, stripes) if (k < stripes) (array + stripe)[k * WARP] = in_stripe<T>(k);
    __syncwarp();
  }
};
