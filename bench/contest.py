"""One case on one input: check every contestant, time them together, and give the record for the JSON."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuragged.bench import ours
from gpuragged.bench.cases import Case
from gpuragged.bench.checking import Checker
from gpuragged.bench.inputs import Inputs
from gpuragged.bench.peers.base import Peer, TooSlowError
from gpuragged.bench.rows import arrays_in
from gpuragged.bench.timing import Bandwidth, Effort, Entry, clocked, race, sample

Record = dict[str, Any]


def _failure(error: BaseException) -> Record:
    if isinstance(error, KeyboardInterrupt):
        raise error
    detail = f"{type(error).__name__}: {error}".strip().splitlines()[0][:200]
    if isinstance(error, MemoryError) or type(error).__name__ in (
        "OutOfMemoryError",
        "ResourceExhaustedError",
    ):
        return {"status": "out of memory", "detail": detail}
    if isinstance(error, TooSlowError):
        return {"status": "too slow", "detail": detail}
    return {"status": "n/a" if isinstance(error, NotImplementedError) else "failed", "detail": detail}


def _verdict(fault: str | None) -> Record:
    return {"status": "wrong", "detail": fault} if fault else {"status": "ok"}


def _address(array: Any) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def _traffic(case: Case, inputs: Sequence[Any], arguments: Sequence[Any], result: Any) -> tuple[int, int]:
    """The fewest bytes that must be read, and written. What the result shares with the input is free."""
    shared = {
        _address(array)
        for array, _ in arrays_in(ours.plain(tuple(a for a in arguments if type(a) is not list)))
    }
    given = {id(array): (array, is_splits) for array, is_splits in arrays_in(tuple(inputs))}.values()
    made = {_address(array): (array, is_splits) for array, is_splits in arrays_in(result)}
    new = [pair for address, pair in made.items() if address not in shared]
    splits = sum(array.nbytes for array, is_splits in given if is_splits)
    values = sum(
        int(np.strings.str_len(array).sum()) + 8 * len(array) if array.dtype.kind == "T" else array.nbytes
        for array, is_splits in given
        if not is_splits
    )
    values += sum(path.stat().st_size for path in inputs if isinstance(path, Path))
    kept = sum(array.nbytes for array, is_splits in new if not is_splits)
    read = splits + {"all": values, "kept": min(values, kept), "splits": 0}[case.reads]
    return read, sum(array.nbytes for array, _ in new)


def _extent(value: Any) -> int:
    if isinstance(value, Path):
        return value.stat().st_size
    return len(next(iter(value.values())) if isinstance(value, dict) else value)


def _refuse_if_slow(peer: Peer, method: Any, case: Case, data: Inputs, limit: float) -> None:
    if data.preview is None:
        return
    small = data.preview.of(case.inputs)
    scale = _extent(data.of(case.inputs)[0]) / _extent(small[0])
    entry = Entry(method, [peer.convert(value) for value in small].copy)
    with contextlib.suppress(NotImplementedError):  # it may yet apply to the whole
        if sample(entry, "cpu") * scale > limit and (seconds := sample(entry, "cpu") * scale) > limit:
            raise TooSlowError(f"about {seconds:.1f} s, going by the first rows")


def _fastest_way(peer: Peer, case: Case, data: Inputs, effort: Effort) -> tuple[Record, Entry | None, Any]:
    """Tries each of the peer's methods for the case. Gives the quickest, and its plain result."""
    record: Record = {"status": "n/a"}
    tried: dict[str, Record] = {}
    best: Entry | None = None
    best_result = None
    arguments: list[Any] = []
    for name, method in peer.methods(case.name).items():
        try:
            limit = max(5 * best.estimate, 2 * effort.seconds) if best else effort.longest
            _refuse_if_slow(peer, method, case, data, limit)
            arguments = arguments or [peer.convert(data.on_device(value)) for value in data.of(case.inputs)]
            entry = Entry(method, arguments.copy)
            seconds, result = clocked(partial(method, *arguments), peer.device)
            # A preview has warmed the method up, so a slow one need not run again.
            if seconds < effort.seconds or data.preview is None:
                seconds = min(sample(entry, peer.device) for _ in range(3 if seconds < 0.02 else 1))
            entry.estimate, tried[name] = seconds, {"seconds": seconds}
            if best is None or seconds < best.estimate:
                record, best, best_result = {"method": name}, entry, peer.plain(result)
            del result
        except BaseException as error:  # a panic in Polars is not an Exception
            if (failure := _failure(error))["status"] != "n/a":
                tried[name] = failure
    if tried:
        record = (record if best else next(iter(tried.values()))) | {"tried": tried}
    return record, best, best_result


def contest(
    case: Case, data: Inputs, peers: dict[str, Peer | None], copy: Bandwidth, effort: Effort
) -> Record:
    host = data.of(case.inputs)
    inputs, device = [data.on_device(value) for value in host], data.device
    first = next((array for array, is_splits in arrays_in(tuple(host)) if not is_splits), None)
    record: Record = {
        "computed_in": first.dtype.name if first is not None and first.dtype.kind != "T" else None
    }
    checker, fresh = Checker(case, host), ours.converted(inputs, device)
    cached = fresh()
    try:
        raw = case.ours(*cached)
        read, written = _traffic(case, host, cached, ours.plain(raw))
        result = ours.plain(case.checked(raw) if case.checked else raw)
    except Exception as error:
        return record | {"ours": _failure(error), "peers": {}}
    if case.note:
        record["note"] = case.note(raw)
    fault = checker.fault(result)
    entries = {"ours": Entry(case.ours, fresh), "cached": Entry(case.ours, cached.copy)}
    for entry in entries.values():
        entry.estimate = sample(entry, device)

    outcomes: dict[str, Record] = {}
    compared = False
    for name, peer in peers.items():
        if peer is None:
            outcomes[name] = {"status": "missing"}
            continue
        outcomes[name], way, theirs = _fastest_way(peer, case, data, effort)
        if way:
            entries[name] = way
            outcomes[name] |= _verdict(checker.fault(theirs))
            if outcomes[name]["status"] == "ok" and not (compared or fault):
                fault, compared = checker.disputed_fault(result, theirs), True
        del theirs
        peer.release()
    del raw, result

    timings = race(entries, device, effort)
    mine, cached_time = timings.pop("ours"), timings.pop("cached")
    for name, timing in timings.items():
        outcomes[name] |= timing._asdict()
    record |= {
        "ours": _verdict(fault) | mine._asdict() | {"cached_seconds": cached_time.seconds},
        "bytes_read": read,
        "bytes_written": written,
        "floor_seconds": copy.floor(read + written),
        "fresh_floor_seconds": copy.fresh_floor(read + written, written),
        "peers": outcomes,
    }
    if timings and not fault:
        fastest = min(timings, key=lambda name: timings[name].seconds)
        record |= {"fastest_peer": fastest, "ratio": timings[fastest].seconds / mine.seconds}
    return record
