import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from tests.structure_tools import (
    at_depth,
    check,
    check_with_tensorflow,
    dense_arrays,
    raggeds,
    shaped_like,
    tensorflow,
    tensors,
)
from tests.support import as_lists, assert_same, ragged, random_values


@st.composite
def joinable(draw, first):
    """Tensors that agree on the axes before `axis`, and on their dense ones."""
    x = draw(first)
    axis, rng = draw(st.integers(0, x.ndim - 1)), np.random.default_rng(draw(st.integers(0, 99)))
    depth = getattr(x, "ragged_rank", 0)

    def entries(count, levels):
        if levels <= 0:
            return random_values((count, *x.shape[max(depth, axis - 1) + 1 :]), seed=rng.integers(99))
        lengths = rng.integers(0, 4, count)
        return gr.RaggedTensor.from_row_lengths(entries(lengths.sum(), levels - 1), lengths)

    def other():
        if axis == 0:
            return entries(rng.integers(4), depth)
        return shaped_like(x, axis, lambda count: entries(count, depth - axis + 1))

    return [x, *(other() for _ in range(draw(st.sampled_from([0, 1, 1, 2, 5]))))], axis


@settings(max_examples=80)
@given(case=joinable(tensors()))
def test_joins_act_as_on_nested_lists(device, case):
    xs, axis = [gr.to_device(x, device) for x in case[0]], case[1]
    check(gr.concat(xs, axis), at_depth(lambda *rows: [*itertools.chain(*rows)], axis, *as_lists(xs)), device)
    check(gr.stack(xs, axis), at_depth(lambda *parts: list(parts), axis, *as_lists(xs)), device)
    pair = as_lists(xs[:1] * 2)
    check(gr.stack(xs[:1] * 2, -1), at_depth(lambda *parts: list(parts), xs[0].ndim, *pair), device)


@settings(max_examples=60)
@given(case=joinable(raggeds(uniform=False) | dense_arrays()))
def test_joins_agree_with_tensorflow(case):
    (xs, axis), tf = case, tensorflow()
    check_with_tensorflow(lambda *xs: gr.concat(xs, axis), lambda *xs: tf.concat(xs, axis), *xs)
    check_with_tensorflow(lambda *xs: gr.stack(xs, axis), lambda *xs: tf.ragged.stack(xs, axis), *xs)
    check_with_tensorflow(lambda x: gr.dense_stack([x, x], axis), lambda x: tf.stack([x, x], axis), xs[0])


def test_dense_and_ragged_operands_mix(device):
    x = gr.constant([[1, 2], [], [3]], np.float32).to(device)
    marks = gr.to_device(np.zeros((3, 1), np.float32), device)
    assert_same(gr.concat([marks, x, marks], 1), [[0, 1, 2, 0], [0, 0], [0, 3, 0]])
    assert_same(gr.concat([x, marks], 0), [[1, 2], [], [3], [0], [0], [0]])
    assert_same(gr.concat([x, [[7], [8, 9], []]], -1), [[1, 2, 7], [8, 9], [3]])
    assert_same(gr.stack([marks, x], 1), [[[0], [1, 2]], [[0], []], [[0], [3]]])


@pytest.mark.parametrize("axis", [0, 1])
def test_dtypes_promote_and_python_numbers_follow(axis):
    x = gr.constant([[1, 2], [3]], np.int8)
    assert gr.concat([x, [[4], [5]]], axis).dtype == np.int8
    assert gr.concat([x, [[], []]], axis).dtype == np.int8
    assert gr.concat([x, [[0.1], []]], axis).flat_values.tolist().count(0.1) == 1
    wide = gr.concat([x[None], gr.constant([[[300], []]], np.int16)], axis)
    assert (wide.dtype, wide.flat_values.tolist()) == (np.int16, [1, 2, 3, 300])
    with pytest.raises(ValueError, match="300"):
        gr.concat([x, [[300], []]], axis)
    narrow = x.with_row_splits_dtype(np.int32)
    assert gr.concat([narrow, narrow], axis).row_splits.dtype == np.int32
    assert gr.stack([narrow, narrow], axis).row_splits.dtype == np.int32
    assert gr.concat([narrow, x], axis).row_splits.dtype == np.int64


def test_more_tensors_than_a_kernel_takes_arguments(device):
    xs = [ragged([seed % 3, 1], seed=seed, device=device) for seed in range(250)]
    assert_same(gr.concat(xs, 1), [[*itertools.chain(*rows)] for rows in zip(*as_lists(xs), strict=True)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: gr.concat([], 0), "at least one"),
        (lambda x: gr.concat([x, x[None]], 0), "one rank"),
        (lambda x: gr.concat([x, x[1:]], 1), "3 and 2 rows"),
        (lambda x: gr.concat([x, x], 2), "out of range"),
        (lambda x: gr.stack([x, x[::-1]], 2), "row 0 has 2 and 1 values"),
        (lambda x: gr.concat([x[..., None], gr.stack([x, x], 2)], 1), "items of shape"),
        (lambda x: gr.concat([np.ones((2, 1, 2)), np.ones((2, 1, 1))], 1), "items of shape"),
        (lambda x: gr.dense_stack([[1], [2, 3]]), "cannot stack"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(gr.constant([[1, 2], [], [3]]))
