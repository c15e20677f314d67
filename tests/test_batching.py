"""BatchSquash and nests with several batch axes, against NumPy's reshape."""

import collections
import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuragged as gr
from tests.support import as_lists, assert_same, host, ragged, ragged_tensors, random_values, to_tensorflow

flatten, unflatten = gr.flatten_multi_batched_nested_tensors, gr.unflatten_multi_batched_nested_tensors
Step = collections.namedtuple("Step", "seen reward")


@given(st.lists(st.integers(0, 3), max_size=4), st.data())
def test_dense_and_sparse_match_reshape(device, shape, data):
    dims = data.draw(st.integers(0, len(shape)))
    values = random_values(shape, "int64")
    want = values.reshape(math.prod(shape[:dims]), *shape[dims:])
    squash = gr.BatchSquash(dims)
    flat = squash.flatten(gr.to_device(values, device))
    np.testing.assert_array_equal(host(flat), want, strict=True)
    np.testing.assert_array_equal(host(squash.unflatten(flat)), values, strict=True)
    assert squash.unflatten(gr.to_device(np.zeros((len(want), 7)), device)).shape == (*shape[:dims], 7)
    sparse = gr.SparseTensor(np.argwhere(values), values[values != 0], np.array(shape, int)).to(device)
    flat = squash.flatten(sparse)
    assert flat.shape == want.shape and as_lists(flat.indices) == np.argwhere(want).tolist()
    back = squash.unflatten(flat)
    assert back.shape == sparse.shape and as_lists(back.indices) == as_lists(sparse.indices)


@given(ragged_tensors(uniform=True), st.data())
def test_ragged_matches_tensorflow(device, x, data):
    pytest.importorskip("tensorflow")
    dims = data.draw(st.integers(0, x.ndim))
    squash = gr.BatchSquash(dims)
    flat = squash.flatten(x.to(device))
    assert_same(flat, to_tensorflow(x).merge_dims(0, dims - 1) if dims else [x])
    back = squash.unflatten(flat)
    assert isinstance(back, gr.RaggedTensor) and back.shape == x.shape
    assert_same(back, x)


def test_records_and_text(device):
    pyval = [[{"name": "a", "ids": [1, 2]}, {"name": "b", "ids": []}], [], [{"name": "c", "ids": [3]}]]
    records, squash = gr.StructuredTensor.from_pyval(pyval).to(device), gr.BatchSquash(2)
    flat = squash.flatten(records)
    assert flat.to_pyval() == pyval[0] + pyval[2]
    assert squash.unflatten(flat).to_pyval() == pyval
    assert squash.unflatten(flat["name"]).to_list() == [["a", "b"], [], ["c"]]
    squash = gr.BatchSquash(0)
    assert squash.flatten(flat[0]).to_pyval() == pyval[0][:1]
    assert squash.unflatten(flat[:1]).to_pyval() == pyval[0][0]


def test_contiguous_values_are_not_copied():
    dense, rows = random_values((4, 3, 2)), ragged([2, 0, 5], inner=(3,))
    squash = gr.BatchSquash(2)
    assert np.shares_memory(squash.unflatten(squash.flatten(dense)), dense)
    assert squash.flatten(rows) is rows.values
    assert squash.unflatten(rows.values).partition is rows.partition
    strided = dense.transpose(1, 0, 2)
    assert gr.BatchSquash(1).flatten(strided) is strided


def test_only_strided_batches_launch_a_kernel(emulator):
    time_major = gr.to_device(random_values((5, 4, 3)), "cuda:0")
    rows, squash = ragged([2, 0, 5], device="cuda:0"), gr.BatchSquash(2)
    before = emulator.syncs.total(), len(emulator.launches), len(emulator.allocations)
    for x in (time_major, rows):
        squash.unflatten(squash.flatten(x))
    assert (emulator.syncs.total(), len(emulator.launches), len(emulator.allocations)) == before
    squash.flatten(time_major.transpose(1, 0, 2))
    assert emulator.syncs.total() == before[0]
    assert len(emulator.launches) == before[1] + 1 and "move" in str(emulator.launches[-1])


@settings(max_examples=100)
@given(st.data())
def test_strided_batches(device, data):
    shape = data.draw(st.lists(st.integers(1, 6), min_size=2, max_size=4))
    order = data.draw(st.permutations(range(len(shape))))
    keys = tuple(data.draw(st.just(slice(None)) | st.slices(size)) for size in shape)
    dtype = data.draw(st.sampled_from(["int16", "float64", ml_dtypes.bfloat16]))
    values = np.arange(math.prod(shape)).reshape(shape).astype(dtype)
    want = values[keys].transpose(order)
    got = gr.BatchSquash(2).flatten(gr.to_device(values, device)[keys].transpose(order))
    np.testing.assert_array_equal(
        host(got), want.reshape(math.prod(want.shape[:2]), *want.shape[2:]), strict=True
    )


@pytest.mark.parametrize(
    "x",
    [
        np.broadcast_to(np.arange(3.0), (2, 4, 3)),
        np.broadcast_to(np.float32(1), (2, 4)),
        np.arange(6, dtype=">i4").reshape(2, 3).T,
        np.lib.stride_tricks.sliding_window_view(np.arange(6), 3),
        np.arange(6).reshape(2, 3).astype([("a", "i1"), ("b", "i4")])["b"],
    ],
)
def test_odd_layouts(x):
    assert_same(gr.BatchSquash(2).flatten(x), x.reshape(-1, *x.shape[2:]))


def test_a_list_of_numbers_is_one_tensor():
    flat, batch_shape = flatten([[[1, 2]], [[3, 4]]], gr.TensorSpec([2]))
    assert flat.tolist() == [[1, 2], [3, 4]] and batch_shape == (2, 1)


def test_squash_errors(device):
    x, squash = gr.to_device(np.zeros((2, 3)), device), gr.BatchSquash(2)
    with pytest.raises(ValueError, match="flatten before"):
        squash.unflatten(x)
    squash.flatten(x)
    with pytest.raises(ValueError, match="calls for 6"):
        squash.unflatten(x)
    with pytest.raises(ValueError, match="batch_dims 3"):
        gr.BatchSquash(3).flatten(x)
    with pytest.raises(ValueError, match="batch_dims"):
        gr.BatchSquash(-1)
    with pytest.raises(IndexError, match=r"3 at \[0, 1\]"):
        squash.flatten(gr.SparseTensor([[0, 3]], [1], [2, 3]).to(device))


def test_nests_go_there_and_back(device):
    seen, reward = ragged([2, 0, 1], inner=(3,), device=device), ragged([2, 0, 1], device=device)
    records = gr.StructuredTensor.from_fields_and_rank({"seen": seen}, 2)
    specs = [Step(gr.TensorSpec([None], np.float32), gr.TensorSpec([])), {"seen": gr.TensorSpec([3])}]
    (step, flat_records), batch_shape = flatten([Step(seen, reward), records], specs)
    assert (step.seen.shape, step.reward.shape, flat_records.shape) == ((3, 3), (3,), (3,))
    assert batch_shape == gr.shape(reward)
    back = unflatten({"step": step, "records": flat_records}, batch_shape)
    assert_same(back["step"], [seen, reward])
    assert back["records"].to_pyval() == records.to_pyval()


@pytest.mark.parametrize("batch", [(), (4,), (2, 3), (2, 0, 3)])
def test_dense_nests(batch):
    x = random_values((*batch, 5))
    flat, batch_shape = flatten({"x": x}, {"x": gr.TensorSpec([5])})
    assert flat["x"].shape == (math.prod(batch), 5) and batch_shape == batch
    np.testing.assert_array_equal(unflatten(flat, batch_shape)["x"], x, strict=True)


@pytest.mark.parametrize(
    ("leaf", "spec", "message"),
    [
        (np.zeros((3, 2)), gr.TensorSpec([]), r"batch shape \(3, 2\)"),
        (np.zeros(6), gr.TensorSpec([]), r"batch shape \(6,\)"),
        (ragged([2, 4]), gr.TensorSpec([]), "batch shape"),
        (np.zeros((2, 3, 4)), gr.TensorSpec([5]), "does not end in"),
        (np.zeros(()), gr.TensorSpec([5]), "does not end in"),
        (np.zeros((2, 3)), gr.TensorSpec([], np.int8), "dtype float64"),
        (np.zeros((2, 3)), [gr.TensorSpec([])], "structure"),
        ({"c": np.zeros((2, 3))}, {"d": gr.TensorSpec([])}, "structure"),
    ],
)
def test_nest_errors_name_the_path(leaf, spec, message):
    with pytest.raises(ValueError, match=message) as error:
        flatten({"a": np.zeros((2, 3)), "b": [leaf]}, {"a": gr.TensorSpec([]), "b": [spec]})
    assert "tensors['b'][0]" in str(error.value)
