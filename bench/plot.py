"""A run as one picture: speed-up by op, and throughput against row length and size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib import colormaps, ticker
from matplotlib.figure import Figure

from gpuragged.bench.report import Record, input_name

_MARKERS = "osD^vP*X"


def _speed_ups(axes: Any, records: Sequence[Record]) -> None:
    ops = list(dict.fromkeys(record["op"] for record in records))
    for number, name in enumerate(dict.fromkeys(map(input_name, records))):
        own = [record for record in records if input_name(record) == name]
        places = [ops.index(record["op"]) for record in own]
        marker = _MARKERS[number % len(_MARKERS)]
        axes.plot([record["ratio"] for record in own], places, marker, label=name, alpha=0.8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(ops)), ops)
    axes.set(xscale="log", ylim=(len(ops) - 0.5, -0.5), xlabel="speed-up over the fastest peer")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    if ops:
        axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2, frameon=False)


def _throughput(axes: Any, records: Sequence[Record], place: Callable[[Record], float], copy: float) -> None:
    """One line for each op. Cases that fall on one place are averaged."""
    rates: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        moved = record["bytes_read"] + record["bytes_written"]
        rates[record["op"]][place(record)].append(max(moved, 1) / record["ours"]["seconds"] / 1e9)
    for number, (op, points) in enumerate(rates.items()):
        places = sorted(points)
        style = {"color": colormaps["tab10"](number % 10), "marker": _MARKERS[number // 10 % len(_MARKERS)]}
        axes.plot(places, [geometric_mean(points[p]) for p in places], label=op, markersize=4, **style)
    axes.axhline(copy / 1e9, color="black", linestyle="--", linewidth=1, label="copy")
    axes.set(xscale="log", ylim=(0, None), ylabel="GB/s")
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def plot(run: Record, path: Path) -> None:
    records = [record for record in run["results"] if record["ours"]["status"] == "ok"]
    ops = len({record["op"] for record in records})
    # A skewed input's mean length says little about its rows.
    even = [record for record in records if not record["shape"].startswith("skewed")]
    panels: list[tuple[str, list[Record], Callable[[Record], float]]] = []
    if len({record["shape"] for record in even}) > 1:
        largest = max(even, key=lambda record: record["values"])["size"]
        chosen = [record for record in even if record["size"] == largest]
        panels.append(
            (f"mean row length, at size {largest}", chosen, lambda r: float(f"{r['mean_length']:.1g}"))
        )
    if len({record["size"] for record in records}) > 1:
        values = {record["size"]: record["values"] for record in records}
        panels.append(("values", records, lambda record: values[record["size"]]))

    figure = Figure((6.5 + 5.5 * len(panels), max(2 + 0.25 * ops, 4.5)), layout="constrained")
    first, *others = figure.subplots(1, 1 + len(panels), squeeze=False)[0]
    _speed_ups(first, [record for record in records if "ratio" in record])
    for axes, (label, chosen, place) in zip(others, panels, strict=True):
        _throughput(axes, chosen, place, run["copy_bytes_per_second"]["warm"])
        axes.set_xlabel(label)
    if others:
        others[-1].legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    machine = run["machine"]
    figure.suptitle(
        f"gpuragged on {run['card'] or machine['processor'] + ', ' + str(machine['threads']) + ' threads'}"
    )
    figure.savefig(path, dpi=120)
