"""Clocks, interleaved sampling, and the copy that sets the floor."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuragged.dispatch import backend_for

Key = TypeVar("Key", bound=Hashable)
_SHORTEST_SAMPLE, _MOST_CALLS = 2e-3, 200
_ONE_SAMPLE = 1.0  # seconds: a longer call is not repeated


class Effort(NamedTuple):
    rounds: int
    seconds: float  # a contestant sits out the later rounds once it has had this long
    longest: float  # a peer that is expected to take more seconds than this is not run
    pause: float  # for the last contestant's threads to stop spinning
    copy_bytes: int


FULL, QUICK = Effort(9, 1.0, 30, 0.02, 1 << 28), Effort(5, 0.1, 1.5, 0.005, 1 << 26)


@dataclass
class Entry:
    """One way to compute a result. Its arguments are made outside the timing, anew for each call."""

    function: Callable[..., Any]
    arguments: Callable[[], Sequence[Any]] = tuple
    estimate: float = 0.0  # seconds, once it is warm


class Timing(NamedTuple):
    seconds: float  # the median
    spread: float  # between the quartiles, as a part of the median
    samples: int


def clocked(work: Callable[[], Any], device: str) -> tuple[float, Any]:
    """The seconds that `work` takes, by events on a GPU, and its result."""
    if device == "cpu":
        began = time.perf_counter()
        result = work()
        return time.perf_counter() - began, result
    cuda = backend_for(device).xp.cuda
    start, stop = cuda.Event(), cuda.Event()
    cuda.Device().synchronize()
    start.record()
    result = work()
    stop.record()
    stop.synchronize()
    return cuda.get_elapsed_time(start, stop) / 1e3, result


def sample(entry: Entry, device: str) -> float:
    """Seconds for each call, freeing its result included. Quick calls are timed in a batch."""
    calls = min(int(_SHORTEST_SAMPLE / entry.estimate) + 1, _MOST_CALLS) if entry.estimate else 1
    function, batch = entry.function, [entry.arguments() for _ in range(calls)]

    def work() -> None:
        for arguments in batch:
            function(*arguments)

    if calls > 1:  # the pause has let the caches go cold and the threads sleep
        function(*entry.arguments())
    gc.disable()
    try:
        return clocked(work, device)[0] / calls
    finally:
        gc.enable()


def race(entries: dict[Key, Entry], device: str, effort: Effort) -> dict[Key, Timing]:
    """Times warm entries in turn, round after round, so that the machine's drift falls on all alike."""
    samples: dict[Key, list[float]] = {key: [] for key in entries}
    for _ in range(effort.rounds):
        for key, entry in entries.items():
            taken = samples[key]
            if entry.estimate > _ONE_SAMPLE:
                taken[:] = [entry.estimate]
            elif len(taken) < 3 or sum(taken) < effort.seconds:
                time.sleep(effort.pause if device == "cpu" else 0)
                taken.append(sample(entry, device))
    quartiles = {key: np.percentile(taken, [25, 50, 75]).tolist() for key, taken in samples.items()}
    return {
        key: Timing(mid, (high - low) / mid, len(samples[key])) for key, (low, mid, high) in quartiles.items()
    }


class Bandwidth(NamedTuple):
    """Bytes read and written in a second, by a copy."""

    warm: float
    fresh: float  # into newly allocated memory, whose pages the system must first supply

    def floor(self, moved: int) -> float:
        return moved / self.warm

    def fresh_floor(self, moved: int, written: int) -> float:
        return self.floor(moved) + 2 * written * max(1 / self.fresh - 1 / self.warm, 0)


def copy_bandwidth(device: str, threads: int, effort: Effort) -> Bandwidth:
    xp, size = backend_for(device).xp, effort.copy_bytes
    source, target = xp.ones(size, np.uint8), xp.ones(size, np.uint8)
    shares = [slice(size * n // threads, size * (n + 1) // threads) for n in range(threads)]
    with ThreadPoolExecutor(threads) as pool:

        def copy(out: Any) -> None:
            if device == "cpu":
                list(pool.map(lambda share: np.copyto(out[share], source[share]), shares))
            else:
                xp.copyto(out, source)

        entries = {
            "warm": Entry(lambda: copy(target)),
            "fresh": Entry(lambda: copy(xp.empty(size, np.uint8))),
        }
        timings = race(entries, device, effort)
    return Bandwidth(*(2 * size / timing.seconds for timing in timings.values()))
