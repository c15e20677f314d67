// Runs a grid: blocks one after another in shuffled order, and the threads of a block as fibers that take
// turns at random. A fiber gives way only at a barrier, a warp collective or an atomic.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

#include "../include/entry.h"
#include "context.h"
#include "runtime.h"

struct Dim { unsigned x, y, z; };
extern "C" { Dim threadIdx, blockIdx, blockDim, gridDim; }

namespace emu {

constexpr int max_calls = 8;

// Mirrored in kernels.py.
struct Launch {
  const Kernel* kernel;
  void** values;
  const Buffer* buffers;
  int buffer_count;
  unsigned seed;
  Dim grid, block;
  Address dynamic_shared_bytes, shared_limit;
  Address fault_calls[max_calls];  // the calls that led to the fault, as offsets in the kernel's library
  int fault_line;                  // of a deadlock
  char fault[512];
};

namespace {

constexpr int max_threads = 1024;
constexpr size_t stack_bytes = 256 << 10;
constexpr Word absent_lane = 0x7ff8dead7fc0deadull;  // NaN both as float and as double

enum class State { running, at_barrier, at_collective, finished };

struct Fiber {
  Context context;
  Dim index;
  State state;
  int line;
  WarpOp op;
  unsigned mask;
  int operand, width;
  Word value, result;
  unsigned synced_with[32];  // when each lane of the warp last shared a __syncwarp with this one
};

Launch* launch;
Module module;
Context scheduler;
char* stacks;
Fiber fibers[max_threads];
int thread_count, current;
int ready[max_threads], ready_count;
unsigned waiting_lanes[max_threads / 32];
Votes votes;
unsigned block, clock, last_barrier;
std::vector<bool> published;
Word random_state;

unsigned random_below(unsigned limit) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * limit >> 32;
}

Dim unflatten(unsigned index, Dim shape) {
  return {index % shape.x, index / shape.x % shape.y, index / shape.x / shape.y};
}

void park() { switch_context(&fibers[current].context, &scheduler); }

void wake(int thread) {
  fibers[thread].state = State::running;
  ready[ready_count++] = thread;
}

void run_thread() {
  launch->kernel->run(launch->values);
  fibers[current].state = State::finished;
  park();
}

template <class Visit> void for_lanes(unsigned mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(__builtin_ctz(mask));
}

int source_lane(const Fiber& fiber, int lane) {
  int first = lane & -fiber.width, end = first + fiber.width, operand = fiber.operand & 31;
  switch (fiber.op) {
    case WarpOp::shuffle_up: return lane - operand >= first ? lane - operand : lane;
    case WarpOp::shuffle_down: return lane + operand < end ? lane + operand : lane;
    case WarpOp::shuffle_xor: return (lane ^ operand) < end ? lane ^ operand : lane;
    default: return first + (operand & (fiber.width - 1));
  }
}

void complete_collective(WarpOp op, unsigned mask, int first_thread) {
  Fiber* warp = fibers + first_thread;
  auto lanes_holding = [&](Word value) {
    unsigned lanes = 0;
    for_lanes(mask, [&](int lane) { lanes |= unsigned(warp[lane].value == value) << lane; });
    return lanes;
  };
  unsigned ballot = op == WarpOp::ballot ? lanes_holding(1) : 0;
  if (op == WarpOp::sync) clock++;  // shuffles and votes order no memory
  for_lanes(mask, [&](int lane) {
    Fiber& fiber = warp[lane];
    if (op == WarpOp::sync) {
      for_lanes(mask, [&](int other) { fiber.synced_with[other] = clock; });
    } else if (op == WarpOp::ballot) {
      fiber.result = ballot;
    } else if (op == WarpOp::match) {
      fiber.result = lanes_holding(fiber.value);
    } else {
      int source = source_lane(fiber, lane);
      fiber.result = mask >> source & 1 ? warp[source].value : absent_lane;
    }
    wake(first_thread + lane);
  });
}

void report_deadlock() {
  int finished = 0, stuck = -1;
  for (int thread = thread_count; thread--;) {
    if (fibers[thread].state == State::finished) finished++;
    else stuck = thread;
  }
  if (stuck < 0) return;
  launch->fault_line = fibers[stuck].line;
  snprintf(launch->fault, sizeof launch->fault,
           "block %u thread %d: deadlock at a %s that others never reach; %d of %d threads have exited", block, stuck,
           fibers[stuck].state == State::at_barrier ? "__syncthreads" : "warp collective", finished, thread_count);
}

void run_block() {
  blockIdx = unflatten(block, gridDim);
  begin_block();
  memset(waiting_lanes, 0, sizeof waiting_lanes);
  votes = {};
  ready_count = 0;
  last_barrier = ++clock;
  for (int thread = 0; thread < thread_count; thread++) {
    // Staggered, or the tops of all stacks would compete for the same cache lines.
    size_t usable = stack_bytes - thread % 64 * 64;
    prepare_context(&fibers[thread].context, stacks + thread * stack_bytes, usable, run_thread);
    wake(thread);
  }
  while (ready_count && !launch->fault[0]) {
    std::swap(ready[random_below(ready_count)], ready[ready_count - 1]);
    current = ready[--ready_count];
    threadIdx = fibers[current].index;
    switch_context(&scheduler, &fibers[current].context);
  }
  if (!launch->fault[0]) report_deadlock();
}

void allocate_stacks() {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  stacks = static_cast<char*>(mmap(nullptr, max_threads * stack_bytes, PROT_READ | PROT_WRITE, flags, -1, 0));
  for (int thread = 0; thread < max_threads; thread++) mprotect(stacks + thread * stack_bytes, getpagesize(), PROT_NONE);
}

// A dl_iterate_phdr callback that stops at the library holding the kernel.
int find_module(dl_phdr_info* library, size_t, void*) {
  module = {{library->dlpi_addr, 0}, {Address(library->dlpi_tls_data), 0}};
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const auto& segment = library->dlpi_phdr[i];
    if (segment.p_type == PT_LOAD) module.image.bytes = segment.p_vaddr + segment.p_memsz;
    if (segment.p_type == PT_TLS) module.static_shared.bytes = segment.p_memsz;
  }
  return Address(launch->kernel) - module.image.start < module.image.bytes;
}

}  // namespace

Votes block_barrier(bool vote, int line) {
  static Votes outcome;  // stays until the next barrier completes, which needs every thread to have read it
  fibers[current].state = State::at_barrier;
  fibers[current].line = line;
  (vote ? votes.yes : votes.no)++;
  if (votes.yes + votes.no == thread_count) {
    for (int thread = 0; thread < thread_count; thread++) {
      if (fibers[thread].line != line)
        fail("barrier divergence: __syncthreads on lines %d and %d", line, fibers[thread].line);
      wake(thread);
    }
    outcome = std::exchange(votes, {});
    last_barrier = ++clock;
  }
  park();
  return outcome;
}

Word warp_collective(WarpOp op, unsigned mask, Word value, int operand, int width, int line) {
  int lane = current % 32, first_thread = current - lane;
  if (!(mask >> lane & 1)) fail("line %d: the calling lane is not in mask %08x", line, mask);
  if (width < 1 || width > 32 || width & (width - 1)) fail("line %d: bad shuffle width %d", line, width);
  Fiber& fiber = fibers[current];
  fiber.state = State::at_collective;
  fiber.line = line;
  fiber.op = op;
  fiber.mask = mask;
  fiber.operand = operand;
  fiber.width = width;
  fiber.value = value;

  unsigned& waiting = waiting_lanes[current / 32];
  waiting |= 1u << lane;
  bool complete = (waiting & mask) == mask;
  if (complete) {
    for_lanes(mask, [&](int other) {
      complete &= fibers[first_thread + other].mask == mask && fibers[first_thread + other].op == op;
    });
  }
  if (complete) {
    waiting &= ~mask;
    complete_collective(op, mask, first_thread);
  }
  park();
  return fiber.result;
}

void yield() {
  wake(current);
  park();
}

void publish_block() { published[block] = true; }

Moment now() { return {block, unsigned(current), clock}; }

bool happened_before_now(Moment earlier) {
  if (!earlier.time) return true;
  // Lenient: one __threadfence() counts as publishing all that its block did.
  if (earlier.block != block) return published[earlier.block];
  if (earlier.thread == current || earlier.time < last_barrier) return true;
  return earlier.thread / 32 == current / 32 && earlier.time < fibers[current].synced_with[earlier.thread % 32];
}

bool is_private(Address address) {
  if (address - Address(stacks + current * stack_bytes) < stack_bytes) return true;
  auto within = [&](const Dim& index) { return address - Address(&index) < sizeof index; };
  return within(threadIdx) || within(blockIdx) || within(blockDim) || within(gridDim);
}

void fail(const char* format, ...) {
  int used = snprintf(launch->fault, sizeof launch->fault, "block %u thread %d: ", block, current);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(launch->fault + used, sizeof launch->fault - used, format, arguments);
  va_end(arguments);
  // Each frame begins with the address of its caller's frame, then the address to return to.
  auto* frame = static_cast<Address*>(__builtin_frame_address(0));
  for (int count = 0; count < max_calls && is_private(Address(frame + 1));) {
    Address offset = frame[1] - 1 - module.image.start;
    if (offset < module.image.bytes) launch->fault_calls[count++] = offset;
    if (frame[0] <= Address(frame)) break;
    frame = reinterpret_cast<Address*>(frame[0]);
  }
  park();
  __builtin_unreachable();
}

// Not re-entrant: the caller holds a lock. Leaves `fault` empty when all went well.
extern "C" void emu_launch(Launch* request) {
  launch = request;
  if (!stacks) allocate_stacks();
  launch->kernel->allocate_shared();
  dl_iterate_phdr(find_module, nullptr);
  // Rounding down forgets the byte that EMU_EXPORT adds, and its padding.
  Address shared_bytes = (module.static_shared.bytes - 1) / 32 * 32 + launch->dynamic_shared_bytes;
  if (shared_bytes > launch->shared_limit) {
    snprintf(launch->fault, sizeof launch->fault, "%lu bytes of shared memory are over the limit of %lu",
             shared_bytes, launch->shared_limit);
    return;
  }

  gridDim = launch->grid;
  blockDim = launch->block;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (int thread = 0; thread < thread_count; thread++) {
    fibers[thread].index = unflatten(thread, blockDim);
    memset(fibers[thread].synced_with, 0, sizeof fibers[thread].synced_with);
  }
  random_state = launch->seed;
  clock = 0;
  std::vector<unsigned> order(gridDim.x * gridDim.y * gridDim.z);
  for (unsigned i = 0; i < order.size(); i++) {
    order[i] = i;
    std::swap(order[i], order[random_below(i + 1)]);
  }
  published.assign(order.size(), false);

  begin_launch(launch->buffers, launch->buffer_count, module, launch->dynamic_shared_bytes);
  for (size_t i = 0; i < order.size() && !launch->fault[0]; i++) {
    block = order[i];
    run_block();
  }
  end_launch();
}

}  // namespace emu
