// Storage and conversions for 16-bit floats. Arithmetic is left out: kernels compute in float.
#pragma once

#define EMU_NARROW_FLOAT(Type, name, fraction_bits, letter)                                      \
  struct Type {                                                                                  \
    unsigned short emu_bits;                                                                     \
    Type() = default;                                                                            \
    template <class T> Type(T value) : emu_bits(emu_narrow(double(value), fraction_bits)) {}     \
    operator float() const { return emu_widen(emu_bits, fraction_bits); }                        \
  };                                                                                             \
  namespace emu { EMU_KIND(Type, letter) }                                                       \
  inline float __##name##2float(Type x) { return x; }                                            \
  inline Type __float2##name(float x) { return x; }                                              \
  inline Type __float2##name##_rn(float x) { return x; }                                         \
  inline Type __double2##name(double x) { return x; }                                            \
  EMU_BIT_CAST(unsigned short, __##name##_as_ushort, Type)                                       \
  EMU_BIT_CAST(short, __##name##_as_short, Type)                                                 \
  EMU_BIT_CAST(Type, __ushort_as_##name, unsigned short)                                         \
  EMU_BIT_CAST(Type, __short_as_##name, short)
