"""The state of the emulated machine: its devices, their memory, and records of what happens on them."""

import collections
import contextlib
import itertools
import threading
import weakref

import cupy as real_cupy
import numpy as np

CUDARuntimeError = real_cupy.cuda.runtime.CUDARuntimeError
OutOfMemoryError = real_cupy.cuda.memory.OutOfMemoryError
INSUFFICIENT_DRIVER, INVALID_DEVICE, INVALID_HANDLE = 35, 101, 400
ALIGNMENT = 256
DEFAULT_MEMORY = 8 << 30

device_count = 0
memory_bytes = DEFAULT_MEMORY  # of each device
launch_seeds = itertools.count()


class UndefinedOnDevice(AssertionError):
    """Real CuPy would go on silently, with a result that nobody should rely on.

    Not an IndexError or ValueError, so that it cannot pass for the library's own check.
    """


class _PerThread(threading.local):
    def __init__(self):
        self.device = 0
        self.outer_devices = []
        self.streams = {}  # device -> its current stream
        self.outer_streams = []


this_thread = _PerThread()


@contextlib.contextmanager
def plugged_in(devices=2, memory=DEFAULT_MEMORY):
    """Give the machine `devices` GPUs of `memory` bytes each for the length of a block."""
    global device_count, memory_bytes, launch_seeds
    before = device_count, memory_bytes, this_thread.device
    device_count, memory_bytes, launch_seeds = devices, memory, itertools.count()
    try:
        yield
    finally:
        device_count, memory_bytes, this_thread.device = before


def require_device(device=0):
    if not device_count:
        raise CUDARuntimeError(INSUFFICIENT_DRIVER)
    if not 0 <= device < device_count:
        raise CUDARuntimeError(INVALID_DEVICE)


def current_device():
    require_device(this_thread.device)
    return this_thread.device


def set_device(device):
    require_device(device)
    this_thread.device = device


class Record:
    """What happened on the devices, from any thread, while this was the target of `with record:`."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.syncs = collections.Counter()  # cause -> how often the host waited for the device
        self.launches = []  # the name of each raw kernel launched, in order
        self.kernels = []  # each distinct one of them, with `source`, `name` and `options`
        self.allocations = []  # the size in bytes of each new device array
        self.waits = []  # (the device that waits, the device that it waits for), for each `wait_event`

    def __enter__(self):
        _records.append(self)
        return self

    def __exit__(self, *exception):
        _records.remove(self)


_records = []


def note_sync(cause, count=1):
    for record in _records:
        record.syncs.update([cause] * count)


def note_wait(awaited_device):
    for record in _records:
        record.waits.append((current_device(), awaited_device))


def note_launch(kernel):
    for record in _records:
        record.launches.append(kernel.name)
        if kernel not in record.kernels:
            record.kernels.append(kernel)


class Allocation:
    def __init__(self, device, nbytes):
        self.device = device
        self.nbytes = nbytes
        # (address, bytes, item size) of each view whose `data.ptr` was read, and so may reach a kernel.
        self.exposed = set()


_allocations = {}  # id of the NumPy array that owns the memory -> Allocation


pinned = {}  # address -> bytes, of each live buffer of pinned memory


def is_pinned(address):
    return any(start <= address < start + size for start, size in pinned.copy().items())


def live_allocations(device):
    return [allocation for allocation in _allocations.copy().values() if allocation.device == device]


def used_bytes(device):
    return sum(allocation.nbytes for allocation in live_allocations(device))


def allocate(shape, dtype, order="C"):
    """Return zeroed memory on the current device, as a NumPy array."""
    device = current_device()
    layout = np.broadcast_to(np.empty((), dtype), shape)
    used = used_bytes(device)
    if used + layout.nbytes > memory_bytes:
        raise OutOfMemoryError(layout.nbytes, used, 0)
    # The spare bytes also keep an overrun from landing in another array.
    owner = np.zeros(layout.nbytes + 2 * ALIGNMENT, np.uint8)
    _allocations[id(owner)] = Allocation(device, layout.nbytes)
    weakref.finalize(owner, _allocations.pop, id(owner))
    for record in _records:
        record.allocations.append(layout.nbytes)
    return np.ndarray(layout.shape, dtype, owner, -owner.ctypes.data % ALIGNMENT, order=order)


def allocation_of(array):
    """Return the allocation that a NumPy array is a view of, or None for host memory."""
    while getattr(array, "base", None) is not None:
        array = array.base
    return _allocations.get(id(array))
