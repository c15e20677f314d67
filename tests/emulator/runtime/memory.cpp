// Checks every load and store. Kernels are compiled with -fsanitize=thread and some of -fsanitize=undefined,
// but linked against the hooks at the end of this file in place of the sanitizers' own libraries.
#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "runtime.h"

extern "C" { alignas(128) char emu_dynamic_shared[256 << 10]; }

namespace emu {
namespace {

constexpr Word max_accesses_per_block = 500'000'000;
constexpr const char* access_names[] = {"read", "write", "atomic"};

// What has happened to one granule of memory.
struct History {
  Moment write;
  Moment reads[2];  // an older read that is not yet ordered, and the newest
  bool write_was_atomic;
};

struct Region {
  Span span;
  int granule_shift;  // one History per 1 << granule_shift bytes
  bool shared;
  Address argument;
  History* histories;  // made on first use

  bool holds(Address address, Address bytes) const {
    return address - span.start < span.bytes && address + bytes <= span.start + span.bytes;
  }

  Address granules() const { return (span.bytes >> granule_shift) + 1; }

  // Untouched pages cost nothing, so a kernel may work on a corner of a huge array.
  void allocate() {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void* pages = mmap(nullptr, granules() * sizeof(History), PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED) fail("the emulator has no memory to watch %lu bytes", span.bytes);
    histories = static_cast<History*>(pages);
  }

  void release() {
    if (histories) munmap(histories, granules() * sizeof(History));
  }

  // Granules shrink to the narrowest access seen, so that neighbouring bytes never look like a race.
  void refine(int shift) {
    Region coarse = *this;
    granule_shift = shift;
    histories = nullptr;
    allocate();
    if (!coarse.histories) return;
    for (Address i = 0; i < granules(); i++) histories[i] = coarse.histories[i >> (coarse.granule_shift - shift)];
    coarse.release();
  }
};

std::vector<Region> regions;
Span module_image;
Word accesses_in_block;

[[noreturn]] void fail_out_of_bounds(Address address, Address bytes, Access access) {
  const char* verb = access_names[int(access)];
  const Region* nearest = nullptr;
  Address least = 1ul << 36;
  for (const Region& region : regions) {
    Address start = region.span.start;
    Address distance = address < start ? start - address : address + bytes - (start + region.span.bytes);
    if (start && distance < least) least = distance, nearest = &region;
  }
  if (!nearest) fail("out-of-bounds %s of %lu bytes at address %#lx", verb, bytes, address);
  long offset = address - nearest->span.start;
  if (nearest->shared)
    fail("out-of-bounds %s of %lu bytes at byte %ld of %s shared memory (%lu bytes)", verb, bytes, offset,
         nearest->span.start == Address(emu_dynamic_shared) ? "dynamic" : "static", nearest->span.bytes);
  fail("out-of-bounds %s of %lu bytes at byte %ld of argument %lu (%lu bytes)", verb, bytes, offset,
       nearest->argument, nearest->span.bytes);
}

void check_order(Region& region, Address address, Address bytes, Access access) {
  Address offset = address - region.span.start;
  int shift = __builtin_ctzl(offset | bytes | 1ul << region.granule_shift);
  if (shift < region.granule_shift || !region.histories) region.refine(shift);

  auto require_ordered = [&](Moment earlier, const char* what) {
    if (!happened_before_now(earlier))
      fail("race on %s memory: this %s is unordered with a %s by block %u thread %u",
           region.shared ? "shared" : "global", access_names[int(access)], what, earlier.block, earlier.thread);
  };
  Moment moment = now();
  bool initialised = false;  // in any part: the padding of a struct is never written
  for (Address i = offset >> shift; i < (offset + bytes) >> shift; i++) {
    History& history = region.histories[i];
    initialised |= history.write.time != 0;
    if (access != Access::atomic || !history.write_was_atomic) require_ordered(history.write, "write");
    if (access == Access::read) {
      history.reads[!happened_before_now(history.reads[0])] = moment;
    } else {
      for (Moment read : history.reads) require_ordered(read, "read");
      history.write = moment;
      history.write_was_atomic = access == Access::atomic;
    }
  }
  if (region.shared && access != Access::write && !initialised)
    fail("%s of uninitialised shared memory", access_names[int(access)]);
}

}  // namespace

void begin_launch(const Buffer* buffers, int count, Module module, Address dynamic_shared_bytes) {
  module_image = module.image;
  regions = {{module.static_shared, 3, true}, {{Address(emu_dynamic_shared), dynamic_shared_bytes}, 3, true}};
  for (const Buffer* buffer = buffers; buffer < buffers + count; buffer++)
    regions.push_back({buffer->span, __builtin_ctzl(buffer->item_bytes | 16), false, buffer->argument});
}

void begin_block() {
  accesses_in_block = 0;
  for (Region& region : regions) {
    if (!region.shared) continue;
    memset(reinterpret_cast<void*>(region.span.start), 0xff, region.span.bytes);
    if (region.histories) memset(region.histories, 0, region.granules() * sizeof(History));
  }
}

void end_launch() {
  for (Region& region : regions) region.release();
}

void check_access(Address address, Address bytes, Access access) {
  if (++accesses_in_block > max_accesses_per_block) fail("no end in sight: is it waiting for another block?");
  if (is_private(address) || !bytes) return;
  for (Region& region : regions)
    if (region.holds(address, bytes)) return check_order(region, address, bytes, access);
  if (address - module_image.start < module_image.bytes) return;  // __device__ and __constant__ variables
  fail_out_of_bounds(address, bytes, access);
}

extern "C" {

void* emu_memcpy(void* to, const void* from, Address bytes) {
  check_access(Address(from), bytes, Access::read);
  check_access(Address(to), bytes, Access::write);
  return memmove(to, from, bytes);
}

void* emu_memset(void* to, int byte, Address bytes) {
  check_access(Address(to), bytes, Access::write);
  return memset(to, byte, bytes);
}

#define ACCESS_HOOKS(bytes) \
  void __tsan_read##bytes(Address address) { check_access(address, bytes, Access::read); } \
  void __tsan_write##bytes(Address address) { check_access(address, bytes, Access::write); }
ACCESS_HOOKS(1) ACCESS_HOOKS(2) ACCESS_HOOKS(4) ACCESS_HOOKS(8) ACCESS_HOOKS(16)
void __tsan_read_range(Address address, Address bytes) { check_access(address, bytes, Access::read); }
void __tsan_write_range(Address address, Address bytes) { check_access(address, bytes, Access::write); }
void __tsan_init() {}

#define UNDEFINED_HOOK(name, message) void __ubsan_handle_##name##_abort() { fail(message); }
UNDEFINED_HOOK(type_mismatch_v1, "misaligned access")
UNDEFINED_HOOK(out_of_bounds, "out-of-bounds index into a fixed-size array")
UNDEFINED_HOOK(add_overflow, "signed overflow in +")
UNDEFINED_HOOK(sub_overflow, "signed overflow in -")
UNDEFINED_HOOK(mul_overflow, "signed overflow in *")
UNDEFINED_HOOK(negate_overflow, "signed overflow in unary -")
UNDEFINED_HOOK(divrem_overflow, "integer division by zero, or of the lowest value by -1")
UNDEFINED_HOOK(shift_out_of_bounds, "shift by a negative count, or by the width of the type or more")

}  // extern "C"
}  // namespace emu
