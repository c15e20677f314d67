"""Sorting, top-k, quantiles, searching and grouping, against a plain reference for each row."""

import itertools
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.tensor import levels
from tests.support import EDGE_LENGTHS, as_lists, assert_same, host, ragged, ragged_tensors, rows_of

NAN, INF = float("nan"), float("inf")
TINY = float(np.finfo("float32").smallest_subnormal)
words = st.text(alphabet="ab\0é😀", max_size=3).flatmap(
    lambda end: st.sampled_from([end, "b" * 6 + end, "a" * 27 + end])
)


def floats(rows, device, dtype="float32"):
    return gr.constant(rows, dtype=dtype).to(device)


def assert_rows(got, x, reference):
    """`got` has the outer levels of `x`, and reference(row) for each of its innermost rows."""
    assert as_lists(got.nested_row_splits[:-1]) == as_lists(x.nested_row_splits[:-1])
    assert got.flat_values.shape[1:] == x.flat_values.shape[1:]
    assert_same(rows_of(got), [reference(row) for row in rows_of(x)])


@given(
    x=ragged_tensors(inners=((), (3,), (2, 2), (1,), (0,)), uniform=True),
    descending=st.booleans(),
    k=st.integers(0, 5),
)
def test_along_the_innermost_rows(device, x, descending, k):
    def order(row):
        return np.argsort(-row if descending else row, axis=0, kind="stable")

    def ordered(row):
        return np.take_along_axis(row, order(row), 0)

    moved = x.to(device)
    assert_rows(gr.sort(moved, descending=descending), x, ordered)
    assert_rows(gr.argsort(moved, descending=descending), x, order)
    values, indices = gr.top_k(moved, k, largest=descending)
    assert_rows(values, x, lambda row: ordered(row)[:k])
    assert_rows(indices, x, lambda row: order(row)[:k])
    assert (values.dtype, indices.dtype, values.device) == (x.dtype, np.int64, device)


@pytest.mark.parametrize("axis", [0, 1, 2, None])
def test_any_axis_of_a_dense_array(device, axis):
    array = np.random.default_rng(0).integers(0, 5, (3, 4, 5)).astype("float32")
    x, along = gr.to_device(array, device), -1 if axis is None else axis
    assert_same(gr.sort(x, axis), np.sort(array, along))
    assert_same(gr.argsort(x, axis), np.argsort(array, along, kind="stable"))
    assert_same(gr.top_k(x, 2, axis).indices, np.argsort(-array, along, kind="stable").take([0, 1], along))
    assert_same(gr.median(x, axis), np.median(array, along))


def test_a_trailing_axis_of_ragged_rows(device):
    x = ragged([2, 0, 3], inner=(3,), device=device)
    assert_same(gr.sort(x, axis=-1).values, np.sort(host(x).values))
    assert gr.top_k(x, 2, axis=2).values.shape == (3, None, 2)
    assert gr.median(x, axis=2).shape == (3, None)


def test_wide_items_in_rows_of_every_schedule(device):
    x = ragged([3, 0, 40, 300], inner=(64,))
    assert_rows(gr.sort(x.to(device)), x, lambda row: np.sort(row, 0))


def test_nan_is_last_and_zeros_tie(device):
    x = floats([[NAN, 0.0, INF, -0.0, -TINY, -INF, TINY]], device)
    assert gr.argsort(x).to_list() == [[5, 4, 1, 3, 6, 2, 0]]
    assert gr.argsort(x, descending=True).to_list() == [[2, 6, 1, 3, 4, 5, 0]]
    assert np.signbit(host(gr.sort(x)).values[2:4]).tolist() == [False, True]
    assert gr.top_k(x, 1).values.to_list() == [[INF]]


def test_sorting_shares_the_partition_and_a_huge_k_costs_nothing(device):
    x = ragged([2, 0, 3], device=device).with_row_splits_dtype("int32")
    assert gr.sort(x).partition is gr.top_k(x, 10**30).values.partition is x.partition
    assert gr.top_k(x, 1).indices.row_splits.dtype == gr.unique(x).row_splits.dtype == np.int32


def test_strided_and_big_endian_input():
    assert gr.sort(np.array([3, 9, 1, 9, 2], ">i8")[::2]).tolist() == [1, 2, 3]


def test_host_syncs(emulator):
    x = ragged(EDGE_LENGTHS, device="cuda:0")
    wide = ragged([3, 50], inner=(3,), device="cuda:0")
    for expected, call in [
        (0, lambda: (gr.sort(x), gr.argsort(x), gr.median(x), gr.searchsorted(x, x), gr.sort(wide))),
        (1, lambda: gr.top_k(x, 3)),
        (1, lambda: gr.top_k(wide, 3)),
        (1, lambda: gr.unique(x, return_counts=True)),
        (1, lambda: gr.group_by(x.values, x.values)),
    ]:
        emulator.reset()
        call()
        assert emulator.syncs.total() == expected


@given(x=ragged_tensors(ranks=(1, 2), inners=((), (3,))), q=st.floats(0, 1))
def test_quantiles(device, x, q):
    def reference(row, fractions):
        if len(row):
            return np.quantile(row.astype(float), fractions, axis=0)
        return np.full((*np.shape(fractions), *row.shape[1:]), NAN)

    for fractions in (q, [0, q, 1]):
        partitions, got = levels(gr.quantile(x.to(device), fractions))
        assert (len(partitions), got.dtype) == (x.ragged_rank - 1, np.float32)
        assert_same(got, [reference(row, fractions) for row in rows_of(x)], rtol=1e-6, atol=1e-6)


def test_medians_at_the_extremes(device):
    rows = [[], [1, NAN, 2], [1, INF], [INF, INF], [-INF, INF], [1, 2, INF], [1.7e308, 1.5e308], [5e-324] * 2]
    assert_same(
        gr.median(floats(rows, device, "float64")), [NAN, NAN, INF, INF, NAN, 2, 1.6e308, 5e-324], 1e-15
    )
    whole = gr.median(gr.constant([[2**63 - 1, 2**63 - 1], [1, 2]]).to(device))
    assert (whole.dtype, whole.tolist()) == (np.float64, [2.0**63, 1.5])


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_in_each_row(device, side):
    rng, lengths = np.random.default_rng(0), [0, 1, 2, 15, 16, 17, 255, 0, 3]
    special = np.array([NAN, INF, -INF, 0.0, -0.0, TINY, -TINY, *range(-9, 9)], "float32")
    table = gr.sort(gr.RaggedTensor.from_row_lengths(rng.choice(special, sum(lengths)), lengths))
    wanted = gr.RaggedTensor.from_row_lengths(np.tile(special, 8), [len(special)] * 8 + [0])
    expected = [np.searchsorted(a, v, side) for a, v in zip(rows_of(table), rows_of(wanted), strict=True)]
    assert_same(gr.searchsorted(table.to(device), wanted.to(device), side), expected)


def test_what_searchsorted_can_look_up(device):
    table = gr.constant([[10, 20, 30], [], [5]]).to(device)
    assert gr.searchsorted(table, 20).tolist() == [1, 0, 1]
    assert gr.searchsorted(table, 20.5).tolist() == [2, 0, 1]
    assert gr.searchsorted(table, [31, 1, 1]).tolist() == [3, 0, 0]
    assert gr.searchsorted(table, [[0, 15], [1, 2], [5, 6]]).tolist() == [[0, 1], [0, 0], [0, 1]]
    nested = gr.constant([[[15], [25, 35]], [[1]], []]).to(device)
    assert gr.searchsorted(table, nested).to_list() == [[[1], [2, 3]], [[0]], []]
    assert gr.searchsorted([10, 30], table).to_list() == [[0, 1, 1], [], [0]]
    assert gr.searchsorted(table[0], 25).tolist() == 2
    assert gr.searchsorted(nested, 30).to_list() == [[1, 1], [1], []]
    assert gr.searchsorted(nested, gr.constant([[15, 99], [0], []]).to(device)).to_list() == [[0, 2], [0], []]
    assert gr.searchsorted(gr.to_device([[1, 2], [3, 4]], device), [2, 9]).tolist() == [1, 2]
    columns = gr.constant([[[1, 10], [2, 20]], [[5, 5]]], ragged_rank=1).to(device)
    assert gr.searchsorted(columns, [[2, 30], [9, 0]]).tolist() == [[1, 2], [1, 0]]


def test_searchsorted_compares_large_integers_exactly():
    assert gr.searchsorted(np.array([2**62, 2**62 + 1, 2**63], np.uint64), [-1, 2**62 + 1]).tolist() == [0, 1]


@given(x=ragged_tensors(inners=((), (3,)), uniform=True))
def test_unique(device, x):
    x = x.with_flat_values(x.flat_values % 2)
    seen = [Counter(map(repr, row.tolist())) for row in rows_of(x)]
    values, counts = gr.unique(x.to(device), return_counts=True)
    assert [list(map(repr, row.tolist())) for row in rows_of(values)] == [list(row) for row in seen]
    assert_same(rows_of(counts), [list(row.values()) for row in seen])
    assert_same(gr.unique(x.to(device)), values)


def test_unique_floats_and_dense_arrays(device):
    values, counts = gr.unique(floats([[NAN, -0.0, TINY, 0.0, -NAN, 0.0], [NAN]], device), return_counts=True)
    assert_same((values, counts), [[[NAN, 0.0, TINY], [NAN]], [[2, 3, 1], [1]]])
    assert np.signbit(host(values).values[1])
    assert gr.unique(gr.to_device([4, 1, 4], device)).tolist() == [4, 1]
    assert gr.unique(gr.to_device([[4, 4], [2, 1]], device)).to_list() == [[4], [2, 1]]


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.bfloat16])
def test_narrow_dtypes(dtype):
    x = gr.RaggedTensor.from_row_lengths(np.array([1, 0, 1, 1], dtype), [3, 1])
    assert gr.unique(x).to_list() == [[1, 0], [1]]
    assert gr.median(x).tolist() == [1, 1]
    assert gr.searchsorted(gr.sort(x), x).to_list() == [[1, 0, 1], [0]]


def reference_groups(keys, times=None):
    order = sorted(range(len(keys)), key=lambda i: (keys[i], times[i] if times else 0))
    return [(key, list(places)) for key, places in itertools.groupby(order, keys.__getitem__)]


@given(table=st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 2)), max_size=40), timed=st.booleans())
def test_group_by(device, table, timed):
    keys, times = [key for key, _ in table], [time for _, time in table] if timed else None
    found = gr.group_by(gr.to_device(np.array(keys, int), device), np.arange(len(keys)).tolist(), times)
    assert list(zip(found.keys.tolist(), found.values.to_list(), strict=True)) == reference_groups(
        keys, times
    )


def test_group_by_takes_a_nest_of_any_tensors(device):
    rows, points = gr.constant([[1], [], [2, 3]]).to(device), gr.to_device([[0, 1], [2, 3], [4, 5]], device)
    keys, groups = gr.group_by([NAN, 1.0, NAN], {"a": (rows, points), "b": ["x", "y", "z"]})
    assert_same(keys, [1.0, NAN])
    assert as_lists(groups["a"]) == [[[[]], [[1], [2, 3]]], [[[2, 3]], [[0, 1], [4, 5]]]]
    assert groups["b"].to_list() == [["y"], ["x", "z"]]
    assert groups["b"].partition is groups["a"][0].partition


def test_group_by_keeps_records_as_records(device):
    records = gr.StructuredTensor.from_pyval([{"a": 1, "b": [1]}, {"a": 2, "b": []}, {"a": 3, "b": [2, 3]}])
    _, groups = gr.group_by([1, 0, 1], records.to(device))
    assert (groups["a"].to_list(), groups["b"].to_list()) == ([[2], [1, 3]], [[[]], [[1], [2, 3]]])
    with pytest.raises(TypeError, match="numbers or text"):
        gr.unique(groups)


@given(keys=st.lists(st.lists(st.integers(0, 1), max_size=5), min_size=1, max_size=12))
def test_rows_as_keys(device, keys):
    found = gr.group_by(gr.constant(keys, dtype="int64", ragged_rank=1).to(device), list(range(len(keys))))
    assert list(zip(found.keys.to_list(), found.values.to_list(), strict=True)) == reference_groups(keys)


@given(rows=st.lists(st.lists(words, min_size=1, max_size=6), min_size=1, max_size=3))
def test_text(device, rows):
    x = gr.constant(rows).to(device)
    assert gr.sort(x).to_list() == [sorted(row) for row in rows]
    assert gr.argsort(x).to_list() == [sorted(range(len(row)), key=row.__getitem__) for row in rows]
    assert gr.top_k(x, 2).values.to_list() == [sorted(row, reverse=True)[:2] for row in rows]
    assert gr.unique(x).to_list() == [list(dict.fromkeys(row)) for row in rows]
    keys = x.values.to_list()
    found = gr.group_by(x.values, list(range(len(keys))))
    assert list(zip(found.keys.to_list(), found.values.to_list(), strict=True)) == reference_groups(keys)


def test_polars_agrees():
    pl = pytest.importorskip("polars")
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"user": rng.integers(0, 50, 20_000), "time": rng.integers(0, 99, 20_000)}
    ).with_row_index()
    want = frame.sort("user", "time", maintain_order=True).group_by("user", maintain_order=True).all()
    users, (index, times) = gr.group_by(
        frame["user"].to_numpy(), (np.arange(len(frame)), frame["time"].to_numpy()), frame["time"].to_numpy()
    )
    assert (users.tolist(), index.to_list()) == (want["user"].to_list(), want["index"].to_list())
    assert gr.median(times).tolist() == want["time"].list.median().to_list()


X = gr.constant([[1, 2], [3]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gr.sort(X, axis=0), ValueError, "axis 0"),
        (lambda: gr.sort(X, axis=2), IndexError, "axis 2 is out of range"),
        (lambda: gr.sort(3), IndexError, "rank 0"),
        (lambda: gr.sort(np.ones(2, complex)), TypeError, "complex128"),
        (lambda: gr.top_k(X, -1), ValueError, "k must be at least 0"),
        (lambda: gr.top_k(X, 1.5), TypeError, "k must be an integer"),
        (lambda: gr.median(["a"]), TypeError, "numbers"),
        (lambda: gr.quantile(X, 1.5), ValueError, "between 0 and 1, not 1.5"),
        (lambda: gr.quantile(X, [0.5, NAN]), ValueError, "between 0 and 1, not nan"),
        (lambda: gr.searchsorted(X, 1, side="up"), ValueError, "side"),
        (lambda: gr.searchsorted(X, [1, 2, 3]), ValueError, "has 2 rows, but values has 3"),
        (lambda: gr.searchsorted(gr.constant([[[1]], [[2]]]), X), ValueError, "row 0"),
        (lambda: gr.searchsorted(gr.constant([[[1]], [[2]]]), [1, 2]), ValueError, "first 2 axes"),
        (lambda: gr.searchsorted(1, 1), ValueError, "at least one axis"),
        (lambda: gr.unique(1), ValueError, "at least one axis"),
        (lambda: gr.group_by([1, 2], {"a": [1]}), ValueError, "values must have an item for each of 2 keys"),
        (lambda: gr.group_by([1, 2], [1, 2], [1]), ValueError, "order_by must have an item"),
        (lambda: gr.group_by([1j], [1]), TypeError, "complex128"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "name", ["sort", "argsort", "top_k", "unique", "median", "quantile", "searchsorted", "group_by"]
)
def test_row_functions_are_told_to_apply_them_outside(name):
    args = (1,) * (name in ("quantile", "searchsorted", "group_by"))
    with pytest.raises(gr.TraceError, match=rf"gr\.{name}: apply it outside"):
        gr.map_rows(lambda row: getattr(gr, name)(row, *args), X)
