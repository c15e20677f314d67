"""The stand-ins for `cupy.cuda`. Work runs at once, so streams and events only keep the books."""

import ctypes
import itertools
import time
import weakref

from . import machine
from .machine import this_thread

# Those of an A100, but with few multiprocessors, so that grids sized by them stay quick to run.
ATTRIBUTES = {
    "ComputeCapabilityMajor": 8,
    "ComputeCapabilityMinor": 0,
    "GlobalMemoryBusWidth": 5120,
    "L2CacheSize": 40 << 20,
    "MaxBlockDimX": 1024,
    "MaxBlockDimY": 1024,
    "MaxBlockDimZ": 64,
    "MaxGridDimX": 2**31 - 1,
    "MaxGridDimY": 65535,
    "MaxGridDimZ": 65535,
    "MaxRegistersPerBlock": 65536,
    "MaxSharedMemoryPerBlock": 48 << 10,
    "MaxSharedMemoryPerBlockOptin": 163 << 10,
    "MaxSharedMemoryPerMultiprocessor": 164 << 10,
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 2048,
    "MemoryClockRate": 1215000,
    "MultiProcessorCount": 2,
    "WarpSize": 32,
}
CUDA_VERSION = 13000


class Device:
    def __init__(self, device=None):
        self.id = machine.current_device() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        outer = this_thread.device
        self.use()
        this_thread.outer_devices.append(outer)
        return self

    def __exit__(self, *exception):
        this_thread.device = this_thread.outer_devices.pop()

    def use(self):
        machine.set_device(self.id)
        return self

    def synchronize(self):
        machine.require_device(self.id)
        machine.note_sync("synchronize")

    @property
    def attributes(self):
        machine.require_device(self.id)
        return dict(ATTRIBUTES)

    @property
    def compute_capability(self):
        return "{ComputeCapabilityMajor}{ComputeCapabilityMinor}".format_map(self.attributes)

    @property
    def mem_info(self):
        machine.require_device(self.id)
        return machine.memory_bytes - machine.used_bytes(self.id), machine.memory_bytes


class Event:
    done = True

    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._device = machine.current_device()
        self._timed = not disable_timing
        self._recorded_at = None

    def record(self, stream=None):
        if self._timed:
            self._recorded_at = time.perf_counter()

    def synchronize(self):
        machine.note_sync("synchronize")


def get_elapsed_time(start_event, end_event):
    """Milliseconds of emulation, which say nothing about a GPU."""
    if None in (start_event._recorded_at, end_event._recorded_at):
        raise machine.CUDARuntimeError(machine.INVALID_HANDLE)
    return 1000 * (end_event._recorded_at - start_event._recorded_at)


class Stream:
    done = True
    _handles = itertools.count(0x1000, 0x10)

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(self._handles)
        self.device_id = -1 if null else machine.current_device()
        self.is_non_blocking = non_blocking

    def __eq__(self, other):
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self):
        return self.ptr

    def __enter__(self):
        outer = machine.current_device(), get_current_stream()
        self.use()
        this_thread.outer_streams.append(outer)
        return self

    def __exit__(self, *exception):
        device, stream = this_thread.outer_streams.pop()
        this_thread.streams[device] = stream

    def use(self):
        device = machine.current_device()
        if self.device_id not in (-1, device):
            raise RuntimeError(f"This stream was created on device {self.device_id}, not on device {device}")
        this_thread.streams[device] = self
        return self

    def record(self, event=None):
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event):
        if not isinstance(event, Event):
            raise TypeError(f"expected an Event, got {type(event).__name__}")
        machine.note_wait(event._device)

    def synchronize(self):
        machine.note_sync("synchronize")


Stream.null = Stream(null=True)


def get_current_stream(device_id=-1):
    return this_thread.streams.get(machine.current_device() if device_id == -1 else device_id, Stream.null)


def alloc_pinned_memory(size):
    """Return a host buffer. As from CuPy's pool, it is rounded up in size and not cleared."""
    machine.current_device()
    rounded = max(512, 1 << (size - 1).bit_length())

    class PinnedMemoryPointer(ctypes.c_char * rounded):
        ptr = property(ctypes.addressof)

        def size(self):
            return rounded

    buffer = PinnedMemoryPointer()
    ctypes.memset(buffer, 0x7F, rounded)
    machine.pinned[buffer.ptr] = rounded
    weakref.finalize(buffer, machine.pinned.pop, buffer.ptr)
    return buffer


class MemoryPool:
    """Holds nothing back: freed memory returns to the device at once."""

    def used_bytes(self):
        return machine.used_bytes(machine.current_device())

    total_bytes = used_bytes

    def free_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self, stream=None):
        machine.current_device()


def get_device_count():
    machine.require_device()
    return machine.device_count


def get_device_properties(device):
    attributes = Device(device).attributes
    return {
        "name": b"Emulated GPU",
        "major": attributes["ComputeCapabilityMajor"],
        "minor": attributes["ComputeCapabilityMinor"],
        "totalGlobalMem": machine.memory_bytes,
        "multiProcessorCount": attributes["MultiProcessorCount"],
        "maxThreadsPerBlock": attributes["MaxThreadsPerBlock"],
        "maxThreadsPerMultiProcessor": attributes["MaxThreadsPerMultiProcessor"],
        "sharedMemPerBlock": attributes["MaxSharedMemoryPerBlock"],
        "sharedMemPerBlockOptin": attributes["MaxSharedMemoryPerBlockOptin"],
        "l2CacheSize": attributes["L2CacheSize"],
        "memoryBusWidth": attributes["GlobalMemoryBusWidth"],
        "warpSize": attributes["WarpSize"],
    }


# module -> its contents
MODULES = {
    "cupy.cuda": {
        "Device": Device,
        "Event": Event,
        "Stream": Stream,
        "alloc_pinned_memory": alloc_pinned_memory,
        "get_current_stream": get_current_stream,
        "get_device_id": machine.current_device,
        "get_elapsed_time": get_elapsed_time,
        "is_available": lambda: machine.device_count > 0,
    },
    "cupy.cuda.memory": {"OutOfMemoryError": machine.OutOfMemoryError},
    "cupy.cuda.pinned_memory": {"is_memory_pinned": machine.is_pinned},
    "cupy.cuda.driver": {"CUDADriverError": machine.real_cupy.cuda.driver.CUDADriverError},
    "cupy.cuda.nvrtc": {"getVersion": lambda: (CUDA_VERSION // 1000, 0)},
    "cupy.cuda.runtime": {
        "CUDARuntimeError": machine.CUDARuntimeError,
        "deviceSynchronize": lambda: Device().synchronize(),
        "driverGetVersion": lambda: CUDA_VERSION if machine.device_count else 0,
        "getDevice": machine.current_device,
        "getDeviceCount": get_device_count,
        "getDeviceProperties": get_device_properties,
        "is_hip": False,
        "memGetInfo": lambda: Device().mem_info,
        "runtimeGetVersion": lambda: CUDA_VERSION,
        "setDevice": machine.set_device,
    },
}
