"""Elementary functions on whole vectors, to a few ulp. The C library's would run a lane at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from gpuragged.kernels_cpu.memory import call
from gpuragged.kernels_cpu.vector import Vector

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487")


def by_lane(name: str, x: Vector, *others: Vector) -> Vector:
    """The C library's function, in a loop over the lanes."""
    builder, element = x.builder, x.value.type.element
    slots = [cgutils.alloca_once_value(builder, vector.value) for vector in (x, *others)]
    with cgutils.for_range(builder, ir.IntType(64)(x.lanes)) as loop:
        places = [builder.gep(builder.bitcast(slot, element.as_pointer()), [loop.index]) for slot in slots]
        value = call(builder, name + "f" * _single(x), element, [builder.load(place) for place in places])
        builder.store(value, places[0])
    return x.holding(builder.load(slots[0]))


def _single(x: Vector) -> bool:
    return x.dtype.itemsize == 4


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Lowest power first."""
    value = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value.fma(x, coefficient)
    return value


def _parts(constant: Fraction, bits: int, count: int) -> list[float]:
    """Floats that sum to the constant. All but the last are short, so that small multiples are exact."""
    parts = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(constant)
        parts.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        constant -= Fraction(parts[-1])
    return [*parts, float(constant)]


def _minus_multiple(x: Vector, multiple: Vector, parts: Sequence[float]) -> Vector:
    for part in parts:
        x = multiple.fma(-part, x)
    return x


def _nearest(x: Vector, scale: float) -> tuple[Vector, Vector]:
    """x * scale rounded, as a float and as an integer: a huge addend leaves it in the low bits."""
    huge = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted, integer = x.fma(scale, huge), f"i{x.dtype.itemsize}"
    return shifted - huge, shifted.view(integer) - huge.view(integer)


def _two_to(power: Vector) -> Vector:
    info = np.finfo(f"f{power.dtype.itemsize}")
    return ((power + (info.maxexp - 1)) << info.nmant).view(info.dtype)


def _scaled(x: Vector, power: Vector) -> Vector:
    """x * 2**power, in two steps so that it overflows and underflows as it should."""
    half = power >> 1
    return x * _two_to(half) * _two_to(power - half)


def _small_expm1(r: Vector) -> Vector:
    """For |r| <= ln(2) / 2."""
    terms = [1 / math.factorial(n) for n in range(2, 8 if _single(r) else 14)]
    return (r * r).fma(_polynomial(r, terms), r)


def _reduce_by_ln2(x: Vector) -> tuple[Vector, Vector]:
    """k and expm1(r), where x = k ln(2) + r."""
    multiple, power = _nearest(x, 1 / math.log(2))
    return power, _small_expm1(_minus_multiple(x, multiple, _parts(_LN2, 12 if _single(x) else 40, 2)))


def _exponent_range(x: Vector) -> tuple[float, float]:
    """Powers of two below and above which the result is 0 and infinity."""
    info = np.finfo(x.dtype)
    return info.minexp - info.nmant - 1.5, info.maxexp + 1


def exp(x: Vector, extra_power: int = 0) -> Vector:
    low, high = (bound * math.log(2) for bound in _exponent_range(x))
    vanishes = x < low  # computing such a zero would take the CPU's slow path for subnormals
    power, rest = _reduce_by_ln2(vanishes.choose(0, x).at_most(high + 1))
    return vanishes.choose(0, _scaled(rest + 1, power + extra_power))


def exp2(x: Vector) -> Vector:
    low, high = _exponent_range(x)
    x = x.at_least(low).at_most(high)
    whole, power = _nearest(x, 1)
    return _scaled(_small_expm1((x - whole) * math.log(2)) + 1, power)


def expm1(x: Vector) -> Vector:
    power, rest = _reduce_by_ln2(x.at_least(-40).at_most((np.finfo(x.dtype).maxexp + 0.25) * math.log(2)))
    half = _two_to(power - 1)  # the whole power could overflow where the result does not
    return (power == 0).choose(rest, rest.fma(half, half - 0.5) * 2).call("copysign", x)


def _split_log(x: Vector) -> tuple[Vector, Vector]:
    """k and log(m), where x = m * 2**k and m is near 1. Zero, infinity and NaN show in the second."""
    info, integer = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    subnormal = x < info.smallest_normal
    bits = subnormal.choose(x * 2.0**info.nmant, x).view(integer)
    power = (bits - x.like(math.sqrt(0.5)).view(integer)) >> info.nmant
    f = (bits - (power << info.nmant)).view(x.dtype) - 1
    s = f / (f + 2)  # log(1 + f) = 2 atanh(s), and 2 s = f - s f
    series = s * s * _polynomial(s * s, [2 / n for n in range(3, 11 if _single(x) else 23, 2)])
    value = s.fma(series - f, f)
    value = (x > 0).choose((x == np.inf).choose(x, value), (x == 0).choose(-np.inf, x.like(np.nan)))
    return power.astype(np.int32).astype(x.dtype) - subnormal.choose(info.nmant, x.like(0)), value


def log(x: Vector) -> Vector:
    power, rest = _split_log(x)
    high, low = _parts(_LN2, 12 if _single(x) else 40, 2)
    return power.fma(high, power.fma(low, rest))


def log2(x: Vector) -> Vector:
    power, rest = _split_log(x)
    return rest.fma(1 / math.log(2), power)


def log1p(x: Vector) -> Vector:
    rounded = x + 1
    lost = ((rounded > 0) & (rounded < np.inf)).choose((x - (rounded - 1)) / rounded, 0)
    return (x == 0).choose(x, log(rounded) + lost)


def tanh(x: Vector) -> Vector:
    grown = expm1(abs(x).at_most(20) * 2)
    return (grown / (grown + 2)).call("copysign", x)


def sinh(x: Vector) -> Vector:
    grown = expm1(abs(x).at_most(20))
    return (abs(x) > 20).choose(exp(abs(x), -1), (grown + grown / (grown + 1)) * 0.5).call("copysign", x)


def cosh(x: Vector) -> Vector:
    half = exp(abs(x), -1)
    return half + 0.25 / half


def _log1p_or_doubled(x: Vector, argument: Vector) -> Vector:
    """log1p(argument), or log(2 x) where x is so large that the two agree and its square could overflow."""
    large = x > 2.0**30
    return log1p(large.choose(x, argument)) + large.choose(math.log(2), x.like(0))


def asinh(x: Vector) -> Vector:
    size = abs(x)
    return _log1p_or_doubled(size, size + x * x / (x.fma(x, 1).call("sqrt") + 1)).call("copysign", x)


def acosh(x: Vector) -> Vector:
    over = x - 1
    return (x < 1).choose(np.nan, _log1p_or_doubled(x, over + over.fma(over, over * 2).call("sqrt")))


def atanh(x: Vector) -> Vector:
    size = abs(x)
    return (size > 1).choose(np.nan, (log1p(size * 2 / (1 - size)) * 0.5).call("copysign", x))


def _circular(name: str, combine: Callable[[Vector, Vector, Vector], Vector]) -> Callable[[Vector], Vector]:
    """A function of (quarter turns, sine, cosine) of the rest. The C library takes the large angles."""

    def function(x: Vector) -> Vector:
        wide = x.astype(np.float64)
        multiple, turns = _nearest(wide, 2 / math.pi)
        r = _minus_multiple(wide, multiple, _parts(_HALF_PI, 32, 2 if _single(x) else 4)).astype(x.dtype)
        terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(11 if _single(x) else 18)]
        sine = (r * r * r).fma(_polynomial(r * r, terms[3::2]), r)
        value = combine(turns.astype(np.int32), (x == 0).choose(x, sine), _polynomial(r * r, terms[0::2]))
        large, slot = abs(x) > 1e5, cgutils.alloca_once_value(x.builder, value.value)
        with x.builder.if_then(large.any(), likely=False):
            x.builder.store(large.choose(by_lane(name, x), value).value, slot)
        return x.holding(x.builder.load(slot))

    return function


def _turned_sine(turns: Vector, sine: Vector, cosine: Vector) -> Vector:
    value = ((turns & 1) == 0).choose(sine, cosine)
    return ((turns & 2) == 0).choose(value, -value)


def _turned_tangent(turns: Vector, sine: Vector, cosine: Vector) -> Vector:
    even = (turns & 1) == 0
    return even.choose(sine, -cosine) / even.choose(cosine, sine)


def _angle(rise: Vector, run: Vector) -> Vector:
    """atan(rise / run) for two sizes that are not both 0 or both infinite."""
    bound = math.tan(math.pi / 8)
    steep, level = rise * bound > run, rise <= run * bound
    t = level.choose(rise, steep.choose(-run, rise - run)) / level.choose(run, steep.choose(rise, rise + run))
    terms = [(-1) ** (n // 2) / n for n in range(3, 19 if _single(t) else 43, 2)]
    base = level.choose(0, steep.choose(math.pi / 2, t.like(math.pi / 4)))
    return base + (t * t * t).fma(_polynomial(t * t, terms), t)


def _other_side(x: Vector) -> Vector:
    return ((1 - x) * (x + 1)).call("sqrt")


def acos(x: Vector) -> Vector:
    angle = _angle(_other_side(x), abs(x))
    return (x < 0).choose(math.pi - angle, angle)


@functools.cache
def _erf_terms() -> list[float]:
    """erf(x) / x on [0, 4], as a polynomial in x * x / 8 - 1."""
    ratio = np.vectorize(lambda t: math.erf(x := math.sqrt(8 * (t + 1))) / x)
    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(ratio, 20)).tolist()


def _erf(x: Vector) -> Vector:
    x = x.at_least(-4).at_most(4)
    return x * _polynomial((x * x).fma(1 / 8, -1), _erf_terms())


def _pow(x: Vector, y: Vector) -> Vector:
    size = exp(y * log(abs(x)))
    whole = y.call("rint") == y
    odd = whole & ((y * 0.5).call("rint") != y * 0.5)
    value = odd.choose(size.call("copysign", x), ((x < 0) & (x > -np.inf) & ~whole).choose(np.nan, size))
    return ((y == 0) | (x == 1) | ((x == -1) & (abs(y) == np.inf))).choose(1, value)


def _through_double(name: str, function: Callable[..., Vector]) -> Callable[..., Vector]:
    """For a formula that loses digits: float32 computes in float64, and float64 uses the C library."""

    def choose(*args: Vector) -> Vector:
        if not _single(args[0]):
            return by_lane(name, *args)
        return function(*(arg.astype(np.float64) for arg in args)).astype(np.float32)

    return choose


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        f.__name__: f
        for f in (exp, exp2, expm1, log, log2, log1p, tanh, sinh, cosh, asinh, acosh, atanh, acos)
    },
    "sin": _circular("sin", _turned_sine),
    "cos": _circular("cos", lambda turns, sine, cosine: _turned_sine(turns + 1, sine, cosine)),
    "tan": _circular("tan", _turned_tangent),
    "atan": lambda x: _angle(abs(x), x.like(1)).call("copysign", x),
    "asin": lambda x: _angle(abs(x), _other_side(x)).call("copysign", x),
    "erf": _through_double("erf", _erf),
    "pow": _through_double("pow", _pow),
    "log10": _through_double("log10", lambda x: log(x) * (1 / math.log(10))),
}
