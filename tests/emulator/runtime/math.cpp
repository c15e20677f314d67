// The functions of cuda_math.h that the host's libm lacks.
#include "../include/cuda_builtins.h"

static constexpr double pi = 3.14159265358979323846, root_two = 1.41421356237309504880;
static constexpr double infinity = __builtin_inf(), not_a_number = __builtin_nan("");

// Where an increasing function reaches `target` in [0, 30]. Positive doubles are ordered as their bits are.
template <class Function> static double solve(Function function, double target) {
  long long low = 0, high = __double_as_longlong(30);
  while (low < high) {
    long long middle = low + (high - low) / 2;
    if (function(__longlong_as_double(middle)) < target) low = middle + 1;
    else high = middle;
  }
  return __longlong_as_double(low);
}

static double modified_bessel(int order, double x) {
  double term = order ? x / 2 : 1, sum = term;
  for (int k = 1; fabs(term) > fabs(sum) * 1e-18; k++) sum += term *= x * x / (4.0 * k * (k + order));
  return sum;
}

double rsqrt(double x) { return 1 / sqrt(x); }
double rcbrt(double x) { return 1 / cbrt(x); }
double cyl_bessel_i0(double x) { return isnan(x) ? x : modified_bessel(0, x); }
double cyl_bessel_i1(double x) { return modified_bessel(1, x); }
double normcdf(double x) { return erfc(-x / root_two) / 2; }
double normcdfinv(double p) { return -root_two * erfcinv(2 * p); }
double cospi(double x) { return sinpi(0.5 - fabs(remainder(x, 2.0))); }

double sinpi(double x) {
  double turn = remainder(x, 2.0);
  return sin(pi * (fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn));
}

double erfinv(double y) {
  if (fabs(y) > 0.5 || isnan(y)) return copysign(erfcinv(1 - fabs(y)), y);
  return copysign(solve([](double x) { return erf(x); }, fabs(y)), y);
}

double erfcinv(double y) {
  if (!(y >= 0 && y <= 2)) return not_a_number;
  if (y >= 0.5) return erfinv(1 - y);
  return y == 0 ? infinity : solve([](double x) { return -erfc(x); }, -y);
}

double erfcx(double x) {
  if (x < 10) return exp(x * x) * erfc(x);
  double fraction = x;  // the continued fraction, where erfc would underflow
  for (int k = 40; k > 0; k--) fraction = x + k / 2.0 / fraction;
  return 1 / (sqrt(pi) * fraction);
}

#define DEFINE_FLOAT_FORM(name) float name##f(float x) { return name(double(x)); }
EMU_FOR_CUDA_ONLY_MATH(DEFINE_FLOAT_FORM)

// As the device's `cvt`: NaN gives 0 from float to 32 bits, and otherwise the top bit alone.
template <class To, class From> static To saturate(From whole) {
  constexpr To top_bit = To(1ull << (8 * sizeof(To) - 1));
  constexpr To lowest = top_bit < 0 ? top_bit : 0, highest = ~lowest;
  if (isnan(whole)) return sizeof(To) == 4 && sizeof(From) == 4 ? 0 : top_bit;
  return whole <= From(lowest) ? lowest : whole >= From(highest) ? highest : To(whole);
}

#define DEFINE_CONVERSION(name, To, From)                   \
  To name##_rn(From x) { return saturate<To>(rint(x)); }    \
  To name##_rz(From x) { return saturate<To>(trunc(x)); }   \
  To name##_rd(From x) { return saturate<To>(floor(x)); }   \
  To name##_ru(From x) { return saturate<To>(ceil(x)); }
EMU_FOR_INTEGER_CONVERSIONS(DEFINE_CONVERSION)

static int lowest_exponent(int fraction_bits) { return 2 - (1 << (14 - fraction_bits)); }
static int infinity_bits(int fraction_bits) { return 0x7fff >> fraction_bits << fraction_bits; }

unsigned short emu_narrow(double value, int fraction_bits) {
  if (isnan(value)) return 0x7fff;
  int sign = signbit(value) << 15, lowest = lowest_exponent(fraction_bits);
  if (isinf(value)) return sign | infinity_bits(fraction_bits);
  int exponent = max(ilogb(value), lowest);
  // The leading one, and any carry from rounding, add to the exponent field.
  int bits = ((exponent - lowest) << fraction_bits) + int(rint(ldexp(fabs(value), fraction_bits - exponent)));
  return sign | min(bits, infinity_bits(fraction_bits));
}

float emu_widen(unsigned short bits, int fraction_bits) {
  int magnitude = bits & 0x7fff, steps = max((magnitude >> fraction_bits) - 1, 0);
  int exponent = lowest_exponent(fraction_bits) + steps - fraction_bits;
  double value = ldexp(double(magnitude - (steps << fraction_bits)), exponent);
  if (magnitude >= infinity_bits(fraction_bits)) value = magnitude == infinity_bits(fraction_bits) ? infinity : not_a_number;
  return bits & 0x8000 ? -value : value;
}
