import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from tests.structure_tools import (
    at_depth,
    check,
    check_with_tensorflow,
    raggeds,
    shaped_like,
    tensorflow,
    tensors,
)
from tests.support import as_lists, assert_same


def multiples_for(x):
    return st.lists(st.sampled_from([1, 1, 1, 2, 0, 5]), min_size=x.ndim, max_size=x.ndim)


@settings(max_examples=60)
@given(x=tensors(), data=st.data())
def test_tile_and_reverse_act_as_on_nested_lists(device, x, data):
    multiples, axes = data.draw(multiples_for(x)), data.draw(st.sets(st.integers(0, x.ndim - 1)))
    tiled = turned = as_lists(x)
    for axis, copies in enumerate(multiples):
        tiled = at_depth(lambda row, copies=copies: row * copies, axis, tiled)
        turned = at_depth(lambda row: row[::-1], axis, turned) if axis in axes else turned
    check(gr.tile(gr.to_device(x, device), multiples), tiled, device)
    check(gr.reverse(gr.to_device(x, device), list(axes)), turned, device)


@settings(max_examples=40)
@given(x=tensors(), data=st.data())
def test_new_axes_and_pieces_act_as_on_nested_lists(device, x, data):
    x, axis = gr.to_device(x, device), data.draw(st.integers(0, x.ndim))
    expanded = gr.expand_dims(x, axis)
    check(expanded, at_depth(lambda part: [part], axis, as_lists(x)), device)
    check(gr.squeeze(expanded, [axis]), as_lists(x), device)
    assert gr.squeeze(expanded, axis).shape == x.shape
    axis = data.draw(st.sampled_from([axis for axis, size in enumerate(x.shape) if size is not None]))
    cut = data.draw(st.integers(0, x.shape[axis]))
    for piece, key in zip(gr.split(x, [cut, -1], axis), [slice(cut), slice(cut, None)], strict=True):
        check(piece, at_depth(lambda row, key=key: row[key], axis, as_lists(x)), device)


@given(x=raggeds(uniform=False, rows=(1, 4)), data=st.data())
def test_rearranging_agrees_with_tensorflow(x, data):
    tf, axis = tensorflow(), data.draw(st.integers(-x.ndim, x.ndim - 1))
    calls = [
        ("tile", data.draw(multiples_for(x))),
        ("reverse", [axis]),
        ("expand_dims", axis),
        ("split", len(x)),
    ]
    for name, argument in calls:
        ours, theirs = getattr(gr, name), getattr(tf, name)
        check_with_tensorflow(*(lambda x, f=f, a=argument: f(x, a) for f in (ours, theirs)), x)
    check_with_tensorflow(lambda x: gr.squeeze(x, [1]), lambda x: tf.squeeze(x, [1]), x[:, None])


@st.composite
def numbered(draw):
    x, rng = draw(tensors()), np.random.default_rng(draw(st.integers(0, 99)))
    count = draw(st.sampled_from([1, 3, 11]))
    return (
        x,
        shaped_like(x, draw(st.integers(1, x.ndim)), lambda n: rng.integers(0, count, n, np.int32)),
        count,
    )


@given(case=numbered())
def test_partitions_act_as_on_nested_lists(device, case):
    x, ids, count = gr.to_device(case[0], device), gr.to_device(case[1], device), case[2]
    want = [[] for _ in range(count)]
    at_depth(lambda item, part: want[part].append(item), ids.ndim, as_lists(x), as_lists(ids))
    assert_same(gr.dynamic_partition(x, ids, count), want)
    check(gr.stack_dynamic_partitions(x, ids, count), want, device)


@given(case=numbered())
def test_partitions_agree_with_tensorflow(case):
    (*tensors, count), tf = case, tensorflow()
    for ours, theirs in [
        (gr.dynamic_partition, tf.dynamic_partition),
        (gr.stack_dynamic_partitions, tf.ragged.stack_dynamic_partitions),
    ]:
        check_with_tensorflow(*(lambda x, ids, f=f: f(x, ids, count) for f in (ours, theirs)), *tensors)


def test_splits_and_segment_ids(device):
    ids = gr.row_splits_to_segment_ids(gr.to_device(np.array([0, 0, 2, 3, 3], np.int32), device))
    assert (ids.tolist(), ids.dtype) == ([1, 1, 2], np.int32)
    splits = gr.segment_ids_to_row_splits(ids, 4, np.int64)
    assert (splits.tolist(), splits.dtype) == ([0, 0, 2, 3, 3], np.int64)
    assert gr.segment_ids_to_row_splits([]).tolist() == [0]


def test_a_ragged_axis_squeezes_only_where_every_row_has_one_item(device):
    assert_same(gr.squeeze(gr.constant([[1], [2]]).to(device), 1), [1, 2])
    with pytest.raises(ValueError, match="row 1 has 2 values"):
        gr.squeeze(gr.constant([[1], [2, 3], []]).to(device), 1)
    assert gr.squeeze(np.ones((1, 2, 1))).shape == (2,)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gr.squeeze(x), ValueError, "needs an axis"),
        (lambda x: gr.squeeze(x, 0), ValueError, "of size 3"),
        (lambda x: gr.split(x, 2), ValueError, "2 equal pieces"),
        (lambda x: gr.split(x, [4, -1]), ValueError, "sizes"),
        (lambda x: gr.split(x, 1, 1), ValueError, "ragged"),
        (lambda x: gr.split(x, 3, num=2), ValueError, "num is 2"),
        (lambda x: gr.tile(x, [2]), ValueError, "one for each axis"),
        (lambda x: gr.tile(x, [1, -1]), ValueError, "multiples"),
        (lambda x: gr.tile(x, [1, 10**13]), MemoryError, "GiB"),
        (lambda x: gr.tile(x, [10**13, 1]), MemoryError, "GiB"),
        (lambda x: gr.reverse(x, [1, -1]), ValueError, "twice"),
        (lambda x: gr.dynamic_partition(x, [0, 2, 0], 2), IndexError, "holds 2 at position 1"),
        (lambda x: gr.stack_dynamic_partitions(x, [0, 0, -1], 2), IndexError, "holds -1 at position 2"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(gr.constant([[1, 2], [], [3]], np.float32))
