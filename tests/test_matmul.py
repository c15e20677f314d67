import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from tests.structure_tools import check, check_with_tensorflow, tensorflow
from tests.support import assert_same, random_values


def batch_of(matrices, uniform):
    """Matrices as one tensor. `uniform` gives the size of each of their two axes, or None if it is ragged."""
    flat = np.concatenate([np.zeros(0, np.float32), *(matrix.ravel() for matrix in matrices)])
    heights = [len(matrix) for matrix in matrices]
    if uniform[1] is None:
        rows = gr.RaggedTensor.from_row_lengths(flat, [len(row) for matrix in matrices for row in matrix])
    else:
        rows = flat.reshape(sum(heights), uniform[1])
    if uniform[0] is None:
        return gr.RaggedTensor.from_row_lengths(rows, heights)
    if uniform[1] is None:
        return gr.RaggedTensor.from_uniform_row_length(rows, uniform[0], len(matrices))
    return rows.reshape(len(matrices), *uniform)


@st.composite
def products(draw, fewest=0):
    count, flips = draw(st.integers(fewest, 3)), draw(st.tuples(st.booleans(), st.booleans()))
    uniform = [draw(st.none() | st.integers(1, 3)) for _ in range(3)]
    sizes = [[size or draw(st.integers(1, 4)) for size in uniform] for _ in range(count)]
    a = [random_values((i, j), seed=seed) for seed, (i, j, _) in enumerate(sizes)]
    b = [random_values((j, k), seed=seed + 9) for seed, (_, j, k) in enumerate(sizes)]
    operands = [
        batch_of([matrix.T for matrix in own], axes[::-1]) if flip else batch_of(own, axes)
        for own, axes, flip in zip((a, b), (uniform[:2], uniform[1:]), flips, strict=True)
    ]
    return operands, flips, [left @ right for left, right in zip(a, b, strict=True)]


@settings(max_examples=60)
@given(case=products())
def test_each_product_is_numpys(device, case):
    operands, flips, want = case
    check(gr.matmul(*(gr.to_device(x, device) for x in operands), *flips), want, device)


@settings(max_examples=15)
@given(case=products(fewest=1))
def test_matmul_agrees_with_tensorflow(case):
    (operands, flips, _), tf = case, tensorflow()
    check_with_tensorflow(lambda *xs: gr.matmul(*xs, *flips), lambda *xs: tf.matmul(*xs, *flips), *operands)


def test_empty_matrices_and_one_shared_matrix(device):
    lists = [[[1, 2], [3, 4]], [], [[5, 6]]]
    x, loose = (gr.constant(lists, np.float32, rank).to(device) for rank in (1, 2))
    weights = gr.to_device(np.array([[1], [10]], np.float32), device)
    for a in (x, loose):
        assert_same(a @ weights, [[[21], [43]], [], [[65]]])
        assert_same(gr.matmul(a[None], a[None], transpose_b=True), [[[[5, 11], [11, 25]], [], [[61]]]])
    assert_same(gr.matmul(x, x, transpose_a=True)[1], [[0, 0], [0, 0]])
    assert_same(gr.matmul(loose[0], weights), [[21], [43]])


def test_matrices_that_do_not_fit_are_named(device):
    x = gr.constant([[[1]], [[1, 2]]], np.float32).to(device)
    with pytest.raises(ValueError, match="matrix 1: a has 2 columns, but b has 1 rows"):
        gr.matmul(x, x)
    uneven = gr.constant([[[1]], [[1, 2], [3]]], np.float32).to(device)
    with pytest.raises(ValueError, match="matrix 1 of b is not rectangular"):
        gr.matmul(x, uneven)
