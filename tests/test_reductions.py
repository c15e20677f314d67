import itertools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from tests.support import assert_same, host, ragged, ragged_tensors, random_values, to_tensorflow

LOWEST, HIGHEST = float(np.finfo("float32").min), float(np.finfo("float32").max)
REFERENCES = {
    "sum": sum,
    "prod": lambda values: float(np.prod(np.float32(values))),
    "max": lambda values: max(values, default=LOWEST),
    "min": lambda values: min(values, default=HIGHEST),
    "mean": lambda values: np.mean(values).item() if values else math.nan,
    "variance": lambda values: np.var(values).item() if values else math.nan,
    "any": any,
    "all": all,
    "logsumexp": lambda values: math.log(sum(map(math.exp, values))) if values else -math.inf,
}


def reference(combine, members, shape, axes, axis=0):
    """`members` are the nested lists that meet at this axis."""
    if axis == len(shape):
        return combine(members)
    if axis in axes:
        return reference(combine, list(itertools.chain.from_iterable(members)), shape, axes, axis + 1)
    size = max(map(len, members), default=0) if shape[axis] is None else shape[axis]
    return [
        reference(combine, [m[i] for m in members if i < len(m)], shape, axes, axis + 1) for i in range(size)
    ]


@st.composite
def tensors_and_axes(draw, inners=((), (3,))):
    x = draw(ragged_tensors(ranks=(1, 2, 3), uniform=True, inners=inners))
    return x, tuple(sorted(draw(st.sets(st.integers(0, x.ndim - 1)))))


@pytest.mark.parametrize("name", ["sum", "max", "variance"])
@given(case=tensors_and_axes())
def test_any_axes(device, name, case):
    x, axes = case
    got = getattr(gr, f"reduce_{name}")(x.to(device), axes)
    assert_same(got, reference(REFERENCES[name], [x.to_list()], x.shape, axes), 1e-5, 1e-5)


@pytest.mark.parametrize("name", REFERENCES)
@pytest.mark.parametrize("axis", [0, 1, None])
def test_each_reduction(device, name, axis):
    x = ragged([2, 0, 5, 1, 3])
    got = getattr(gr, f"reduce_{name}")(x.to(device), axis)
    assert_same(
        got, reference(REFERENCES[name], [x.to_list()], x.shape, (0, 1) if axis is None else (axis,)), 1e-5
    )


@pytest.mark.parametrize("name", ["sum", "min", "mean"])
@given(x=ragged_tensors(rows=(1, 5)), data=st.data(), keepdims=st.booleans())
def test_agrees_with_tensorflow(name, x, data, keepdims):
    tf = pytest.importorskip("tensorflow")
    axis = data.draw(st.none() | st.lists(st.integers(0, x.ndim - 1), min_size=1, unique=True))
    keepdims &= axis is not None  # there TensorFlow keeps one axis too few
    want = getattr(tf, f"reduce_{name}")(to_tensorflow(x), axis, keepdims)
    if name == "min":  # an empty dense axis is the one place where TensorFlow gives infinity
        want = tf.minimum(want, HIGHEST)
    assert_same(getattr(gr, f"reduce_{name}")(x, axis, keepdims), want, 1e-5)


def test_dense_input(device):
    x = random_values((3, 4, 5))
    for axis in (None, 0, 1, (0, 2), ()):
        assert_same(gr.reduce_sum(gr.to_device(x, device), axis, keepdims=True), x.sum(axis, keepdims=True))


@pytest.mark.parametrize(
    ("name", "rows", "dtype", "want"),
    [
        ("reduce_variance", [[10000, 10001, 10002]], "float32", [2 / 3]),
        ("reduce_variance", [[0, 100000]], "int32", [2.5e9]),
        ("reduce_mean", [[200, 100]], "uint8", [150]),
        ("reduce_sum", [[2**31 - 1, 1]], "int32", [2**31]),
        ("reduce_sum", [[1] * 5000], "float16", [5000]),
        ("reduce_sum", [[math.inf] + [1] * 5000], "float32", [math.inf]),
        (
            "reduce_max",
            [[-math.inf], [1, math.nan, 3], [math.nan] + [1] * 99],
            "float32",
            [-math.inf, math.nan, math.nan],
        ),
        ("reduce_min", [[2.5, -4], [-1, -7]], "float32", [-4, -7]),
        ("reduce_max", [[], [-3]], "int8", [-128, -3]),
        ("argmax", [[], [2, 8], [], [1, math.nan, math.nan]], "float32", [-1, 1, -1, 1]),
        ("softmax", [[90, 89], [], [-math.inf, 0]], "float32", [[0.7310586, 0.2689414], [], [0, 1]]),
        ("log_softmax", [[0, -200]], "float32", [[0, -200]]),
        ("reduce_logsumexp", [[math.inf, 0], [-math.inf]], "float32", [math.inf, -math.inf]),
        ("cumsum", [[1e8], [1, 1, 1]], "float32", [[1e8], [1, 2, 3]]),
        ("cumsum", [[math.nan], [math.inf], [1, 1, 1]], "float32", [[math.nan], [math.inf], [1, 2, 3]]),
    ],
)
def test_inputs_that_others_get_wrong(device, name, rows, dtype, want):
    assert_same(getattr(gr, name)(gr.constant(rows, dtype).to(device), axis=1), want, rtol=3e-7)


def test_an_extreme_at_either_edge_of_a_row_is_found(device):
    lengths = [31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 5000]
    rows = [np.eye(1, n, edge, np.float32)[0] * 9 for n in lengths for edge in (0, n - 1)]
    assert_same(gr.reduce_max(gr.constant(rows).to(device), 1), [9] * len(rows))


@pytest.mark.parametrize("length", [100_000, 1_000_000])
def test_long_float_sums_are_as_accurate_as_pairwise(device, length):
    values = np.full(length * (10 if device == "cpu" and length > 100_000 else 1), 0.1, np.float32)
    x = gr.RaggedTensor.from_row_lengths(values, [len(values)]).to(device)
    exact = np.cumsum(values, dtype=np.float64)
    np.testing.assert_allclose(host(gr.reduce_sum(x, 1)), exact[-1:], rtol=2.5e-7)
    np.testing.assert_allclose(host(gr.cumsum(x, 1).values), exact, rtol=1e-6)


def test_one_giant_row_among_short_ones_costs_no_more_than_its_values():
    x = ragged([4] * 150_000 + [6_000_000])
    for op, copies in ((lambda: gr.cumsum(x, 1), 1), (lambda: gr.reduce_sum(x, 0), 2)):
        op()
        tracemalloc.start()
        op()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.1 * copies * x.values.nbytes


def test_bad_axes(device):
    x = ragged([2, 1], device=device)
    with pytest.raises(ValueError, match="twice"):
        gr.reduce_sum(x, (1, 1))
    with pytest.raises(ValueError, match="out of range"):
        gr.reduce_sum(x, 2)
    with pytest.raises(IndexError, match="-1"):
        gr.gather(x, gr.argmax(ragged([0, 2], device=device)))


@pytest.mark.parametrize("name", ["sum", "max", "mean"])
@given(x=ragged_tensors(inners=((),)), data=st.data())
def test_unsorted_segments(device, name, x, data):
    ids = data.draw(st.lists(st.integers(-1, 3), min_size=len(x), max_size=len(x)))
    groups = [[row for row, own in zip(x.to_list(), ids, strict=True) if own == i] for i in range(4)]
    want = [reference(REFERENCES[name], [group], x.shape, (0,)) for group in groups]
    assert_same(getattr(gr, f"unsorted_segment_{name}")(x.to(device), ids, 4), want, 1e-6)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "sqrt_n"])
def test_unsorted_segments_agree_with_tensorflow(name):
    tf = pytest.importorskip("tensorflow")
    x, ids = ragged([2, 0, 3], inner=(3,)), gr.constant([[3, 0], [], [0, 1, 3]])
    for data, own in ((x, ids), (x.values, ids.values), (x, np.array([1, 0, 1]))):
        want = getattr(tf.math, f"unsorted_segment_{name}")(to_tensorflow(data), to_tensorflow(own), 5)
        got = getattr(gr, f"unsorted_segment_{name}")(data, own, 5)
        if data is x and own is ids and name in ("mean", "sqrt_n"):
            want = np.nan_to_num(want)  # TensorFlow gives an empty segment 0 for dense data alone
        assert_same(got, want, 1e-6)


def test_bad_segment_ids(device):
    x = ragged([2, 1], device=device)
    with pytest.raises(IndexError, match="holds 2 at position 1, but num_segments is 2"):
        gr.unsorted_segment_sum(x, [0, 2], 2)
    with pytest.raises(ValueError, match="row 0 has 2 and 1"):
        gr.unsorted_segment_sum(x, gr.constant([[0], [0, 0]]).to(device), 2)


@given(x=ragged_tensors(dtypes=("uint8",), ranks=(1,), inners=((),)), limit=st.integers(1, 12))
def test_bincount(device, x, limit):
    rows, on_device = x.to_list(), x.to(device)
    size = min(max(x.values.tolist(), default=-1) + 1, limit)
    counts = [[row.count(value) for value in range(size)] for row in rows]
    assert_same(gr.bincount(on_device, maxlength=limit, axis=-1), counts)
    weighted = [[count * value / 2 for value, count in enumerate(row)] for row in counts]
    assert_same(gr.bincount(on_device, on_device / 2, maxlength=limit, axis=-1), weighted)
    present = [int(value in x.values) for value in range(max(x.values.max(initial=0) + 1, limit))]
    assert_same(gr.bincount(on_device, minlength=limit, binary_output=True), present)


def test_bincount_refuses_negative_values(device):
    with pytest.raises(ValueError, match="holds -2 at position 1"):
        gr.bincount(gr.constant([[1, -2]]).to(device))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_many_sums_by_id(dtype):
    ids, values = np.random.default_rng(0).integers(-1, 50, 600_000), random_values(600_000, dtype)
    sums = gr.unsorted_segment_sum(values, ids, 51)
    assert sums.dtype == values.sum().dtype
    assert_same(sums, np.bincount(ids + 1, values, 52)[1:])
    assert_same(gr.bincount(ids + 1), np.bincount(ids + 1))
    with pytest.raises(ValueError, match="does not fit in int8"):
        gr.bincount(ids + 1, dtype="int8")
