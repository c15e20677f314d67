"""The column primitive, called directly, against a loop over the runs."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from gpuragged.dispatch import backend_for
from gpuragged.rows.nodes import identity
from gpuragged.threads import limit_threads
from tests.primitive_tools import (
    INT64,
    assert_no_spills,
    assert_same_bytes,
    placed,
    rows_on,
    splits_of,
    written,
)


class Layout(NamedTuple):
    lengths: list  # of the runs
    groups: list | tuple  # their sizes, or as a tuple their number and one size
    target: list | tuple | None = None  # by default each group's longest run
    trailing: tuple = ()


def short(rng, count):
    return list(rng.geometric(0.25, count) - 1)


EDGES = [0, 1, 8, 9, 31, 32, 33, 0, 47, 48, 64, 65, 1023, 1024, 1025, 33, 33, 33, 2, 1057, 2049]
LAYOUTS = {
    "nothing": lambda rng: Layout([], []),
    "no runs": lambda rng: Layout([], [0, 0], (2, 3)),
    "empty runs": lambda rng: Layout([0] * 70, [70], [2]),
    "no columns": lambda rng: Layout([1, 2], [2], None, (0,)),
    "one group": lambda rng: Layout(short(rng, 1024), [1024]),
    "one deep group": lambda rng: Layout(short(rng, 33_000), [33_000]),
    "one giant": lambda rng: Layout([*short(rng, 700), 9000, *short(rng, 700)], [1401]),
    "several giants": lambda rng: Layout([3000, 2000, *short(rng, 1500), 2500, 9000, 1], [1505]),
    "equal long runs": lambda rng: Layout([700] * 70, [70]),
    "long runs": lambda rng: Layout(list(rng.integers(0, 5000, 80)), [3, 40, 0, 37]),
    "wide small groups": lambda rng: Layout(short(rng, 3000), (1000, 3), None, (19,)),
    "small groups": lambda rng: Layout(short(rng, 6000), list(rng.multinomial(6000, [1 / 2500] * 2500))),
    "groups at every edge": lambda rng: Layout(short(rng, sum(EDGES)), EDGES),
    "a longer target": lambda rng: Layout(short(rng, sum(EDGES)), EDGES, (len(EDGES), 60)),
    "small uniform groups": lambda rng: Layout(short(rng, 900), (300, 3), None, (2, 3)),
    "large uniform groups": lambda rng: Layout(short(rng, 600), (6, 100), None, (3,)),
    "wide items": lambda rng: Layout([1] * 150, [0, 100, 20, 30], (4, 1), (1100,)),
    "segments": lambda rng: Layout([1] * sum(EDGES), EDGES, (len(EDGES), 1)),
    "many empty groups": lambda rng: Layout(short(rng, 90), [0] * 5000 + [50] + [0] * 5000 + [40, 0]),
}


class Case:
    """A layout whose runs lie in shuffled order among `count` items."""

    def __init__(self, layout, rng=None):
        lengths = np.array(layout.lengths, INT64)
        order = np.arange(len(lengths)) if rng is None else rng.permutation(len(lengths))
        self.starts = np.empty_like(lengths)
        self.starts[order] = splits_of(lengths[order])[:-1]
        self.stops, self.count = self.starts + lengths, lengths.sum()
        self.groups, self.trailing = layout.groups, layout.trailing
        self.members = np.split(np.arange(len(lengths)), splits_of(sizes(layout.groups))[1:])[:-1]
        self.target = layout.target or [lengths[runs].max(initial=0) for runs in self.members]

    def expected(self, combiner, values, dtype):
        splits = splits_of(sizes(self.target))
        out = np.full((splits[-1], *self.trailing), identity(combiner, np.dtype(dtype)), dtype)
        with np.errstate(all="ignore"):
            for first, runs in zip(splits, self.members, strict=False):
                for start, stop in zip(self.starts[runs], self.stops[runs], strict=True):
                    row = out[first : first + stop - start]
                    getattr(np, combiner)(row, values[start:stop].astype(dtype), out=row)
        return out

    def arguments(self, device, values):
        arrays = (placed(array, device, 1) for array in (values, self.starts, self.stops))
        return *arrays, rows_on(device, self.groups), rows_on(device, self.target)

    def actual(self, device, combiner, values, dtype):
        like, arguments = (
            np.empty((sum(sizes(self.target)), *self.trailing), dtype),
            self.arguments(device, values),
        )
        return written(
            device, like, lambda out: backend_for(device).reduce_columns(combiner, *arguments, out)
        )


def sizes(rows):
    return [rows[1]] * rows[0] if isinstance(rows, tuple) else rows


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(device, layout):
    rng = np.random.default_rng(0)
    case = Case(LAYOUTS[layout](rng), rng)
    values = rng.integers(-99, 99, (case.count, *case.trailing)).astype("float32")  # so that sums are exact
    assert_same_bytes(case.actual(device, "add", values, "float32"), case.expected("add", values, "float32"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_runs_that_overlap_give_the_bits_of_runs_that_do_not(device, layout):
    rng = np.random.default_rng(4)
    check_overlapping(device, LAYOUTS[layout](rng), rng)


@pytest.mark.parametrize("groups", [[3100], [5, 1100, 40, 1955]])
def test_runs_that_overlap_far_more_than_any_scratch_holds(device, groups):
    rng = np.random.default_rng(5)
    lengths = rng.integers(0, 9, 3100)
    lengths[::150] = rng.integers(1000, 2000, 21)
    lengths[:64] = 1500
    check_overlapping(device, Layout(list(lengths), groups, None, (2,)), rng)


def check_overlapping(device, layout, rng):
    apart, stacked = Case(layout), Case(layout)
    stacked.starts, stacked.stops = 0 * apart.starts, apart.stops - apart.starts
    values = rng.standard_normal((max(layout.lengths, default=0), *layout.trailing), "float32")
    copies = np.concatenate([values[:0], *(values[:length] for length in layout.lengths)])
    assert_same_bytes(
        stacked.actual(device, "add", values, "float32"), apart.actual(device, "add", copies, "float32")
    )


@pytest.mark.parametrize(
    ("combiner", "value", "result", "choices", "rare"),
    [
        ("add", "int8", "int64", [-128, 127], 1),
        ("multiply", "uint64", "uint64", [3, 2**64 - 1], 2**63),
        ("maximum", "float16", "float32", [-np.inf, -2.5, 6e-8], np.nan),
        ("minimum", ml_dtypes.bfloat16, "float64", [np.inf, 3e38, 1], np.nan),
        ("bitwise_and", "bool", "bool", [True], False),
        ("bitwise_or", "float64", "bool", [0.0, -0.0], 0.25),
        ("bitwise_xor", "int32", "int16", [-1, 70_000], 5),
    ],
)
def test_combiners_and_conversions(device, combiner, value, result, choices, rare):
    rng = np.random.default_rng(1)
    case = Case(Layout(short(rng, 200), [3, 0, 32, 165], (4, 40)), rng)
    values = rng.choice(np.array(choices, value), case.count)
    values[::50] = rare
    actual = case.actual(device, combiner, values, result)
    np.testing.assert_array_equal(actual, case.expected(combiner, values, result), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("runs", "length"), [(100_000, 1), (1000, 19)])
def test_long_sums_are_as_accurate_as_pairwise(device, dtype, runs, length):
    case = Case(Layout([length] * runs, [runs]))
    values = np.full(case.count, 0.1, dtype)
    total = case.actual(device, "add", values, dtype)
    np.testing.assert_allclose(total, runs * float(values[0]), rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_that_are_not_finite(device, dtype):
    huge = np.finfo(dtype).max
    runs = np.tile(np.array([[np.inf, np.inf, np.nan, huge, 1], [1, -np.inf, 1, huge, 2]], dtype), 5)
    total = Case(Layout([25, 25], [2])).actual(device, "add", runs.reshape(-1), dtype)
    np.testing.assert_array_equal(total, [np.inf, np.nan, np.nan, np.inf, 3] * 5)


@pytest.mark.parametrize(("runs", "scale"), [(20, 5000), (1500, 1), (40_000, 1)])
def test_a_groups_bits_depend_on_no_other_group_or_thread_count(device, runs, scale):
    rng = np.random.default_rng(2)
    lengths, neighbours = [scale * length for length in short(rng, runs)], [5] * 77
    alone, among = Case(Layout(lengths, [runs])), Case(Layout(neighbours + lengths, [77, runs]))
    values = rng.standard_normal(among.count, "float32")
    with limit_threads(1):
        expected = alone.actual(device, "add", values[sum(neighbours) :], "float32")
    assert_same_bytes(among.actual(device, "add", values, "float32")[5:], expected)


@pytest.mark.parametrize("layout", ["one deep group", "one giant", "small groups", "wide items"])
def test_cuda_makes_no_sync_and_keeps_scratch_in_proportion(emulator, layout):
    case, cuda = Case(LAYOUTS[layout](np.random.default_rng(3))), backend_for("cuda:0")
    values = np.ones((case.count, *case.trailing), "float32")
    *arguments, target = case.arguments("cuda:0", values)
    out = cuda.empty((target.total, *case.trailing), values.dtype)
    emulator.reset()
    cuda.reduce_columns("add", *arguments, target, out)
    assert emulator.syncs.total() == 0
    assert sum(emulator.allocations) <= values.nbytes + out.nbytes + 2 * case.starts.nbytes


def test_nvrtc_spills_nothing(emulator):
    case = Case(Layout([2] * 50, [45, 5]))
    case.actual("cuda:0", "add", np.ones(100, "float32"), "float32")
    kernels = [kernel for kernel in emulator.kernels if kernel.name.startswith(("combine", "plan"))]
    assert len(kernels) == 4
    assert_no_spills(kernels)
