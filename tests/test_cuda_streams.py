"""Copies and caches stay ordered where work is asynchronous: across streams, devices and libraries."""

import types

import cupy
import numpy as np
import pytest

import gpuragged as gr
from gpuragged.arrays import as_array
from gpuragged.dispatch import cached_on_device
from gpuragged.interop.convert import _from_tensorflow
from tests.primitive_tools import assert_same_bytes, host

ROWS = [[1.0, 2.0], [], [3.0]]


def test_a_lone_value_keeps_its_bits(device):
    value = np.array(-0.0, "float32")
    assert_same_bytes(host(gr.to_device(value, device)), value)
    assert np.signbit(host(gr.constant(ROWS).to(device).to_tensor(default_value=-0.0))[1]).all()


def test_pinned_memory_may_be_written_again_at_once(gpu):
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(1 << 24), np.uint8)
    pinned[:] = 1
    moved = gr.to_device(pinned, gpu)
    pinned[-1] = 2
    assert host(moved).max() == 1


def test_a_copy_between_devices_follows_the_sources_work_and_holds_back_its_next(emulator):
    values = gr.to_device([1, 2], "cuda:1")
    moved = gr.to_device(values, "cuda:0")
    assert (emulator.waits, emulator.syncs.total()) == ([(0, 1), (1, 0)], 0)
    assert (moved.device.id, moved.tolist()) == (0, [1, 2])


def test_reading_back_waits_for_the_arrays_own_stream(emulator):
    with cupy.cuda.Device(1), cupy.cuda.Stream(non_blocking=True), cupy.cuda.Device(0):
        x = gr.constant(ROWS).to("cuda:1") * 1
        assert x.to("cpu").to_list() == x.to_list() == ROWS
        assert [host(row).tolist() for row in x] == [host(x[i]).tolist() for i in range(3)] == ROWS
        assert repr(x).startswith(f"<RaggedTensor {ROWS}")
        ids = gr.to_device([0, 2, 2], "cuda:1")
        assert host(gr.bincount(ids)).tolist() == [1, 0, 2]
        assert gr.sequence_mask(ids).shape == (3, 2)
        assert host(gr.unsorted_segment_sum(x.values, ids, 3)).tolist() == [1, 0, 5]
        assert gr.StructuredTensor.from_pyval([{"a": [1]}]).to("cuda:1").to_pyval() == [{"a": [1]}]


@pytest.mark.parametrize("encoding", ["row_splits", "row_lengths", "value_rowids"])
def test_a_stream_never_reads_an_encoding_that_another_may_still_be_building(gpu, encoding):
    read = getattr(gr.RowPartition.from_uniform_row_length(2, nrows=3, device=gpu), encoding)
    first = read()
    assert read() is first
    with cupy.cuda.Stream(non_blocking=True):
        own = read()
        assert own is not first and read() is own
        found = host(own)
    assert_same_bytes(found, host(first))


def test_each_stream_uploads_its_own_tables(gpu):
    table = cached_on_device(lambda device: gr.to_device([1, 2], device))
    first = table(gpu)
    with cupy.cuda.Stream(non_blocking=True):
        assert table(gpu) is table(gpu) is not first
    assert table(gpu) is first


@pytest.mark.parametrize(("value", "dtype"), [(2.0**63, "int64"), (2.0**64, "uint64")])
def test_a_float_just_beyond_an_integer_dtype_is_refused(device, value, dtype):
    with pytest.raises(ValueError, match="does not fit"):
        as_array(gr.to_device(np.array([1, value]), device), dtype=dtype)


def test_tensorflow_device_memory_is_taken_without_naming_a_stream(emulator):
    """This TensorFlow has no CUDA, so a stand-in wraps the emulator's array and refuses what it does."""
    array = gr.to_device([1, 2], "cuda:1")

    def export(*, stream=None):
        if stream is not None:
            raise RuntimeError("no export with a stream")
        return array.__dlpack__()

    tensor = types.SimpleNamespace(
        dtype=array.dtype,
        backing_device="GPU:1",
        __dlpack__=export,
        __dlpack_device__=array.__dlpack_device__,
    )
    assert _from_tensorflow(tensor).data.ptr == array.data.ptr
