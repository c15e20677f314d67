"""Each elementwise function against NumPy. Many share one kernel, which keeps compiling short."""

import math

import ml_dtypes
import numpy as np
import pytest

import gpuragged as gr
from gpuragged.rows.ufuncs import math_function
from tests.support import host

EXACT = """negative absolute sign floor ceil trunc rint square sqrt reciprocal isnan isinf isfinite signbit
    logical_not add subtract multiply divide maximum minimum fmax fmin copysign fmod remainder floor_divide
    less less_equal greater greater_equal equal not_equal logical_and logical_xor heaviside"""
ROUNDED = """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh
    arccosh arctanh cbrt deg2rad power arctan2 hypot"""
INTEGER = """negative absolute sign square invert add subtract multiply maximum minimum fmod remainder
    floor_divide divide bitwise_and bitwise_or bitwise_xor left_shift right_shift less greater_equal equal
    logical_or isnan"""
SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.0,
    -2.0,
    3.0,
    -3.0,
    2.5,
    88.7,
    -87.0,
    709.7,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]


def ufuncs(names):
    return [getattr(np, name) for name in names.split()]


def floats(dtype, count=3_000):
    """Every pair of special values, then numbers of many sizes."""
    rng = np.random.default_rng(0)
    scales = 10.0 ** np.concatenate(
        [rng.uniform(-1.5, 2.2, (2, count)), rng.uniform(-12, 9, (2, count))], axis=1
    )
    pairs = np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1))
    with np.errstate(over="ignore"):
        return np.concatenate([pairs, scales * rng.choice([-1, 1], scales.shape)], axis=1).astype(dtype)


def fused(functions, x, y, device):
    x, y = (gr.RaggedTensor.from_row_lengths(values, [len(values)]).to(device) for values in (x, y))
    results = gr.map_rows(lambda a, b: [f(*(a, b)[: getattr(f, "nin", 2)]) for f in functions], x, y)
    return [host(result.values) for result in results]


def assert_exact(functions, x, y, device):
    for function, got in zip(functions, fused(functions, x, y, device), strict=True):
        with np.errstate(all="ignore"):
            want = function(*(x, y)[: getattr(function, "nin", 2)])
        assert got.dtype == want.dtype, function
        np.testing.assert_array_equal(got, want, err_msg=str(function))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact_float_functions(device, dtype):
    x, y = floats(dtype, 300)
    whole = np.abs(x) < 1e5 * np.abs(y)  # past 2**24, floor_divide's last digit depends on the formula
    keep = whole | ~np.isfinite(x) | ~np.isfinite(y) | (y == 0)
    assert_exact(ufuncs(EXACT), x[keep], y[keep], device)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounded_float_functions_are_within_a_few_ulp(device, dtype):
    x, y = floats(dtype)
    info = np.finfo(dtype)
    for function, got in zip(ufuncs(ROUNDED), fused(ufuncs(ROUNDED), x, y, device), strict=True):
        with np.errstate(all="ignore"):
            want = function(*(arg.astype(np.longdouble) for arg in (x, y)[: function.nin])).astype(dtype)
        assert got.dtype == dtype
        # A GPU flushes float32 subnormals.
        np.testing.assert_allclose(got, want, rtol=4 * info.eps, atol=info.tiny, err_msg=str(function))
        zeros = (want == 0) & (x == 0)
        assert np.array_equal(np.signbit(got[zeros]), np.signbit(want[zeros])), function


def test_subnormals_on_the_cpu():
    x = np.array([-100.0, -103.0, 1e-42], np.float32)
    exp, log = fused([np.exp, np.log], x, x, "cpu")
    np.testing.assert_allclose(exp, np.exp(x.astype(float)), atol=2e-45, rtol=1e-7)
    np.testing.assert_allclose(log[2], math.log(x[2]), rtol=1e-6)


def test_erf(device):
    x = floats("float32")[0]
    (got,) = fused([lambda a, b: math_function("erf", a)], x, x, device)
    np.testing.assert_allclose(got, [math.erf(value) for value in x.tolist()], rtol=3e-7)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_integer_functions(device, dtype):
    info = np.iinfo(dtype)
    edges = [
        info.min,
        info.min + 1,
        -7,
        -2,
        -1,
        0,
        1,
        2,
        3,
        7,
        info.bits - 1,
        info.bits,
        info.max - 1,
        info.max,
    ]
    edges = np.array([edge for edge in edges if edge >= info.min], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(edges, edges))
    assert_exact([*ufuncs(INTEGER), lambda a, b: a ** (b & 31)], x, y, device)


def test_bool_functions(device):
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    assert_exact(
        ufuncs("add multiply maximum minimum absolute invert less equal bitwise_xor divide"), x, y, device
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats_convert_and_round_exactly(device, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        nearby = np.nextafter(
            (every.astype(np.float32) + np.roll(every, 1).astype(np.float32)) / 2, np.float32([0, 9] * 2**15)
        )
        ties = (every.astype(np.float32) + np.roll(every, 1).astype(np.float32)) / 2
        wide = np.where(np.arange(2**16) % 3 == 0, ties, nearby)
        normal = ~(np.abs(every.astype(np.float32)) < 1e-18) | (dtype is np.float16)
        every, wide = every[normal], wide[normal]
        want = [every.astype(np.float32), wide.astype(dtype), (every * every) + every, every * dtype(0.1)]
    functions = [
        lambda a, b: a.astype(np.float32),
        lambda a, b: b.astype(dtype),
        lambda a, b: a * a + a,
        lambda a, b: a * 0.1,
    ]
    for got, expected in zip(fused(functions, every, wide, device), want, strict=True):
        assert got.dtype == expected.dtype
        np.testing.assert_array_equal(got.astype(np.float32), expected.astype(np.float32))


def test_floats_saturate_to_integers(device):
    x = np.array([np.nan, np.inf, -np.inf, 3e9, -3.9, 255.9, 1e30], np.float32)
    kinds = ("uint8", "int32", "int64")
    got = fused([lambda a, b, kind=kind: a.astype(kind) for kind in kinds], x, x, device)
    for kind, values in zip(kinds, got, strict=True):
        low, high = np.iinfo(kind).min, np.iinfo(kind).max
        assert values.tolist() == [0, high, low, *(max(low, min(int(value), high)) for value in x[3:])]


def test_promotion_follows_numpy(device):
    x, y = np.array([1, 200, 255], np.uint8), np.array([-1, 2**63 - 1, 255])
    functions = [
        lambda a, b: a * 0.5,
        lambda a, b: a + 1,
        lambda a, b: a < 300,
        lambda a, b: a == -1,
        lambda a, b: a + np.int16(1),
        lambda a, b: a.astype(np.float32) / a.size,
        lambda a, b: a.astype(np.uint64) > b,
        lambda a, b: np.where(b > 0, a, 3),
        lambda a, b: np.clip(a, -5, 100),
    ]
    assert_exact(functions, x, y, device)


def test_numbers_that_do_not_fit_are_errors(device):
    x = gr.constant([[1]], np.uint8).to(device)
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        x + 300
    signed = gr.constant([[2], [3, -1]]).to(device)
    for power in (lambda: signed**-1, lambda: signed**signed):
        with pytest.raises(ValueError, match="negative power, such as -1"):
            power()
