"""gr.constant, against live TensorFlow and on the inputs that converters get wrong."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.dtypes import python_numbers_as
from tests.support import as_lists


def nested(depth):
    return st.integers(0, 9) if depth == 0 else st.lists(nested(depth - 1), max_size=2)


ANY_NESTING = st.recursive(st.integers(0, 9), lambda inner: st.lists(inner, max_size=2), max_leaves=5)


@settings(max_examples=300)
@given(
    st.one_of(nested(1), nested(2), nested(3), nested(4), ANY_NESTING),
    st.none() | st.integers(0, 3),
    st.none() | st.lists(st.integers(0, 2), max_size=2).map(tuple),
)
def test_agrees_with_tensorflow(pylist, ragged_rank, inner_shape):
    tf = pytest.importorskip("tensorflow")
    options = {"ragged_rank": ragged_rank, "inner_shape": inner_shape}
    try:
        want = tf.ragged.constant(pylist, tf.int64, **options)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError):
        want = None
    try:
        got = gr.constant(pylist, np.int64, **options)
    except ValueError:
        got = None
    assert got is None or as_lists(got) == pylist
    if want is not None and as_lists(want) != pylist:
        return  # TensorFlow has reshaped or repeated the values
    if inner_shape is not None and not isinstance(want, tf.RaggedTensor):
        # For a dense result it takes inner_shape for the whole shape, and so fails on much that is right.
        assert got is None or got.shape[got.ndim - len(inner_shape) :] == inner_shape
        return
    assert (got is None) == (want is None)
    assert got is None or list(got.shape) == want.shape.as_list()


@pytest.mark.parametrize("copies", [1, 100], ids=["few rows", "many rows"])
@pytest.mark.parametrize(
    ("rows", "dtype"),
    [
        ([[1, 2], [], (3,), range(2)], "int64"),
        ([[1, 2], [2.5]], "float64"),
        ([[], [0.5, 1], [True], [np.float32(2)]], "float64"),
        ([[0.5], [2**60]], "float64"),
        ([[0.5], [2**70]], "float64"),
        ([[1], [np.float32(0.5)]], "float64"),
        ([[0.5], [1j]], "complex128"),
        ([[True], [False]], "bool"),
        ([[True], [2]], "int64"),
        ([[2**63 - 1], [-(2**63)]], "int64"),
        ([[np.int8(1)], []], "int8"),
        ([[], []], "float64"),
        ([np.array([1], "f4"), np.array([]), np.array([2, 3], "f4")], "float32"),
        ([np.array([1], "i1"), np.array([0.5], "f4"), []], "float32"),
        ([np.array([1]), [2, 3]], "int64"),
    ],
    ids=str,
)
def test_dtypes_follow_numpy(rows, dtype, copies):
    x = gr.constant(rows * copies)
    assert (x.dtype, x.to_list()) == (dtype, [list(row) for row in rows] * copies)
    assert x.flat_values.flags.writeable


@pytest.mark.parametrize("copies", [1, 100], ids=["few rows", "many rows"])
@pytest.mark.parametrize(
    ("rows", "dtype", "error", "message"),
    [
        ([[2**40]], "int32", OverflowError, "1099511627776"),
        ([[-1]], "uint64", OverflowError, "-1"),
        ([[1], [2**63]], None, OverflowError, "int64"),
        ([[1], [10**400]], None, OverflowError, "int64"),
        ([[0.5], [10**400]], None, OverflowError, "float64"),
        ([[1], [1.5]], "int64", ValueError, "1.5"),
        ([[1], [None]], None, TypeError, "None"),
        ([[0.5], [None]], None, TypeError, "None"),
        ([[0.5], ["1"]], None, TypeError, "text"),
        ([["a"], [1]], None, TypeError, "only strings"),
        ([["1"]], "int64", TypeError, "to_number"),
        ([[1]], str, TypeError, "only strings"),
        ([[0.5], None], None, ValueError, "item 1 on axis 0 is None"),
        ([[0.5], b"ab"], None, ValueError, "one depth"),
        ([[0.5], {1.5}], None, ValueError, "one depth"),
        ([[0.5], [[1.5]]], None, ValueError, "one depth"),
        ([[1], [np.array([1])]], None, ValueError, "one depth"),
        ([np.ma.array([1.0, 2.0], mask=[0, 1]), [1.0]], None, TypeError, "mask"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_nothing_is_changed_silently(rows, dtype, error, message, copies):
    with pytest.raises(error, match=message):
        gr.constant(rows * copies, dtype)


def test_large_integers_keep_every_digit():
    assert gr.constant([[2**64 - 1], [1]], "uint64").to_list() == [[2**64 - 1], [1]]
    assert gr.constant([[2**53 + 1], [1.0]], "int64").to_list() == [[2**53 + 1], [1]]
    assert gr.constant([np.array([2**53 + 1]), np.array([1], "u8")], "int64").to_list() == [[2**53 + 1], [1]]
    assert gr.constant([[2**70]], "float32").to_list() == [[2.0**70]]


def test_default_dtypes_can_be_tensorflows():
    with python_numbers_as("int32", "float32"):
        dtypes = [gr.constant([[value]] * 100).dtype for value in (1, 2**40, 0.5)]
    assert dtypes == ["int32", "int64", "float32"]


@pytest.mark.parametrize("others", [[], [[]], [1], [0.5]])
@pytest.mark.parametrize("times", [1, 2, 1000])
def test_a_list_that_holds_itself_is_refused(others, times):
    loop = list(others)
    loop += [loop] * times
    for build in (gr.constant, gr.asragged):
        with pytest.raises(ValueError, match=r"holds itself|one depth"):
            build([loop])


def test_empty_rows_take_the_inner_shape():
    assert gr.constant([[], []], inner_shape=[3]).shape == (2, None, 3)
    assert gr.constant([np.empty((0, 3))], inner_shape=[3]).shape == (1, None, 3)


def test_shared_lists_and_the_depth_limit():
    shared = [[]]
    assert gr.constant([shared, [shared]]).to_list() == [[[]], [[[]]]]
    deep = [1]
    for _ in range(31):
        deep = [deep]
    assert gr.constant(deep).ndim == 32
    with pytest.raises(ValueError, match="32"):
        gr.constant([deep])


def test_arrays_as_rows_stay_on_their_device_and_are_copied(device):
    rows = [gr.to_device(np.arange(size * 2).reshape(size, 2), device) for size in (2, 0, 1)]
    x = gr.constant(rows, ragged_rank=1, row_splits_dtype="int32")
    assert (x.shape, x.device, x.row_splits.dtype) == ((3, None, 2), device, "int32")
    assert x.to_list() == gr.constant(rows).to_list() == as_lists(rows)
    alone = gr.constant(rows[:1])
    rows[0][...] = 9
    assert alone.to_list() == [[[0, 1], [2, 3]]]
    uneven = gr.constant([rows[2], rows[2][:, :1]])
    assert (uneven.to_list(), uneven.device) == ([[[0, 1]], [[0]]], device)
