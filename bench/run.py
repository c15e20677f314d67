"""`gpuragged bench`: from the options to the table, the JSON and the plot."""

from __future__ import annotations

import argparse
import datetime
import importlib.util
import itertools
import json
import os
import sys
import tempfile
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from gpuragged.bench import machine, report, sources, timing
from gpuragged.bench.cases import CASES, FAMILIES, Case
from gpuragged.bench.contest import contest
from gpuragged.bench.inputs import Inputs
from gpuragged.bench.peers import PEERS, load_peer
from gpuragged.bench.report import Record
from gpuragged.bench.rows import Rows, UsageError
from gpuragged.dispatch import backend_for, best_device, resolve_device


class Workload(NamedTuple):
    shape: str
    size: str
    vectors: bool
    make: Callable[[], Rows]


def listing() -> str:
    lists = {family: [case.name for case in cases] for family, cases in FAMILIES.items()}
    lists |= {f"{kind} peers": list(names) for kind, names in PEERS.items()}
    lists["shapes"] = [*sources.MEAN_LENGTHS, "stdlib"]
    return "\n".join(
        textwrap.fill(", ".join(names), 100, initial_indent=f"{title + ':':<13}", subsequent_indent=" " * 13)
        for title, names in lists.items()
    )


def _cases(names: Sequence[str]) -> list[Case]:
    groups = {name: [case] for name, case in CASES.items()} | FAMILIES | {"all": list(CASES.values())}
    if unknown := [name for name in names if name not in groups]:
        raise UsageError(
            f"--ops: there is no op or family {unknown[0]!r}; `gpuragged bench --list` names them"
        )
    return list({case.name: case for name in names for case in groups[name]}.values())


def _peer_names(names: Sequence[str] | None, kind: str) -> list[str]:
    if names == ["none"]:
        return []
    if unknown := [name for name in names or () if name not in PEERS[kind]]:
        raise UsageError(
            f"--peers: {unknown[0]!r} is not a {kind} peer: choose {', '.join(PEERS[kind])} or none"
        )
    return list(names or PEERS[kind])


def _workloads(options: argparse.Namespace, kind: str) -> list[Workload]:
    if options.file and options.shapes:
        raise UsageError("give a FILE or --shapes, not both")
    if options.column is not None and not options.file:
        raise UsageError("--column needs a FILE")
    usual = {"cpu": ("10M", "1M"), "cuda": ("256M", "32M")}[kind][options.quick]
    sizes = {text: sources.parse_size(text) for text in options.sizes or [usual]}
    items = [sources.parse_item(text) for text in options.dtypes or ()]
    floats = [sources.parse_item("float32")]
    real: dict[str, Rows] = {}
    if options.file:
        name, real[name] = sources.read_file(options.file, options.column)
        shapes: dict[str, tuple[str, float]] = {name: (name, 0)}
        if not options.sizes:
            whole = sources.Size(len(real[name]), in_rows=True)
            sizes = (
                sizes if options.quick and real[name].values.size > sizes[usual].amount else {"whole": whole}
            )
    else:
        shapes = {text: sources.parse_shape(text) for text in options.shapes or ["stdlib"]}
        real = {"stdlib": sources.standard_library()} if "stdlib" in shapes else {}
    workloads = []
    for (name, shape), (label, size) in itertools.product(shapes.items(), sizes.items()):
        as_read = name in real and (options.file or kind == "cpu")
        for item in items or ([None] if as_read else floats):  # type: ignore[list-item]
            make = partial(sources.resized, real[name]) if name in real else partial(sources.made_up, *shape)
            workloads.append(Workload(name, label, bool(item and item.width), partial(make, size, item)))
    return workloads


def _check_outputs(options: argparse.Namespace) -> None:
    """Before the run, so that its minutes are not lost."""
    for path in filter(None, (options.json, options.plot)):
        if (
            path.is_dir()
            or not path.parent.is_dir()
            or not os.access(path if path.exists() else path.parent, os.W_OK)
        ):
            raise UsageError(f"cannot write to {path}")
        if options.file and path.resolve() == options.file.resolve():
            raise UsageError(f"{path} is the file to be read, so it cannot take the results")
    if options.plot and options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"--plot: {options.plot} must end in .png, .svg or .pdf")
    if options.plot and not importlib.util.find_spec("matplotlib"):
        raise UsageError("--plot needs Matplotlib: pip install matplotlib")


def _described(workload: Workload, rows: Rows) -> Record:
    return {
        "shape": workload.shape,
        "dtype": "x".join([rows.values.dtype.name, *map(str, rows.values.shape[1:])]),
        "size": workload.size,
        "values": rows.values.size,
        "rows": len(rows),
        "mean_length": len(rows.values) / len(rows),
        "longest": int(rows.lengths.max()),
    }


def bench(options: argparse.Namespace) -> int:
    try:
        device = resolve_device(options.device) if options.device else best_device()
    except (ValueError, RuntimeError) as error:
        raise UsageError(str(error)) from error
    kind = device.partition(":")[0]
    cases = _cases(options.ops or (["headline"] if options.quick else ["headline", "engine"]))
    names = _peer_names(options.peers, kind)
    _check_outputs(options)
    plan = [(load, [c for c in cases if c.vectors or not load.vectors]) for load in _workloads(options, kind)]
    if not (total := sum(len(chosen) for _, chosen in plan)):
        raise UsageError("none of these ops applies to rows of vectors")

    effort, about = timing.QUICK if options.quick else timing.FULL, machine.describe()
    records: list[Record] = []
    run: Record = {
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": device,
        "card": about["cards"].get(device),
        "machine": {key: value for key, value in about.items() if key != "kernel_cache"},
        "results": records,
    }
    with (
        backend_for(device).active(),
        np.errstate(all="ignore"),
        tempfile.TemporaryDirectory() as scratch,
        tqdm(total=total, unit="case", leave=False, disable=None) as progress,
    ):
        copy = timing.copy_bandwidth(device, about["threads"], effort)
        run["copy_bytes_per_second"] = copy._asdict()
        progress.write(report.opening(run))
        peers = {name: load_peer(name, device) for name in names}
        for workload, chosen in plan:
            rows = workload.make()
            if not rows.values.size:
                raise UsageError(f"{workload.shape} at size {workload.size} holds no values")
            data, described = Inputs(rows, device, Path(scratch)), _described(workload, rows)
            progress.write(report.heading(described, names))
            for case in chosen:
                progress.set_description(case.name)
                records.append({"op": case.name} | described | contest(case, data, peers, copy, effort))
                progress.write(report.row(records[-1]))
                sys.stdout.flush()
                progress.update()
                run["summary"] = report.summarise(records)
                if options.json:  # after each case, so that a run that is stopped keeps its figures
                    options.json.write_text(json.dumps(run, indent=1) + "\n")
    print(report.closing(run))
    if options.plot:
        from gpuragged.bench.plot import plot

        plot(run, options.plot)
    for record in filter(report.is_faulty, records):
        print(
            f"gpuragged: OUR FAULT in {report.case_name(record)}: {record['ours']['detail']}", file=sys.stderr
        )
    return int(bool(run["summary"]["faults"]))
