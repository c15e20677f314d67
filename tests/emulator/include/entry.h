// How the launcher calls a kernel and learns its parameter types: from the compiler, not by parsing.
#pragma once

#define EMU_UNCHECKED __attribute__((no_sanitize("thread", "undefined")))

namespace emu {

// NumPy's letter for the kind of a type. 'V' is raw bytes: void, char, vectors and structs.
template <class T> constexpr char kind = 'V';
#define EMU_KIND(T, letter) template <> inline constexpr char kind<T> = letter;
#define EMU_INTEGER_KINDS(T) EMU_KIND(signed T, 'i') EMU_KIND(unsigned T, 'u')
EMU_KIND(bool, 'b') EMU_KIND(float, 'f') EMU_KIND(double, 'f')
EMU_INTEGER_KINDS(char) EMU_INTEGER_KINDS(short) EMU_INTEGER_KINDS(int)
EMU_INTEGER_KINDS(long) EMU_INTEGER_KINDS(long long)

struct Parameter { int is_pointer, kind, bytes; };  // of a pointer: the kind and size of what it points at
template <class T> constexpr Parameter parameter{0, kind<T>, sizeof(T)};
template <class T> constexpr Parameter parameter<T*>{1, kind<T>, sizeof(T)};
template <class T> constexpr Parameter parameter<const T*> = parameter<T*>;
template <> inline constexpr Parameter parameter<void*>{1, 'V', 1};

void* copy_unchecked(void* to, const void* from, unsigned long bytes) asm("memmove");

// Moves an argument to the thread's own stack, where checked code such as a copy constructor may read it.
template <class T> EMU_UNCHECKED T load(const void* value) {
  alignas(T) char bytes[sizeof(T)];
  copy_unchecked(bytes, value, sizeof(T));
  return *reinterpret_cast<T*>(bytes);
}

template <class Function> struct Entry;
template <class... Arguments> struct Entry<void(Arguments...)> {
  static constexpr Parameter parameters[] = {parameter<Arguments>..., Parameter{}};

  struct Call {
    EMU_UNCHECKED Call(void (*kernel)(Arguments...), Arguments... values) { kernel(values...); }
  };
  // Braces make the arguments evaluate from left to right.
  template <void (*kernel)(Arguments...)> EMU_UNCHECKED static void run(void** values) {
    Call{kernel, load<Arguments>(*values++)...};
  }
};

struct Kernel {
  const Parameter* parameters;  // ends with one of no kind
  void (*run)(void** values);
  char* (*allocate_shared)();  // the loader makes a thread's copy of the thread-local segment on first use
};

}  // namespace emu

#define EMU_EXPORT(name)                                                                  \
  static thread_local char emu_anchor;                                                    \
  extern "C" __attribute__((visibility("default"))) const emu::Kernel emu_kernel = {      \
      emu::Entry<decltype(name)>::parameters, emu::Entry<decltype(name)>::run<name>, [] { return &emu_anchor; }};
