"""Moves nests to a device from a background thread. To a GPU, the copy overlaps the consumer's kernels."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import optree

from gpuragged.backend import Array
from gpuragged.composite import to_device
from gpuragged.data.pool import callers_cuda
from gpuragged.dispatch import backend_for, device_of
from gpuragged.partition import RowPartition
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import RaggedTensor
from gpuragged.text import Text, text_of

Copies = list[tuple[np.ndarray, Array]]  # from the host to the device

_ALIGNMENT = 256


class Mover:
    """`send` runs on the background thread, within `active`; `receive` runs on the consumer's."""

    def __init__(self, device: str | None) -> None:
        self.device = device
        self._callers_cuda = callers_cuda()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with self._callers_cuda():
            yield

    def send(self, nest: Any) -> Any:
        return nest if self.device is None else optree.tree_map(self._moved, nest)

    def receive(self, parcel: Any) -> Any:
        return parcel

    def _moved(self, leaf: Any) -> Any:
        return leaf if device_of(leaf) in (None, self.device) else to_device(leaf, self.device)


class _Staging:
    """Pinned memory, and the event after which the copy engine has finished reading it."""

    memory: np.ndarray = np.empty(0, np.uint8)
    drained: Any = None

    def wait(self) -> None:
        if self.drained is not None:
            self.drained.synchronize()


class Uploader(Mover):
    """CuPy's pool hands out a freed block again at once, trusting the order of the stream that allocated it.

    So the targets are allocated under the consumer's stream, where the consumer's own arrays live, and the
    copy stream first waits for all that the consumer has queued: those kernels may still read the memory.
    """

    device: str

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._backend = backend_for(device)
        self._cuda = self._backend.xp.cuda
        with self._backend.active():
            self._home = self._cuda.get_current_stream()
            self._copier = self._cuda.Stream(non_blocking=True)
        self._consumers = {self._home.ptr: self._home}
        self._stagings = collections.deque([_Staging(), _Staging()])  # one fills while the other drains

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with self._backend.active(), self._home:
            try:
                yield
            finally:
                self._copier.synchronize()  # from here on, the stagings and unclaimed targets may be freed
                self._stagings.clear()

    def send(self, nest: Any) -> Any:
        copies: Copies = []
        moved = optree.tree_map(lambda leaf: self._planned(leaf, copies), nest)
        self._stagings.rotate()
        staging = self._stagings[0]
        staging.wait()
        starts = np.cumsum([0, *(-(-host.nbytes // _ALIGNMENT) * _ALIGNMENT for host, _ in copies)]).tolist()
        if starts[-1] > len(staging.memory):
            staging.memory = np.frombuffer(self._cuda.alloc_pinned_memory(starts[-1]), np.uint8)
        for stream in list(self._consumers.values()):
            self._copier.wait_event(stream.record(self._event()))
        for (host, target), start in zip(copies, starts, strict=False):
            pinned = staging.memory[start : start + host.nbytes].view(target.dtype).reshape(host.shape)
            pinned[...] = host
            target.set(pinned, stream=self._copier)
        staging.drained = self._copier.record(self._event())
        return moved, staging.drained

    def receive(self, parcel: Any) -> Any:
        nest, arrived = parcel
        with self._backend.active():
            stream = self._cuda.get_current_stream()
            self._consumers.setdefault(stream.ptr, stream)
            stream.wait_event(arrived)
        return nest

    def _event(self) -> Any:
        return self._cuda.Event(block=True, disable_timing=True)

    def _planned(self, leaf: Any, copies: Copies) -> Any:
        """The leaf on the device, with arrays that are yet to be filled."""
        if isinstance(leaf, np.ndarray | np.generic):
            return self._target(np.asarray(leaf), copies)
        if device_of(leaf) != "cpu":
            return self._moved(leaf)
        if isinstance(leaf, RaggedTensor):
            return RaggedTensor(self._planned(leaf.values, copies), self._rows(leaf.partition, copies))
        if isinstance(leaf, Text):
            return text_of(self._target(leaf.utf8, copies), self._rows(leaf.partition, copies), leaf.shape)
        if isinstance(leaf, StructuredTensor):
            fields = {name: self._planned(field, copies) for name, field in leaf.flat_fields.items()}
            partitions = [self._rows(rows, copies) for rows in leaf.row_partitions]
            return StructuredTensor(fields, leaf.nrows(), partitions, self.device)
        return self._moved(leaf)

    def _rows(self, rows: RowPartition, copies: Copies) -> RowPartition:
        """The longest row is found on the host, which spares the consumer a sync."""
        splits = None if rows.is_uniform() else self._target(rows.splits, copies)
        return RowPartition(
            self._backend, rows.count, rows.total, splits, rows.longest, rows.uniform, rows.dtype
        )

    def _target(self, host: np.ndarray, copies: Copies) -> Array:
        if host.dtype.kind in "MmOSTU":
            fix = ": convert it first, as with .astype('int64')" if host.dtype.kind in "Mm" else ""
            raise TypeError(f"a GPU cannot hold an array of {host.dtype}{fix}")
        target = self._backend.empty(host.shape, host.dtype.newbyteorder("="))
        if host.size:
            copies.append((host, target))
        return target


def mover_to(device: str | None) -> Mover:
    return Mover(device) if device in (None, "cpu") else Uploader(str(device))
