"""The stand-in for CuPy computes as NumPy does, refuses what CuPy refuses and counts syncs."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy as cp
import numpy as np
import pytest

from tests.emulator import Record, UndefinedOnDevice, plugged_in
from tests.emulator.machine import real_cupy
from tests.test_emulator import total


def evaluate(expression, xp=cp):
    """Evaluate an expression in which `d` is on the device and `h` on the host."""
    host = np.array([2, 0, 1, 1])
    return eval(expression, {"np": np, "cp": xp, "h": host, "d": xp.asarray(host.copy())})


@pytest.mark.parametrize(
    "expression",
    [
        "(1 - d * 2.5) // 2 + abs(-d) ** 2",
        "np.float32(1) < d",
        "np.exp(d).astype('f4').sum()",
        "np.concatenate([d, cp.cumsum(d[::-1])])",
        "cp.where(d > 0, d, -1).clip(0, 1)",
        "cp.diff(d, prepend=0)",
        "cp.stack([d, d], axis=1).T.reshape(-1).view('u1')",
        "cp.moveaxis(cp.broadcast_to(d, (3, 4)), 0, 1).max(axis=0, keepdims=True)",
        "d[d][None, 1:][0, 2]",
        "d[h] + d.take(d) + cp.repeat(d[:2], 2)",
        "cp.searchsorted(cp.sort(d), d, side='right')",
        "cp.lexsort(cp.stack([-d, d])) + d.argsort(kind='stable') + d.argmax()",
        "cp.einsum('i,j', d, d) @ cp.matmul(cp.eye(4), d)",
        "cp.full_like(d, 3) + cp.zeros_like(d, 'f4') + cp.full(4, d[0]) + cp.arange(4)",
        "(cp.add.at(d, d[1:] * 1, 5), cp.maximum.at(d, [3, 3], cp.arange(2) + 7), d)[2]",
        "cp.add(d, 1, out=d)",
        "cp.asarray(h.astype('>i4')) + cp.asarray([[1], [2]])",
        "divmod(d, 2)[1]",
    ],
)
def test_sync_free_operations_match_numpy(emulator, expression):
    result = evaluate(expression)
    assert isinstance(result, cp.ndarray)
    assert not emulator.syncs
    np.testing.assert_array_equal(result.get(), evaluate(expression, np), strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        "int(d[0])",
        "bool(d.any())",
        "d.get()",
        "d.tolist()",
        "d[d > 0]",
        "d[: d[0]]",
        "cp.nonzero(d)",
        "cp.unique(d)",
        "cp.bincount(d)",
        "cp.repeat(d, d)",
        "cp.where(d)",
        "repr(d)",
        "cp.cuda.get_current_stream().synchronize()",
    ],
)
def test_syncs_are_counted(emulator, expression):
    evaluate(expression)
    assert emulator.syncs.total() >= 1


@pytest.mark.parametrize(
    "expression",
    [
        "d + h",
        "h + d",
        "d + [1]",
        "np.asarray(d)",
        "h[d]",
        "memoryview(d)",
        "range(d[0])",
        "cp.zeros(d[0])",
        "cp.arange(d[0])",
        "cp.concatenate([d, h])",
        "cp.cumsum(h)",
        "cp.repeat(d, h)",
        "cp.searchsorted(d, h)",
        "d.max(initial=0)",
        "cp.add(d, d, where=d > 0)",
        "d.__setitem__(..., h)",
        "cp.add.at(d.astype('i1'), d, 1)",
        "cp.maximum.accumulate(d)",
        "cp.insert(d, 0, 1)",
        "d.flags.writeable",
        "cp.asarray(['a'])",
    ],
)
def test_what_cupy_refuses_is_refused(emulator, expression):
    with pytest.raises((TypeError, AttributeError, ValueError, NotImplementedError)):
        evaluate(expression)


@pytest.mark.parametrize("expression", ["d[d + 2]", "d.take(d + 2)", "d.__setitem__(d, cp.arange(4))"])
def test_what_cupy_leaves_undefined_is_reported(emulator, expression):
    with pytest.raises(UndefinedOnDevice):
        evaluate(expression)


def test_operators_defer_to_a_foreign_array_ufunc(emulator):
    class Foreign:
        def __array_ufunc__(self, ufunc, method, *inputs):
            return ufunc

    assert cp.ones(1) * Foreign() is np.multiply


def test_new_memory_is_aligned_poisoned_and_limited(emulator):
    assert np.isnan(cp.empty((2, 3), np.float32).get()).all()
    assert cp.empty(3, np.uint8).view(np.int8).get().min() > 100
    assert {(cp.ones(size, np.int8) + 1).data.ptr % 256 for size in range(1, 9)} == {0}
    with plugged_in(memory=1 << 30), Record() as record:
        gc.collect()
        free = cp.cuda.Device().mem_info[0]
        held = cp.empty(1000, np.uint8)[:1]
        assert cp.cuda.runtime.memGetInfo()[0] == free - 1000
        del held
        assert cp.cuda.runtime.memGetInfo()[0] == free
        with pytest.raises(cp.cuda.memory.OutOfMemoryError):
            cp.empty(free + 1, np.uint8)
    assert record.allocations == [1000]


def test_arrays_stay_on_their_device(emulator):
    with cp.cuda.Device(1):
        far = cp.ones(4, np.int32)
        assert total(far) == 4
        assert cp.from_dlpack(far).data.ptr == far.data.ptr
    assert far[1:].reshape(3, 1).device.id == 1
    for misuse in (total, cp.sum, cp.negative, lambda array: array.fill(0)):
        with pytest.raises(UndefinedOnDevice, match="on device 1, but the current device is 0"):
            misuse(far)
    assert cp.asarray(far).device.id == far.copy().device.id == 0


def test_each_thread_has_its_own_device_and_stream(emulator):
    def current():
        return cp.cuda.Device().id, cp.cuda.get_current_stream().ptr

    with cp.cuda.Device(1), cp.cuda.Stream() as stream, ThreadPoolExecutor(1) as pool:
        assert current() == (1, stream.ptr)
        assert pool.submit(current).result() == (0, 0)
    assert current() == (0, 0)


def test_a_copy_through_pinned_memory_waits_only_for_its_event(emulator):
    staging = np.frombuffer(cp.cuda.alloc_pinned_memory(24), np.int64, 3)
    staging[:] = [1, 2, 3]
    array, start = cp.empty(3, np.int64), cp.cuda.Event()
    start.record()
    array.set(staging)
    end = cp.cuda.get_current_stream().record(cp.cuda.Event())
    end.synchronize()
    assert emulator.syncs == {"synchronize": 1}
    assert cp.cuda.get_elapsed_time(start, end) > 0
    assert array.tolist() == [1, 2, 3]


def test_only_gpu_tests_see_a_device(backend, device):
    if backend == "cpu" and cp is not real_cupy:
        with pytest.raises(cp.cuda.runtime.CUDARuntimeError, match="InsufficientDriver"):
            cp.cuda.runtime.getDeviceCount()
    assert device == "cpu" or cp.cuda.runtime.getDeviceCount() >= 1


def test_a_script_can_install_the_emulator(emulator):
    script = "from tests import emulator; emulator.install(); import cupy; print(cupy.arange(4).sum())"
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "6\n"
