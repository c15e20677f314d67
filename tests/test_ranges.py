import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from tests.structure_tools import at_depth, check, check_with_tensorflow, raggeds, tensorflow
from tests.support import as_lists, assert_same

BOUNDS = st.lists(
    st.tuples(st.integers(-9, 9), st.integers(-9, 9), st.integers(-4, 4).filter(bool)), max_size=6
)


@given(bounds=BOUNDS, dtype=st.sampled_from([np.int64, np.float32]))
def test_ranges_are_pythons(device, bounds, dtype):
    columns = np.array(bounds, dtype).reshape(-1, 3).T
    got = gr.range(*(gr.to_device(column, device) for column in columns))
    check(got, [list(range(*row)) for row in bounds], device)
    assert got.dtype == dtype


@given(bounds=BOUNDS, scale=st.sampled_from([1, np.float32(0.25)]))
def test_ranges_agree_with_tensorflow(bounds, scale):
    columns = np.array(bounds, np.asarray(scale).dtype).reshape(-1, 3).T * scale
    check_with_tensorflow(gr.range, tensorflow().ragged.range, *columns)


def test_float_steps_neither_stall_nor_reach_the_limit(device):
    def steps(*numbers):
        return gr.range(*(gr.to_device(np.array([number], np.float32), device) for number in numbers))

    assert_same(steps(1e8, 1e8 + 32, 1), [(1e8 + np.arange(32)).astype(np.float32)])
    assert len(steps(0, 0.3, 0.1).values) == 3
    assert_same(steps(1, 2, np.inf), [[1]])
    for numbers in [(0, 1, 0), (0, np.nan, 1), (0, np.inf, 1), (0, 1, np.nan)]:
        with pytest.raises(ValueError, match="row 0 is no range"):
            steps(*numbers)


def test_integer_ranges_span_the_whole_dtype(device):
    def steps(*numbers):
        return gr.range(*(gr.to_device([number], device) for number in numbers))

    for numbers in [(-(2**63), 2**63 - 1, 2**62), (2**63 - 1, -(2**63), -(2**63))]:
        assert_same(steps(*numbers), [list(range(*numbers))])
    with pytest.raises(ValueError, match="no range that can be counted"):
        steps(-(2**63), 2**63 - 1, 1)
    with pytest.raises(MemoryError):
        steps(0, 2**50, 1)


def test_range_arguments():
    assert_same(gr.range(3), [[0, 1, 2]])
    assert gr.range(np.array([2], np.int32), row_splits_dtype=np.int32).row_splits.dtype == np.int32
    assert gr.range(np.array([2], np.int32)).dtype == np.int32
    assert_same(gr.dense_range(5, 1, -2), [5, 3])
    with pytest.raises(ValueError, match="vectors of one size"):
        gr.range([1, 2], [3])
    with pytest.raises(ValueError, match="must be numbers"):
        gr.dense_range([1, 2])


@given(x=raggeds(dtypes=["int32"]), depth=st.integers(0, 3))
def test_one_hot_marks_each_index(device, x, depth):
    want = at_depth(
        lambda index: [5 if index == place else -1 for place in range(depth)], x.ndim, as_lists(x)
    )
    check(gr.one_hot(x.to(device), depth, 5, -1, dtype=np.float32), want, device)


@given(x=raggeds(dtypes=["int32"]), data=st.data())
def test_one_hot_agrees_with_tensorflow(x, data):
    axis, tf = data.draw(st.integers(x.ragged_rank + 1, x.ndim)), tensorflow()
    check_with_tensorflow(lambda x: gr.one_hot(x, 4, axis=axis), lambda x: tf.one_hot(x, 4, axis=axis), x)


def test_one_hot_arguments(device):
    ids = gr.to_device(np.array([1, 0, 1], np.int32), device)
    assert_same(gr.one_hot(ids, 2, axis=0), [[0, 1, 0], [1, 0, 1]])
    assert gr.one_hot(1, 2, on_value=True).dtype == np.bool_
    with pytest.raises(ValueError, match="after the last ragged axis"):
        gr.one_hot([[0], [0, 1]], 2, axis=1)
    with pytest.raises(TypeError, match="must hold integers"):
        gr.one_hot([0.5], 2)
