// Switching between fibers. ucontext works everywhere but makes a system call per switch, so x86-64 has its own.
#pragma once
#include <cstddef>

#if defined(__x86_64__) && !defined(EMU_UCONTEXT)

struct Context { void* stack_pointer; };

extern "C" __attribute__((visibility("hidden"))) void switch_context(Context* from, Context* to);
asm(R"(
  .pushsection .text
switch_context:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

inline void prepare_context(Context* context, char* stack, size_t bytes, void (*start)()) {
  void** top = reinterpret_cast<void**>(stack + bytes);
  top[-2] = reinterpret_cast<void*>(start);  // where `ret` goes, leaving the stack aligned as after a call
  context->stack_pointer = top - 8;          // below it, the six saved registers
}

#else

#include <ucontext.h>

using Context = ucontext_t;

inline void switch_context(Context* from, Context* to) { swapcontext(from, to); }

inline void prepare_context(Context* context, char* stack, size_t bytes, void (*start)()) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = bytes;
  context->uc_link = nullptr;
  makecontext(context, start, 0);
}

#endif
