import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from tests.structure_tools import at_depth, check, check_with_tensorflow, shaped_like, tensorflow, tensors
from tests.support import EDGE_LENGTHS, as_lists, assert_same, ragged, rows_of


@st.composite
def masked(draw):
    x, rng = draw(tensors()), np.random.default_rng(draw(st.integers(0, 99)))
    return x, shaped_like(x, draw(st.integers(1, x.ndim)), lambda count: rng.random(count) < 0.6)


def true_places(mask):
    if not isinstance(mask, list):
        return [[]] * mask
    return [[place, *rest] for place, part in enumerate(mask) for rest in true_places(part)]


@settings(max_examples=60)
@given(case=masked())
def test_masks_act_as_on_nested_lists(device, case):
    x, mask = (gr.to_device(tensor, device) for tensor in case)
    want = at_depth(lambda *pair: list(itertools.compress(*pair)), mask.ndim - 1, as_lists(x), as_lists(mask))
    check(gr.boolean_mask(x, mask), want, device)
    for _ in range(mask.ndim - 1):
        want = list(itertools.chain.from_iterable(want))
    check(gr.flat_boolean_mask(x, mask), want, device)
    check(gr.where(mask), true_places(as_lists(mask)), device)
    assert gr.where(mask).shape[1] == mask.ndim


@settings(max_examples=50)
@given(case=masked())
def test_masks_agree_with_tensorflow(case):
    tf = tensorflow()
    check_with_tensorflow(gr.boolean_mask, tf.ragged.boolean_mask, *case)
    check_with_tensorflow(gr.where, tf.where, case[1])
    if isinstance(case[0], np.ndarray):
        check_with_tensorflow(gr.flat_boolean_mask, tf.boolean_mask, *case)


def test_a_mask_over_rows_of_every_length(device):
    x = ragged(EDGE_LENGTHS, device=device)
    assert_same(x[x > 0], [row[row > 0] for row in rows_of(x)])


def test_a_flat_mask_on_a_later_axis(device):
    x, mask = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.arange(12).reshape(3, 4) % 5 == 0
    assert_same(gr.flat_boolean_mask(*(gr.to_device(a, device) for a in (x, mask)), axis=1), x[:, mask])
    with pytest.raises(ValueError, match="does not fit"):
        gr.flat_boolean_mask(gr.constant([[1], [2]]), [True], axis=1)


def test_where_broadcasts_and_takes_any_numbers(device):
    x = gr.constant([[1, 0], [], [np.nan]], np.float32).to(device)
    assert_same(gr.where([[True], [True], [False]], x, -1), [[1, 0], [], [-1]])
    assert_same(gr.where(x), [[0, 0], [2, 0]])
    assert gr.where(True).shape == (1, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gr.boolean_mask(x, [[True], [True], [True]]), ValueError, "row 0 has 2 and 1 values"),
        (lambda x: gr.boolean_mask(x, [1, 0, 1]), TypeError, "must hold bools"),
        (lambda x: gr.boolean_mask(x, True), ValueError, "from 1 to 2 axes"),
        (lambda x: gr.where(x > 1, x), ValueError, "both x and y"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(gr.constant([[1, 2], [], [3]]))
