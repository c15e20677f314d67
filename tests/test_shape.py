"""DynamicRaggedShape, and the tensors made from one."""

import pickle

import numpy as np
import pytest
from hypothesis import given

import gpuragged as gr
from tests.support import assert_same, ragged_tensors, to_tensorflow

Shape = gr.DynamicRaggedShape
TENSORS = ragged_tensors(inners=((), (3,), (1, 2)), uniform=True)


def parts(shape):
    return [[rows.row_splits() for rows in shape.row_partitions], shape.inner_shape]


@given(TENSORS)
def test_methods_agree_with_tensorflow(device, x):
    tf = pytest.importorskip("tensorflow")
    ours, theirs = gr.shape(x.to(device)), tf.shape(to_tensorflow(x), tf.int64)
    assert_same(parts(ours), parts(theirs))
    assert (ours.rank, ours.inner_rank) == (theirs.rank, theirs.inner_rank)
    assert ours.static_lengths(ragged_lengths=False)[1:] == theirs.static_lengths(ragged_lengths=False)[1:]
    for axis in range(ours.rank):
        assert ours.is_uniform(axis) == theirs.is_uniform(axis)
        assert not ours.is_uniform(axis) or ours[axis] == ours[axis - ours.rank] == int(theirs[axis])
        assert_same(parts(ours[: axis + 1]), parts(theirs[: axis + 1]))
    assert (gr.size(x), gr.rank(x)) == (int(tf.size(to_tensorflow(x))), int(tf.rank(to_tensorflow(x))))


@given(TENSORS)
def test_a_shape_rebuilds_its_tensor(device, x):
    x = x.to(device)
    shape = gr.shape(x)
    assert Shape.from_lengths(shape.static_lengths(), shape.num_row_partitions, device=device) == shape
    assert pickle.loads(pickle.dumps(shape)) == shape
    assert_same(gr.reshape(gr.reshape(x, [-1]), shape), x)
    for made, value in ((gr.zeros(shape), 0), (gr.ones_like(x), 1), (gr.fill(shape, 7), 7)):
        assert (gr.shape(made), made.device) == (shape, device)
        assert_same(made.flat_values, np.full(x.flat_values.shape, value))


def test_equal_shapes_have_equal_rows_however_they_are_encoded():
    assert Shape.from_lengths([2, (3, 3)]) == Shape.from_lengths([2, 3]) == Shape.from_lengths([2, 3], 1)
    assert Shape.from_lengths([2, (3, 1)]) != Shape.from_lengths([2, (1, 3)])


def test_later_axes_slice_where_they_are_uniform():
    shape = Shape.from_lengths([2, (3, 1), 4, 5])
    assert list(shape[2:]) == [4, 5]
    with pytest.raises(ValueError, match="axis 1 .* is ragged"):  # noqa: RUF043
        shape[1:]
    with pytest.raises(IndexError):
        shape[4]


def test_a_device_can_be_asked_for(device):
    assert gr.ones(Shape.from_lengths([1, (2,)]), device=device).device == device
    assert_same(gr.fill([2], gr.to_device(1.5, device)) + gr.zeros([2], device=device), [1.5, 1.5])


def test_large_fills_and_text():
    assert gr.fill([3, 1 << 19], np.float32(2)).sum(dtype=float) == 3 << 20
    assert gr.fill(Shape.from_lengths([2, (2, 1)]), "a").to_list() == [["a", "a"], ["a"]]


def test_reshape_shares_the_values():
    x = gr.constant([[1, 2, 3], [4]])
    assert np.shares_memory(gr.reshape(x, [2, -1]), x.flat_values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Shape.from_lengths([2, (1, 2, 3)]), "axis 1 has 2 rows"),
        (lambda: Shape.from_lengths([2, (1, -2)]), "row 1 has -2"),
        (lambda: Shape.from_lengths([(1, 2)]), "start with the number of rows"),
        (lambda: Shape.from_lengths([2, (1, 2)], 0), "num_row_partitions must be from 1 to 1"),
        (lambda: Shape([gr.RowPartition.from_row_lengths([2])], [3]), "last partition's 2 values"),
        (lambda: Shape.from_row_partitions([gr.RowPartition.from_row_lengths([2])] * 2), "next has 1 rows"),
        (lambda: Shape([], [2**31], np.int32), "does not fit in int32"),
        (lambda: gr.zeros(gr.constant([[1], []]).shape), r"pass gr\.shape\(x\)"),
        (lambda: gr.zeros([-1]), "at least 0"),
        (lambda: gr.zeros([2**30, 2**30]), "1073741824"),
        (lambda: gr.fill([2], [1, 2]), "must be a scalar"),
        (lambda: gr.reshape([1, 2, 3], Shape.from_lengths([1, (2,)])), "3 values, but shape has room for 2"),
        (lambda: gr.reshape([1, 2, 3], [2, -1]), "no one size in place of -1"),
    ],
)
def test_bad_shapes_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
