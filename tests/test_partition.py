import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged import RaggedTensor, RowPartition
from tests.support import assert_same, host, ragged, ragged_tensors

LENGTHS = st.lists(st.integers(0, 5), max_size=12)


def encodings(lengths):
    splits = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
    return splits, np.repeat(np.arange(len(lengths)), np.array(lengths, int))


@given(lengths=LENGTHS, dtype=st.sampled_from([np.int32, np.int64]))
def test_every_encoding_gives_every_other(device, lengths, dtype):
    splits, ids = encodings(lengths)

    def on(array):
        return gr.to_device(np.asarray(array, dtype), device)

    for rows in (
        RowPartition.from_row_splits(on(splits)),
        RowPartition.from_row_splits(on(splits), validate=False),
        RowPartition.from_row_lengths(on(lengths)),
        RowPartition.from_value_rowids(on(ids), len(lengths)),
        RowPartition.from_row_starts(on(splits[:-1]), splits[-1]),
        RowPartition.from_row_limits(on(splits[1:])),
    ):
        assert (rows.nrows(), rows.nvals(), rows.longest) == (
            len(lengths),
            splits[-1],
            max(lengths, default=0),
        )
        assert (rows.device, rows.dtype) == (device, dtype)
        got = [
            rows.row_splits(),
            rows.row_lengths(),
            rows.value_rowids(),
            rows.row_starts(),
            rows.row_limits(),
        ]
        assert_same(
            [*got, rows.offsets_in_rows()],
            [splits, lengths, ids, splits[:-1], splits[1:], np.arange(len(ids)) - splits[ids]],
        )
        assert {array.dtype for array in got} == {np.dtype(dtype)}


@pytest.mark.parametrize(
    ("constructor", "encoding", "error", "message"),
    [
        ("from_row_splits", [0, 2, 1, 3], ValueError, "row_splits must ascend, but row 1"),
        ("from_row_splits", [0, 2**63 - 1, -(2**63) + 5, 3], ValueError, "row 1"),
        ("from_row_splits", [1, 3], ValueError, "start at 0"),
        ("from_row_splits", [0, 4], ValueError, "hold 4 values in all, but values has 3"),
        ("from_row_splits", [], ValueError, "at least one"),
        ("from_row_splits", [[0, 3]], ValueError, "one-dimensional"),
        ("from_row_splits", [0.0, 3.0], TypeError, "integers"),
        ("from_row_lengths", [4, -1], ValueError, "row 1 has -1"),
        ("from_row_lengths", [2**62] * 4 + [3], ValueError, "64-bit"),
        ("from_value_rowids", [0, 2, 1], ValueError, "value 2 is in row 1"),
        ("from_value_rowids", [-1, 0, 0], ValueError, "negative"),
        ("from_value_rowids", [0, 0, 2**60], MemoryError, "GiB"),
        ("from_row_starts", [0, 5], ValueError, "row 1"),
        ("from_row_limits", [2, 1, 3], ValueError, "row 1"),
        ("from_uniform_row_length", 2, ValueError, "3 values do not make"),
    ],
)
def test_bad_encodings_are_refused(device, constructor, encoding, error, message):
    with pytest.raises(error, match=message):
        getattr(RaggedTensor, constructor)(gr.to_device([1, 2, 3], device), encoding)


def test_unvalidated_splits_still_have_to_fit_the_values(device):
    with pytest.raises(ValueError, match="hold 9 values"):
        RaggedTensor.from_row_splits(gr.to_device([1, 2], device), [0, 9], validate=False)


def test_int32_lengths_whose_sum_needs_int64():
    x = RaggedTensor.from_row_lengths(np.empty((3 * 2**30, 0)), np.full(3, 2**30, np.int32))
    assert x.row_splits[-1] == 3_221_225_472
    assert gr.reduce_sum(x, 1).shape == (3, 0)
    with pytest.raises(ValueError, match="int32"):
        x.with_row_splits_dtype(np.int32)


def test_a_partition_does_not_follow_the_array_it_came_from(device):
    splits = gr.to_device(np.array([0, 1, 3]), device)
    x = RaggedTensor.from_row_splits(gr.to_device([1, 2, 3], device), splits)
    splits[1] = 10**9
    assert x.to_list() == [[1], [2, 3]]


def test_merging_keeps_both_caches_and_promotes(device):
    narrow = RowPartition.from_row_lengths(gr.to_device(np.array([2, 0, 1], np.int32), device))
    wide = RowPartition.from_row_splits(gr.to_device([0, 2, 2, 3], device))
    ids, lengths = wide.value_rowids(), narrow.lengths
    merged = narrow.merge(wide)
    assert merged.dtype == np.int64
    assert merged.value_rowids() is ids
    assert merged.row_lengths() is lengths
    assert narrow.merge(narrow) is narrow


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([2, 1, 0], "row 1 has 0 and 1 values"), ([2, 0], "3 and 2 rows: row 2"), ([3], "row 0 has 2 and 3")],
)
def test_different_rows_name_the_first(device, lengths, message):
    ours, theirs = (RowPartition.from_row_lengths(each).to(device) for each in ([2, 0, 1], lengths))
    with pytest.raises(ValueError, match=message):
        ours.merge_precomputed_encodings(theirs)


def test_equal_partitions_are_compared_once(emulator):
    x, y = (ragged([2, 0, 1], device="cuda:0") for _ in range(2))
    emulator.reset()
    gr.map_flat_values(lambda a, b: a, x, x)
    assert emulator.syncs.total() == 0
    for _ in range(3):
        gr.map_flat_values(lambda a, b: a, x, y)
    assert emulator.syncs.total() == 1


@given(x=ragged_tensors(ranks=(1, 2, 3), uniform=True))
def test_pickling_and_moving_keep_everything(device, x):
    moved = x.with_row_splits_dtype(np.int32).to(device)
    for copy in (pickle.loads(pickle.dumps(moved)), host(moved)):
        assert (copy.shape, copy.dtype, copy.row_splits.dtype) == (x.shape, x.dtype, np.int32)
        assert copy.to_list() == x.to_list()


@given(x=ragged_tensors(ranks=(1, 2, 3), uniform=True), data=st.data())
def test_merge_dims(device, x, data):
    outer = data.draw(st.integers(0, x.ndim - 1))
    inner = data.draw(st.integers(outer, x.ndim - 1))

    def merged(rows, outer, inner):
        if outer:
            return [merged(row, outer - 1, inner - 1) for row in rows]
        return merged([item for row in rows for item in row], 0, inner - 1) if inner else rows

    assert_same(x.to(device).merge_dims(outer, inner), merged(x.to_list(), outer, inner))


def test_nested_constructors_and_accessors(device):
    values = gr.to_device([1, 2, 3, 4], device)
    want = [[[1], []], [], [[2, 3, 4]]]
    x = RaggedTensor.from_nested_row_lengths(values, [[2, 0, 1], [1, 0, 3]])
    assert RaggedTensor.from_nested_row_splits(values, x.nested_row_splits).to_list() == want
    assert RaggedTensor.from_nested_value_rowids(values, x.nested_value_rowids(), (3, 3)).to_list() == want
    assert (x.shape, x.ragged_rank, len(x), x.device) == ((3, None, None), 2, 3, device)
    assert_same([x.row_lengths(2), x.bounding_shape()], [[[1, 0], [], [3]], [3, 2, 3]])


def test_the_repr_is_short(device):
    assert len(repr(ragged([500] * 500, device=device))) < 400


def test_map_flat_values_looks_inside_nests(device):
    x = gr.constant([[1, 2], [], [3]]).to(device)
    total = gr.map_flat_values(
        lambda pair, named: pair[0] + pair[1][0] + named["x"], [x, (x,)], named={"x": x}
    )
    assert total.to_list() == [[3, 6], [], [9]]
    assert gr.map_flat_values(max, 1, 2) == 2
    with pytest.raises(ValueError, match="row 0 has 2 and 1"):
        gr.map_flat_values(np.add, x, gr.constant([[1], [2], [3]]).to(device))
    with pytest.raises(ValueError, match="ragged ranks"):
        gr.map_flat_values(np.add, x, gr.constant([[[1], [2]], [], [[3]]]).to(device))
    with pytest.raises(ValueError, match="outer size"):
        gr.map_flat_values(lambda values: values[1:], x)


def test_arrays_that_kernels_could_misread(device):
    big_endian = np.array([1, 2], ">i4")
    big_endian.setflags(write=False)
    unaligned = np.frombuffer(b"\0" + np.array([1.0, 2.0]).tobytes(), offset=1)
    strided = gr.to_device(np.arange(8), device)[::2]
    assert_same(gr.reduce_sum(RaggedTensor.from_row_lengths(strided, [1, 3]), 1), [0, 12])
    for values in (big_endian, unaligned):
        assert_same(gr.reduce_sum(RaggedTensor.from_row_lengths(values, [2]).to(device), 1), [3])
    with pytest.raises(TypeError, match="masked"):
        RaggedTensor.from_row_lengths(np.ma.array([1, 2], mask=[0, 1]), [2])


def test_two_devices_are_an_error_that_names_both(gpu):
    x = gr.constant([[1.0], [2.0]])
    for mixed in (lambda: x + x.to(gpu), lambda: gr.gather(x.to(gpu), np.array([0]))):
        with pytest.raises(ValueError, match=r"cpu.*cuda:0|cuda:0.*cpu"):
            mixed()
    with pytest.raises(ValueError, match=r"cpu.*cuda:0"):
        gr.map_rows(lambda row: gr.gather(np.ones(3), gr.local_index(row)), x.to(gpu))


@pytest.mark.skipif(gr.best_device() != "cpu", reason="needs a machine without a GPU")
def test_asking_for_cuda_without_one_says_what_to_install():
    with pytest.raises(RuntimeError, match="pip install"):
        gr.constant([[1]]).to("cuda")
