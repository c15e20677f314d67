import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import gpuragged as gr
from tests.structure_tools import check, check_with_tensorflow, raggeds
from tests.support import assert_same

BOUND = st.integers(-5, 5)
SLICES = st.one_of(  # each form of slice is a kernel of its own
    st.builds(slice, BOUND, BOUND, st.sampled_from([None, 2, -3])),
    st.builds(slice, BOUND, st.none()),
    st.builds(slice, BOUND),
    st.just(slice(None, None, -1)),
)


@st.composite
def keys_for(draw, x, integers=lambda axis: True):
    keys = [
        draw(SLICES | st.just(slice(None)) | (st.integers(-2, 1) if integers(axis) else SLICES))
        for axis in range(x.ndim)
    ]
    start, stop = sorted(draw(st.integers(0, x.ndim)) for _ in range(2))
    spelled = [*keys[:start], *[slice(None)] * (stop - start), *keys[stop:]]
    keys[start:stop] = [...]
    if draw(st.booleans()):
        keys, spelled = ([None, *keys], [None, *spelled]) if start % 2 else ([*keys, None], [*spelled, None])
    return tuple(keys), spelled


def indexed(nested, keys):
    if not keys:
        return nested
    key, *rest = keys
    if key is None:
        return [indexed(nested, rest)]
    return (
        [indexed(part, rest) for part in nested[key]]
        if isinstance(key, slice)
        else indexed(nested[key], rest)
    )


@settings(max_examples=120)
@given(x=raggeds(), data=st.data())
def test_keys_act_as_on_nested_lists(device, x, data):
    key, spelled = data.draw(keys_for(x))
    pairs = zip([own for own in spelled if own is not None], x.shape, strict=True)
    try:
        want = indexed(x.to_list(), spelled)
        for own, size in pairs:  # a fixed size is checked even where no row is left
            if isinstance(own, int) and size is not None:
                range(size)[own]
    except IndexError:
        with pytest.raises(IndexError, match="out of range"):
            x.to(device)[key]
    else:
        check(x.to(device)[key], want, device)


@settings(max_examples=60)
@given(x=raggeds(rows=(2, 5), uniform=False), data=st.data())
def test_keys_agree_with_tensorflow(x, data):
    key, _ = data.draw(keys_for(x, lambda axis: axis == 0 or (x.shape[axis] or 0) > 1))
    assume(key[0] is not None or not isinstance(key[1], int))  # TensorFlow fails on x[None, 0]
    check_with_tensorflow(lambda x: x[key], lambda x: x[key], x)


def test_an_integer_on_a_ragged_axis_names_the_first_short_row(device):
    x = gr.constant([[1.0, 2.0], [3.0], [], [4.0]], np.float32).to(device)
    with pytest.raises(IndexError, match="index 1 is out of range for row 1, of length 1"):
        x[:, 1]
    with pytest.raises(IndexError, match="index -1 is out of range for row 2, of length 0"):
        x[:, -1]
    with pytest.raises(IndexError, match="index 1 is out of range for row 1, of length 1"):
        x[..., None][:, :, :][:, 1]
    with pytest.raises(IndexError, match="row 2 of axis 2, of length 0"):
        x[None][:, :, 0]
    with pytest.raises(IndexError, match="out of range"):
        x[:, 2**70]


def test_masks_and_index_tensors(device):
    x = gr.constant([[1, 2, 3], [], [4, 5]], np.float32).to(device)

    def on_device(value):
        return gr.to_device(gr.constant(value), device)

    assert_same(x[on_device([[True, False, True], [], [False, True]])], [[1, 3], [], [5]])
    assert_same(x[on_device([True, False, True]), :1], [[1], [4]])
    assert_same(x[[False, False, True]], [[4, 5]])
    assert_same(x[on_device([-1, 0, 0]), 1], [5, 2, 2])
    assert_same(x[on_device([[2, -3], [], [1]])], [[3, 1], [], [5]])
    assert_same(x[::2, [-1, 0]], [[3, 1], [5, 4]])
    assert_same(gr.stack([x, -x], -1)[..., [False, True]], [[[-1], [-2], [-3]], [], [[-4], [-5]]])
    assert [row.tolist() for row in x] == x.to_list()
    with pytest.raises(IndexError, match="holds -4 at position 1"):
        x[on_device([0, -4])]


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        ([0, 2], TypeError, "gr.gather"),
        (3, IndexError, "row 3 is out of range for 3 rows"),
        ((0, 0, 0), IndexError, "too many indices"),
        ((..., ...), IndexError, "one ellipsis"),
        ((np.array([0]), np.array([0])), IndexError, "gather_nd"),
        (1.0, TypeError, "must be an integer"),
        (True, TypeError, "must be an integer"),
        (np.array([0.5]), TypeError, "must hold integers"),
        (np.array([True]), ValueError, "3 and 1 rows"),
        (slice(None, None, 0), ValueError, "step"),
    ],
)
def test_bad_keys_are_refused(key, error, message):
    with pytest.raises(error, match=message):
        gr.constant([[1, 2], [], [3]])[key]
