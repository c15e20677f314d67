import numpy as np
import pytest
from hypothesis import given

import gpuragged as gr
from tests.structure_tools import raggeds, tensorflow
from tests.support import assert_same, to_tensorflow


@given(x=raggeds(ranks=(1, 2), inners=((), (2,))))
def test_a_sparse_tensor_holds_what_the_padded_one_does(device, x):
    sparse = x.to(device).to_sparse()
    assert (sparse.device, sparse.to("cpu").device, sparse.dtype) == (device, "cpu", x.dtype)
    assert sparse.shape == x.to_tensor().shape
    assert_same(sparse.to_dense(-50), x.to_tensor(-50))
    if x.ndim == 2:
        assert_same(gr.RaggedTensor.from_sparse(sparse), x)


@given(x=raggeds())
def test_conversions_agree_with_tensorflow(x):
    tensorflow()
    ours, theirs = x.to_sparse(), to_tensorflow(x).to_sparse()
    assert_same([ours.indices, ours.values], [theirs.indices, theirs.values])
    if x.flat_values.size:  # without rows, TensorFlow forgets a uniform length
        assert_same(ours.dense_shape, theirs.dense_shape)
    if x.ndim == 2:
        assert_same(gr.RaggedTensor.from_sparse(theirs), x)


def sparse(indices, device):
    return gr.SparseTensor(indices, np.arange(1, len(indices) + 1, dtype=np.float32), [2, 2]).to(device)


def test_to_dense_takes_any_order_and_loses_nothing(device):
    assert_same(sparse([[1, 1], [0, 0]], device).to_dense(), [[2, 0], [0, 1]])
    assert_same(sparse([], device).to_dense(7), [[7, 7], [7, 7]])
    with pytest.raises(ValueError, match=r"\[1, 1\] twice"):
        sparse([[1, 1], [0, 0], [1, 1]], device).to_dense()
    with pytest.raises(IndexError, match=r"holds 2 at \[1, 1\]"):
        sparse([[0, 0], [0, 2]], device).to_dense()


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        ([[0, 0], [1, 1]], ValueError, "row 1 has column 1 where 0 is due"),
        ([[1, 0], [0, 0]], ValueError, "must ascend"),
        ([[2, 0]], IndexError, "out of range"),
    ],
)
def test_from_sparse_needs_rows_filled_from_their_start(device, indices, error, message):
    with pytest.raises(error, match=message):
        gr.RaggedTensor.from_sparse(sparse(indices, device))


def test_parts_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="a row for each value"):
        gr.SparseTensor([[0, 0]], [1, 2], [2, 2])
    with pytest.raises(ValueError, match="dense_shape"):
        gr.SparseTensor([[0]], [1], [-1])
    with pytest.raises(ValueError, match="two axes"):
        gr.RaggedTensor.from_sparse(gr.SparseTensor([[0]], [1], [1]))
