// What the parts of the runtime share. It includes no libc header, so it can sit beside cuda_builtins.h.
#pragma once

namespace emu {

using Address = unsigned long;
using Word = unsigned long long;

// scheduler.cpp

enum class WarpOp { sync, ballot, match, shuffle, shuffle_up, shuffle_down, shuffle_xor };

// A thread of the grid at a time on the clock that barriers advance. Time 0 is "never".
struct Moment {
  unsigned block : 22, thread : 10;
  unsigned time;
};

struct Votes { int yes, no; };

Votes block_barrier(bool vote, int line);
Word warp_collective(WarpOp op, unsigned mask, Word value, int operand, int width, int line);
void yield();
void publish_block();
Moment now();
bool happened_before_now(Moment earlier);
bool is_private(Address address);  // the running thread's stack, or its built-in indices
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

// memory.cpp

enum class Access { read, write, atomic };

struct Span { Address start, bytes; };
struct Buffer { Span span; Address item_bytes, argument; };
struct Module { Span image, static_shared; };

void begin_launch(const Buffer* buffers, int count, Module module, Address dynamic_shared_bytes);
void begin_block();
void end_launch();
void check_access(Address address, Address bytes, Access access);

}  // namespace emu
