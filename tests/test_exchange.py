"""Round trips through each real peer, on shared memory wherever the layouts agree."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.interop.arrow import from_arrow, to_arrow
from tests.support import ragged_tensors, to_tensorflow

ROWS = [[7], [8, 9], [], [10]]
EVENTS = [{"id": 1, "hits": [{"tag": "é", "xy": [1.5, 2.0]}]}, {"id": 2, "hits": []}]


def test_no_peer_is_imported_until_it_is_used():
    peers = {"pyarrow", "torch", "awkward", "polars", "pandas", "scipy", "tensorflow", "cupy", "numba"}
    code = f"import sys, gpuragged; print(sorted({peers} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@given(ragged_tensors(("int8", "bool", "float16"), inners=((), (2,), (0,)), uniform=True), st.data())
def test_arrow_round_trip_of_any_slice(x, data):
    array = pa.array(x)
    array.validate(full=True)
    assert array.to_pylist() == x.to_list()
    start, stop = sorted(data.draw(st.integers(0, len(x))) for _ in range(2))
    back = gr.asragged(array[start:stop])
    assert (back.to_list(), back.dtype) == (x.to_list()[start:stop], x.dtype)


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view, pa.large_list_view])
def test_arrow_slices_and_chunks(kind):
    array = pa.array(ROWS, kind(pa.int32()))
    x = gr.asragged(array[1:3])
    assert (x.to_list(), x.row_splits.tolist()) == ([[8, 9], []], [0, 2, 2])
    assert gr.asragged(pa.chunked_array([array[2:], array[:0], array[1:2]])).to_list() == [[], [10], [8, 9]]
    assert gr.asragged(pa.chunked_array([], array.type)).shape == (0, None)


def test_arrow_shares_memory_both_ways():
    x, text = gr.constant(ROWS), gr.Text(["a", "bc"])
    for array in (pa.array(x), pa.chunked_array([pa.array(x)])):
        back = gr.asragged(array)
        assert np.shares_memory(back.values, x.values) and np.shares_memory(back.row_splits, x.row_splits)
    assert np.shares_memory(gr.asragged(pa.array(x)[1:]).values, x.values)
    assert np.shares_memory(gr.asragged(pa.array(text)[1:]).utf8, text.utf8)
    assert not back.values.flags.writeable


@pytest.mark.parametrize(
    "array",
    [
        *(pa.array(["x", "é", ""], kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
        pa.array(["x", "é", "x"]).dictionary_encode(),
        pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.uint8(), 2)),
        pa.array([[[1], []], [[], [2, 3]]], pa.list_(pa.list_(pa.int64()), 2)),
        pa.array([[True], [False, True]]),
        pa.array([[], []]),
        pa.array([1, 2], pa.timestamp("us")),
        pa.array([1, 2], pa.date32()),
        pa.array([1, 2], pa.duration("s")),
        pa.array(EVENTS * 2),
        pa.RunEndEncodedArray.from_arrays([2, 3], [1.5, 2.5]),
    ],
    ids=lambda array: str(array.type)[:40],
)
def test_arrow_types(array):
    for part in (array, array[1:], array[:0]):
        x = from_arrow(part)
        assert x.tolist() == to_arrow(x).to_pylist() == part.to_pylist()


def test_tables_batches_and_maps_are_records(device):
    table = pa.Table.from_pylist(EVENTS)
    for given_ in (table, table.to_batches()[0], table.to_reader(), EVENTS):
        records = gr.asragged(given_, device)
        assert (records.to_pyval(), records.device) == (EVENTS, device)
    assert pa.array(records).to_pylist() == pa.table(records).to_pylist() == EVENTS
    pairs = pa.array([[("b", 0)], [("a", 1)], []], pa.map_(pa.string(), pa.int8()))[1:]
    assert gr.asragged(pairs).to_pyval() == [[{"key": "a", "value": 1}], []]


@pytest.mark.parametrize("container", [list, pa.array, "chunks", "polars", "pandas", "awkward"])
@pytest.mark.parametrize(
    ("rows", "row", "fill", "filled"),
    [
        ([[1], [], [2, None]], 2, -1, [[1], [], [2, -1]]),
        ([[1], None, [2]], 1, [], [[1], [], [2]]),
        ([[[0.5]], [[], [None]]], 1, 0, [[[0.5]], [[], [0.0]]]),
        ([["a"], ["b", None]], 1, "?", [["a"], ["b", "?"]]),
        ([{"a": 1, "b": "x"}, None], 1, {"a": 0, "b": ""}, [{"a": 1, "b": "x"}, {"a": 0, "b": ""}]),
    ],
)
def test_nulls_name_their_row_or_are_filled(container, rows, row, fill, filled):
    if container == "chunks":
        obj = pa.chunked_array([pa.array(rows)[:1], pa.array(rows)[1:]])
    elif isinstance(container, str):
        peer = pytest.importorskip(container)
        obj = peer.Array(rows) if container == "awkward" else peer.Series(rows)
    else:
        obj = container(rows)
    with pytest.raises(ValueError, match=f"row {row} holds a null.*fill_null="):
        gr.asragged(obj)
    assert gr.asragged(obj, fill_null=fill).tolist() == filled


def test_nulls_that_hide_or_cannot_be_filled():
    assert gr.asragged(pa.array([[None], [1]])[1:]).to_list() == [[1]]
    owner = pa.ListArray.from_arrays([0, 2, 3], [1, 2, 3], mask=pa.array([True, False]))
    assert gr.asragged(owner, fill_null=0).to_list() == [[], [3]]
    pairs = pa.FixedSizeListArray.from_arrays([1, 2, 3, 4], 2, mask=pa.array([False, True]))
    assert gr.asragged(pairs, fill_null=0).to_list() == [[1, 2], [0, 0]]
    with pytest.raises(ValueError, match=r"row 1 holds a null, in field 'a\.b'"):
        gr.asragged(pa.table({"a": [[{"b": 1}] * 3, [{"b": None}]]}))
    with pytest.raises(ValueError, match="row 0 holds a null"):
        gr.asragged(pa.array([[1, None]]), fill_null=[])
    with pytest.raises(ValueError, match=r"0\.5"):
        gr.asragged(pa.array([[1, None]]), fill_null=0.5)
    with pytest.raises(TypeError, match="must be a string"):
        gr.asragged(pa.array([["a", None]]), fill_null=0)
    with pytest.raises(ValueError, match="fill_null names 'b'"):
        gr.asragged(pa.table({"a": [1]}), fill_null={"b": 0})


def test_what_no_tensor_holds_is_refused():
    with pytest.raises(TypeError, match=r"field 'price'.*decimal"):
        gr.asragged(pa.table({"price": pa.array([1], pa.decimal128(5, 2))}))
    with pytest.raises(ValueError, match="UTF-8"):
        gr.asragged(pa.array([b"\xff"]))
    with pytest.raises(ValueError, match="two fields are named 'a'"):
        gr.asragged(pa.table([[1], [2]], ["a", "a"]))
    with pytest.raises(TypeError, match="'set'"):
        gr.asragged({1, 2})


def test_lists_of_arrays_and_dense_arrays(device):
    rows = [gr.to_device(np.ones((size, 3), "f4"), device) for size in (2, 0, 1)]
    x = gr.asragged(rows)
    assert (x.shape, x.dtype, x.device) == ((3, None, 3), "f4", device)
    assert gr.asragged(x) is x
    assert gr.asragged(rows[0]).row_splits.tolist() == [0, 3, 6]


def test_polars():
    pl = pytest.importorskip("polars")
    x = gr.constant(ROWS)
    series = pl.Series(x)
    assert series.to_list() == ROWS and gr.asragged(series[1:3]).to_list() == ROWS[1:3]
    assert np.shares_memory(gr.asragged(series).values, x.values)
    assert pl.Series(gr.constant([["é"], []])).to_list() == [["é"], []]
    assert gr.asragged(pl.Series(["b", "a", "b"], dtype=pl.Categorical)).to_list() == ["b", "a", "b"]
    assert pl.DataFrame(gr.asragged(pl.DataFrame(EVENTS))).to_dicts() == EVENTS


def test_pandas():
    pd = pytest.importorskip("pandas")
    x = gr.constant(ROWS)
    backed = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x)))
    assert np.shares_memory(gr.asragged(backed).values, x.values)
    for column in (backed, pd.Series(ROWS, index=[9, 8, 7, 6]), pa.array(x).to_pandas()):
        assert (gr.asragged(column).to_list(), gr.asragged(column).dtype) == (ROWS, "int64")
    assert gr.asragged(pd.DataFrame(EVENTS)).to_pyval() == EVENTS
    assert gr.asragged(pd.DataFrame({"s": ["a", "b"]})).to_pyval() == [{"s": "a"}, {"s": "b"}]
    gaps = gr.asragged(pd.Series([[np.nan], np.nan]), fill_null=0)
    assert gaps.row_lengths().tolist() == [1, 0] and np.isnan(gaps.values[0])


@given(ragged_tensors(("float16", "bool"), inners=((), (2,), (0,)), uniform=True))
def test_awkward_round_trip(x):
    ak = pytest.importorskip("awkward")
    array = x.to_awkward()
    assert ak.is_valid(array) and array.to_list() == x.to_list()
    back = gr.asragged(array)
    assert (back.to_list(), back.shape, back.dtype) == (x.to_list(), x.shape, x.dtype)
    assert np.shares_memory(back.flat_values, x.flat_values) or not x.flat_values.size


def test_awkward_layouts():
    ak = pytest.importorskip("awkward")
    rows, events = ak.Array(ROWS), ak.Array(EVENTS)
    words = ak.Array([["a", "é"], [], ["bc"]])
    for array in (rows[1:3], rows[[3, 1, 1]], rows[:, 1:], events, events[[1, 0]], words[::-1], words[:, 1:]):
        x = gr.asragged(array)
        assert x.tolist() == x.to_awkward().to_list() == array.to_list()
    with pytest.raises(TypeError, match="union"):
        gr.asragged(ak.Array([1, "a"]))


@pytest.mark.parametrize("dtype", ["float32", ml_dtypes.bfloat16, "bool"])
def test_torch_round_trip_shares_values(dtype):
    torch = pytest.importorskip("torch")
    x = gr.RaggedTensor.from_row_lengths(np.arange(6).reshape(3, 2).astype(dtype), [2, 0, 1])
    jagged = x.to_torch()
    assert jagged.layout == torch.jagged and [row.tolist() for row in jagged.unbind()] == x.to_list()
    back = gr.asragged(jagged)
    assert (back.to_list(), back.dtype) == (x.to_list(), x.dtype)
    assert np.shares_memory(back.values, x.values)
    jagged.offsets()[1] = 99
    assert x.row_splits.tolist() == back.row_splits.tolist() == [0, 2, 2, 3]


def test_torch_gaps_gradients_and_records():
    torch = pytest.importorskip("torch")
    values, offsets = torch.arange(6.0), torch.tensor([1, 3, 6])
    jagged = torch.nested.nested_tensor_from_jagged
    assert gr.asragged(jagged(values, offsets)).to_list() == [[1, 2], [3, 4, 5]]
    assert gr.asragged(jagged(values, offsets, torch.tensor([1, 2]))).to_list() == [[1], [3, 4]]
    with pytest.raises(ValueError, match="row 1 reaches outside"):
        gr.asragged(jagged(values, offsets, torch.tensor([1, 9])))
    assert gr.asragged([values[:2], values[2:3]]).to_list() == [[0, 1], [2]]
    tracked = values.clone().requires_grad_()
    for obj in (tracked, jagged(tracked, offsets), [values, tracked]):
        with pytest.raises(ValueError, match="requires gradients"):
            gr.asragged(obj)
    fields = gr.asragged(pa.array([[{"a": 1, "b": 2}], []])).to_torch()
    assert (fields["a"] + fields["b"]).values().tolist() == [3]
    with pytest.raises(ValueError, match="axis 1 alone"):
        gr.constant([[[1], []]]).to_torch()
    with pytest.raises(TypeError, match="only numbers"):
        gr.constant([["a"]]).to_torch()


def test_torch_device_memory_crosses_through_dlpack(emulator, monkeypatch):
    """This torch has no CUDA, so stand-ins wrap the emulator's arrays and offer only what torch does."""
    torch = pytest.importorskip("torch")
    from gpuragged.interop.pytorch import from_torch

    class Tensor:
        requires_grad, is_nested, dtype, data_ptr = False, False, None, None

        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
            self.resolve_conj = self.resolve_neg = lambda: self

    def jagged(values, offsets, max_seqlen):
        parts = {"values": lambda: values, "offsets": lambda: offsets, "lengths": lambda: None}
        return type(
            "Jagged", (Tensor,), {"is_nested": True, "layout": torch.jagged, "shape": (4, None), **parts}
        )

    monkeypatch.setattr(torch, "from_dlpack", Tensor)
    monkeypatch.setattr(torch.nested, "nested_tensor_from_jagged", jagged)
    x = gr.constant(ROWS).to("cuda:1")
    back = from_torch(x.to_torch())
    assert (back.device, back.values.data.ptr, back.to_list()) == ("cuda:1", x.values.data.ptr, ROWS)


def test_scipy_rows_are_the_stored_values():
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.csr_array([[0, 5, 6], [0, 0, 0], [7, 0, 0]])
    x = gr.asragged(matrix)
    assert x.to_list() == gr.asragged(matrix.tocsc()).to_list() == [[5, 6], [], [7]]
    assert np.shares_memory(x.values, matrix.data)
    assert x.with_values(matrix.indices).to_list() == [[1, 2], [], [0]]


def test_csr_on_a_gpu_stays_there(gpu):
    class Matrix:  # what cupyx.scipy.sparse has, which the emulator lacks
        data, indptr = gr.to_device([5.0, 6.0], gpu), gr.to_device(np.array([0, 0, 2], "i4"), gpu)

        def tocsr(self):
            return self

    x = gr.asragged(Matrix())
    assert (x.to_list(), x.device, x.values.data.ptr) == ([[], [5, 6]], gpu, Matrix.data.data.ptr)


@given(ragged_tensors(("int32", ml_dtypes.bfloat16), uniform=True))
def test_tensorflow_round_trip(x):
    pytest.importorskip("tensorflow")
    back = gr.asragged(to_tensorflow(x))
    assert (back.to_list(), back.shape, back.dtype) == (x.to_list(), x.shape, x.dtype)


def test_tensorflow_shares_values_and_gives_text():
    tf = pytest.importorskip("tensorflow")
    theirs = tf.ragged.constant(ROWS)
    assert np.shares_memory(gr.asragged(theirs).values, np.asarray(memoryview(theirs.values)))
    assert gr.asragged(tf.ragged.constant([["é"], []])).to_list() == [["é"], []]
