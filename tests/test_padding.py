import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged import RaggedTensor
from tests.support import (
    EDGE_LENGTHS,
    assert_same,
    host,
    ragged,
    ragged_tensors,
    random_values,
    rows_of,
    to_tensorflow,
)


def padded(rows, shape, fill):
    if not shape:
        return fill if rows is None else rows
    rows = rows or []
    return [padded(rows[i] if i < len(rows) else None, shape[1:], fill) for i in range(shape[0])]


@given(x=ragged_tensors(dtypes=("float32", "int8"), ranks=(1, 2, 3), uniform=True), data=st.data())
def test_to_tensor(device, x, data):
    shape = data.draw(st.tuples(*[st.none() | st.integers(0, 5)] * x.ndim))
    sizes = [bound if size is None else size for size, bound in zip(shape, x.bounding_shape(), strict=True)]
    dense = x.to(device).to_tensor(-7, shape=shape)
    assert (dense.shape, dense.dtype) == (tuple(sizes), x.dtype)
    assert_same(dense, padded(x.to_list(), sizes, -7))


@given(x=ragged_tensors(inners=((3,),)))
def test_to_tensor_agrees_with_tensorflow(x):
    pytest.importorskip("tensorflow")
    assert_same(x.to_tensor([1, 2, 3]), to_tensorflow(x).to_tensor([1.0, 2.0, 3.0]))


@pytest.mark.parametrize("dtype", ["float32", "complex128", "bool"])
def test_padding_and_stripping_undo_each_other(device, dtype):
    x = ragged(EDGE_LENGTHS[:-1], dtype, device=device)
    assert RaggedTensor.from_tensor(x.to_tensor(), x.row_lengths()).to_list() == x.to_list()


@given(shape=st.lists(st.integers(0, 4), min_size=3, max_size=3), rank=st.integers(1, 2), data=st.data())
def test_from_tensor_agrees_with_tensorflow(device, shape, rank, data):
    tf = pytest.importorskip("tensorflow")
    dense = random_values(shape, "bool", data.draw(st.integers(0, 9))).astype(np.float32)
    count = int(np.prod(shape[:rank]))
    lengths = np.array(data.draw(st.lists(st.integers(-1, 5), min_size=count, max_size=count)), np.int64)
    for options in ({}, {"padding": np.zeros(shape[rank + 1 :], np.float32)}, {"lengths": lengths}):
        want = tf.RaggedTensor.from_tensor(dense, ragged_rank=rank, **options)
        on_device = {name: gr.to_device(value, device) for name, value in options.items()}
        got = RaggedTensor.from_tensor(gr.to_device(dense, device), ragged_rank=rank, **on_device)
        assert got.ragged_rank == rank
        assert_same(got, want)


def test_from_tensor_with_lengths_for_each_level(device):
    dense = gr.to_device(np.arange(12).reshape(2, 2, 3), device)
    assert RaggedTensor.from_tensor(dense, ([1, 2], [2, 0, 3])).to_list() == [[[0, 1]], [[], [9, 10, 11]]]


def test_nan_padding_is_stripped(device):
    dense = gr.to_device([[1, np.nan], [np.nan, np.nan]], device)
    assert RaggedTensor.from_tensor(dense, padding=np.nan).to_list() == [[1], []]


def test_a_fill_that_the_dtype_cannot_hold_is_refused(device):
    x = ragged([1, 2], "uint8", device=device)
    for fill in (-1, 0.5):
        with pytest.raises(ValueError, match="default_value holds"):
            x.to_tensor(fill)


def test_a_result_too_large_for_memory_is_refused_with_its_size(device):
    x = ragged([0] * 100 + [1], "int8", device=device)
    with pytest.raises(MemoryError, match=r"shape \(101, 1000000000000\).*GiB"):
        x.to_tensor(shape=(None, 10**12))


@given(data=st.data(), step=st.sampled_from([1, -1, 2, -3]))
def test_slice_rows(device, data, step):
    x = data.draw(ragged_tensors(uniform=True))
    bounds = st.lists(st.integers(-5, 5), min_size=len(x), max_size=len(x))
    starts, stops = data.draw(bounds), data.draw(bounds)
    want = [row[start:stop:step] for row, start, stop in zip(x.to_list(), starts, stops, strict=True)]
    assert gr.slice_rows(x.to(device), starts, stops, step).to_list() == want


def test_moves_cut_giant_rows_between_tasks():
    x = ragged([3, 700_001, 0, 5, 300_000, 2], inner=())
    rows = rows_of(x)
    for got, want in (
        (gr.gather(x, [4, 1, 2, 1]), [rows[4], rows[1], rows[2], rows[1]]),
        (x[:, 1:-1], [row[1:-1] for row in rows]),
        (x[:, ::-2], [row[::-2] for row in rows]),
    ):
        assert all(np.array_equal(*pair) for pair in zip(rows_of(got), want, strict=True))
    assert np.array_equal(host(x.to_tensor(7))[4], np.pad(rows[4], (0, 400_001), constant_values=7))
