// CUDA's math library. The host's libm supplies what C has, and runtime/math.cpp the rest.
#pragma once

// Declares name(double), namef(float) and the overload name(float). `parameters` is written in terms of T.
#define EMU_MATH(result, name, parameters)                  \
  extern "C" result(double) name parameters(double);        \
  extern "C" result(float) name##f parameters(float);       \
  result(float) name parameters(float) asm(#name "f");
#define EMU_T(T) T
#define EMU_INT(T) int
#define EMU_LONG(T) long
#define EMU_LONG_LONG(T) long long
#define EMU_VOID(T) void
#define EMU_ONE(T) (T)
#define EMU_TWO(T) (T, T)
#define EMU_THREE(T) (T, T, T)
#define EMU_AND_INT(T) (T, int)
#define EMU_AND_INT_OUT(T) (T, int*)
#define EMU_TWO_AND_INT_OUT(T) (T, T, int*)
#define EMU_AND_OUT(T) (T, T*)
#define EMU_AND_TWO_OUT(T) (T, T*, T*)
#define EMU_UNARY(name) EMU_MATH(EMU_T, name, EMU_ONE)
#define EMU_BINARY(name) EMU_MATH(EMU_T, name, EMU_TWO)

EMU_UNARY(sqrt) EMU_UNARY(cbrt) EMU_UNARY(fabs)
EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(exp10) EMU_UNARY(expm1)
EMU_UNARY(log) EMU_UNARY(log2) EMU_UNARY(log10) EMU_UNARY(log1p) EMU_UNARY(logb)
EMU_UNARY(sin) EMU_UNARY(cos) EMU_UNARY(tan) EMU_UNARY(asin) EMU_UNARY(acos) EMU_UNARY(atan)
EMU_UNARY(sinh) EMU_UNARY(cosh) EMU_UNARY(tanh) EMU_UNARY(asinh) EMU_UNARY(acosh) EMU_UNARY(atanh)
EMU_UNARY(floor) EMU_UNARY(ceil) EMU_UNARY(trunc) EMU_UNARY(round) EMU_UNARY(rint) EMU_UNARY(nearbyint)
EMU_UNARY(erf) EMU_UNARY(erfc) EMU_UNARY(lgamma) EMU_UNARY(tgamma)
EMU_UNARY(j0) EMU_UNARY(j1) EMU_UNARY(y0) EMU_UNARY(y1)
EMU_BINARY(pow) EMU_BINARY(atan2) EMU_BINARY(hypot) EMU_BINARY(fmod) EMU_BINARY(remainder)
EMU_BINARY(fmin) EMU_BINARY(fmax) EMU_BINARY(fdim) EMU_BINARY(copysign) EMU_BINARY(nextafter)
EMU_MATH(EMU_T, fma, EMU_THREE)
EMU_MATH(EMU_T, ldexp, EMU_AND_INT)
EMU_MATH(EMU_T, scalbn, EMU_AND_INT)
EMU_MATH(EMU_T, frexp, EMU_AND_INT_OUT)
EMU_MATH(EMU_T, remquo, EMU_TWO_AND_INT_OUT)
EMU_MATH(EMU_T, modf, EMU_AND_OUT)
EMU_MATH(EMU_VOID, sincos, EMU_AND_TWO_OUT)
EMU_MATH(EMU_INT, ilogb, EMU_ONE)
EMU_MATH(EMU_LONG, lrint, EMU_ONE)
EMU_MATH(EMU_LONG, lround, EMU_ONE)
EMU_MATH(EMU_LONG_LONG, llrint, EMU_ONE)
EMU_MATH(EMU_LONG_LONG, llround, EMU_ONE)
extern "C" double nan(const char*);
extern "C" float nanf(const char*);

#define EMU_FOR_CUDA_ONLY_MATH(X) \
  X(rsqrt) X(rcbrt) X(sinpi) X(cospi) X(erfinv) X(erfcinv) X(erfcx) X(normcdf) X(normcdfinv) \
  X(cyl_bessel_i0) X(cyl_bessel_i1)
EMU_FOR_CUDA_ONLY_MATH(EMU_UNARY)

#define EMU_FLOAT_OVERLOADS(T)                                     \
  inline bool isnan(T x) { return __builtin_isnan(x); }            \
  inline bool isinf(T x) { return __builtin_isinf(x); }            \
  inline bool isfinite(T x) { return __builtin_isfinite(x); }      \
  inline bool signbit(T x) { return __builtin_signbit(x); }        \
  inline T abs(T x) { return fabs(x); }                            \
  inline T min(T a, T b) { return fmin(a, b); }                    \
  inline T max(T a, T b) { return fmax(a, b); }
EMU_FLOAT_OVERLOADS(float)
EMU_FLOAT_OVERLOADS(double)

#define EMU_MIN_MAX(Result, A, B)                                            \
  inline Result min(A a, B b) { return (Result)b < (Result)a ? b : a; }      \
  inline Result max(A a, B b) { return (Result)b > (Result)a ? b : a; }
#define EMU_INTEGER_OVERLOADS(T)                    \
  inline T abs(T x) { return x < 0 ? -x : x; }      \
  EMU_MIN_MAX(T, T, T)                              \
  EMU_MIN_MAX(unsigned T, unsigned T, unsigned T)   \
  EMU_MIN_MAX(unsigned T, T, unsigned T)            \
  EMU_MIN_MAX(unsigned T, unsigned T, T)
EMU_INTEGER_OVERLOADS(int)
EMU_INTEGER_OVERLOADS(long)
EMU_INTEGER_OVERLOADS(long long)
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }

// Kernels are compiled without contraction, so each operator rounds once, to nearest.
#define EMU_ROUNDED(T, prefix)                              \
  inline T prefix##add_rn(T a, T b) { return a + b; }       \
  inline T prefix##sub_rn(T a, T b) { return a - b; }       \
  inline T prefix##mul_rn(T a, T b) { return a * b; }       \
  inline T prefix##div_rn(T a, T b) { return a / b; }       \
  inline T prefix##rcp_rn(T x) { return 1 / x; }            \
  inline T prefix##sqrt_rn(T x) { return sqrt(x); }
EMU_ROUNDED(float, __f)
EMU_ROUNDED(double, __d)
float __fmaf_rn(float, float, float) asm("fmaf");
double __fma_rn(double, double, double) asm("fma");
float __frsqrt_rn(float) asm("rsqrtf");

// The fast approximations are exact here.
float __expf(float) asm("expf"), __exp10f(float) asm("exp10f"), __powf(float, float) asm("powf");
float __logf(float) asm("logf"), __log2f(float) asm("log2f"), __log10f(float) asm("log10f");
float __sinf(float) asm("sinf"), __cosf(float) asm("cosf"), __tanf(float) asm("tanf");
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

// Conversions: X(name, to, from). Those to integers saturate, and come in each rounding mode.
#define EMU_FOR_INTEGER_CONVERSIONS(X)                                                 \
  X(__float2int, int, float) X(__float2uint, unsigned, float)                          \
  X(__float2ll, long long, float) X(__float2ull, unsigned long long, float)            \
  X(__double2int, int, double) X(__double2uint, unsigned, double)                      \
  X(__double2ll, long long, double) X(__double2ull, unsigned long long, double)
#define EMU_DECLARE_CONVERSION(name, To, From) To name##_rn(From), name##_rz(From), name##_rd(From), name##_ru(From);
EMU_FOR_INTEGER_CONVERSIONS(EMU_DECLARE_CONVERSION)
#define EMU_TO_FLOAT(name, To, From) inline To name##_rn(From x) { return To(x); }
EMU_TO_FLOAT(__int2float, float, int)
EMU_TO_FLOAT(__uint2float, float, unsigned)
EMU_TO_FLOAT(__ll2float, float, long long)
EMU_TO_FLOAT(__ull2float, float, unsigned long long)
EMU_TO_FLOAT(__double2float, float, double)
EMU_TO_FLOAT(__int2double, double, int)
EMU_TO_FLOAT(__uint2double, double, unsigned)
EMU_TO_FLOAT(__ll2double, double, long long)
EMU_TO_FLOAT(__ull2double, double, unsigned long long)

// 16-bit floats with this many bits of fraction, for cuda_fp16.h and cuda_bf16.h.
unsigned short emu_narrow(double value, int fraction_bits);
float emu_widen(unsigned short bits, int fraction_bits);
