"""Broadcasting agrees with a plain reference on nested lists, and with TensorFlow."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.ops.elementwise import map_items
from tests.support import as_lists, assert_same, ragged, to_tensorflow

Shape = gr.DynamicRaggedShape


def numbered(lengths, start=0, depth=None):
    shape = Shape.from_lengths(lengths, depth)
    return gr.reshape(np.arange(start, start + np.prod(shape.inner_shape), dtype=np.float32), shape)


@st.composite
def partners(draw):
    """Two tensors that broadcast. A row's length never depends on an axis that its tensor stretches."""
    rank = draw(st.integers(1, 4))
    kinds = [draw(st.sampled_from(["both", "both", "left", "right"])) for _ in range(rank)]
    sizes = [draw(st.sampled_from([None, None, 0, 1, 2, 3][2 * (axis == 0) :])) for axis in range(rank)]
    seed = draw(st.integers(0, 99))

    def length(axis, path):
        known = [i for before, i in enumerate(path) if kinds[before] in ("both", kinds[axis])]
        return int(np.random.default_rng([seed, axis, *known]).integers(0, 4))

    def build(side):
        lengths, paths = [], [()]
        for axis, size in enumerate(sizes):
            size = size if kinds[axis] in ("both", side) else 1
            own = [length(axis, path) if size is None else size for path in paths]
            lengths.append(tuple(own) if size is None else size)
            paths = [(*path, i) for path, n in zip(paths, own, strict=True) for i in range(n)]
        return lengths

    tensors = []
    for side in ("left", "right"):
        lengths = build(side)
        while lengths[0] == 1 and len(lengths) > 1 and isinstance(lengths[1], int) and draw(st.booleans()):
            lengths = lengths[1:]
        fewest = Shape.from_lengths(lengths).num_row_partitions
        depth = draw(st.sampled_from([fewest, fewest, len(lengths) - 1]))
        tensors.append(numbered(lengths, 1000 * len(tensors), depth))
    return tensors


def subtracted(x, y, x_sizes, y_sizes):
    if not x_sizes and not y_sizes:
        return x - y
    if len(x_sizes) < len(y_sizes):
        return subtracted([x], y, (1, *x_sizes), y_sizes)
    if len(y_sizes) < len(x_sizes):
        return subtracted(x, [y], x_sizes, (1, *y_sizes))
    x, y = (x * len(y), y) if x_sizes[0] == 1 else (x, y * len(x)) if y_sizes[0] == 1 else (x, y)
    return [subtracted(a, b, x_sizes[1:], y_sizes[1:]) for a, b in zip(x, y, strict=True)]


@settings(max_examples=60)
@given(partners())
def test_shapes_agree_with_tensorflow(pair):
    tf = pytest.importorskip("tensorflow")
    theirs = [tf.experimental.DynamicRaggedShape.from_tensor(to_tensorflow(x), tf.int64) for x in pair]
    want = tf.broadcast_dynamic_shape(*theirs)
    got = gr.broadcast_dynamic_shape(*map(Shape.from_tensor, pair))
    assert got.num_row_partitions == want.num_row_partitions
    assert_same(got.inner_shape, want.inner_shape)
    assert_same(*([rows.row_splits() for rows in shape.row_partitions] for shape in (got, want)))


@settings(max_examples=100)
@given(partners())
def test_any_tensor_stretches_to_the_common_shape(device, pair):
    x, y = (gr.to_device(side, device) for side in pair)
    common = gr.broadcast_dynamic_shape(Shape.from_tensor(x), Shape.from_tensor(y))
    got = map_items(np.subtract, (gr.broadcast_to(x, common), gr.broadcast_to(y, common)))
    assert Shape.from_tensor(got) == common
    assert_same(got, subtracted(*as_lists(pair), x.shape, y.shape))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([3, (2, 0, 1)], [3, (2, 0, 1)]),
        ([3, (2, 0, 1)], [3, 1]),
        ([3, (2, 0, 1)], []),
        ([3, (2, 0, 1), 1], [4]),
        ([3, (2, 0, 1), 2], [2]),
        ([3, (2, 0, 1), 2, 3], [3, 1, 2, 1]),
        ([2, (2, 2)], [2]),
        ([2, (2, 1), (1, 0, 3)], [2, 1, 1]),
        ([2, (2, 1)], [3, 1, 1]),
        ([1, (1,)], [3, 1]),
        ([4, 1], [5]),
        ([2, 1, 3], [4, 3]),
    ],
)
def test_operands_broadcast_inside_one_kernel(device, left, right):
    x, y = numbered(left), numbered(right, 1000)
    got = map_items(np.subtract, (gr.to_device(x, device), gr.to_device(y, device)))
    assert_same(got, subtracted(as_lists(x), as_lists(y), x.shape, y.shape))


def test_a_ragged_axis_stays_ragged():
    x, y = numbered([2, (2, 2)]), numbered([2, 2])
    assert (x - y).shape == (y - x).shape == (2, None)


def test_strided_and_big_endian_operands():
    x, column = numbered([2, (2, 1)]), np.arange(4, dtype=">f4").reshape(2, 2)[:, 1:]
    assert (x - column).to_list() == [[-1, 0], [-1]]


def test_a_dense_array_on_either_side_promotes(device):
    x, halves = gr.constant([[1, 2], [3]], np.int32).to(device), gr.to_device([[0.5], [1.5]], device)
    assert (x * halves).to_list() == (halves * x).to_list() == [[0.5, 1], [4.5]]


def test_the_same_rows_built_apart_with_other_split_dtypes(device):
    x = gr.constant([[1, 2], [3]], np.float32, row_splits_dtype=np.int32).to(device)
    difference = x - gr.constant([[10, 20], [30]], np.float32).to(device)
    assert difference.to_list() == [[-9, -18], [-27]]
    assert (difference.row_splits.dtype, (x - x).row_splits.dtype) == (np.int64, np.int32)


@pytest.mark.parametrize(
    ("left", "right", "reason"),
    [
        ([3, (2, 0, 1)], [3, (2, 1, 0)], "on axis 1, row 1 has 0 and 1 values"),
        ([2, (2, 1)], [2, (2, 2)], "on axis 1, row 1 has 1 and 2 values"),
        ([2, (2, 1)], [2], "on axis 1, row 1 has 1 and 2 values"),
        ([2, (2, 1)], [3, 1], "axis 0 has sizes 2 and 3, so row 2 is in only one"),
        ([2, (1, 1), (1, 2)], [2, (1, 1), (1, 3)], "on axis 2, row 1 has 2 and 3 values"),
        ([2, (2, 1), 2], [3], "axis 2 has sizes 2 and 3"),
        ([2, 2], [3], "axis 1 has sizes 2 and 3"),
    ],
)
def test_shapes_that_do_not_broadcast(device, left, right, reason):
    x, y = (gr.to_device(numbered(lengths), device) for lengths in (left, right))
    with pytest.raises(ValueError, match=f"shapes .* and .* do not broadcast: {reason}"):
        map_items(np.equal, (x, y))


def test_broadcast_to_never_grows_the_target():
    with pytest.raises(ValueError, match=r"shape \(2, None\) does not broadcast to \(1, 1\)"):
        gr.broadcast_to(gr.constant([[1], [2, 3]]), [1, 1])


def test_what_cannot_compute_still_stretches(device):
    shape = Shape.from_lengths([2, (2, 1)], device=device)
    assert gr.broadcast_to([[1j], [2j]], shape).to_list() == [[1j, 1j], [2j]]


@pytest.mark.parametrize(("inner", "other"), [((), (1001, 1)), ((), (2, 1, 1)), ((2, 3), (1001, 1, 2, 1))])
def test_peak_memory_is_the_output_and_the_rows(inner, other):
    x, y = ragged([1] * 1000 + [400_000], inner=inner), np.ones(other, np.float32)
    size = (x - y).flat_values.nbytes
    tracemalloc.start()
    x - y
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size <= peak < size + 200_000


def test_known_rows_need_no_sync(emulator):
    x, column = ragged([2, 0, 1], device="cuda:0"), gr.ones([3, 1], np.float32, device="cuda:0")
    before = len(emulator.syncs)
    x - x - column
    assert len(emulator.syncs) == before


def test_operands_on_two_devices(gpu):
    with pytest.raises(ValueError, match="two devices"):
        ragged([2, 1], device=gpu) - np.ones((2, 1))
