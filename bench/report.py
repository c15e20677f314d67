"""The table and its summary."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    amount = seconds * scale
    return f"{amount:.{0 if amount >= 100 else 1 if amount >= 10 else 2}f} {unit}"


def input_name(record: Record) -> str:
    return f"{record['shape']} {record['dtype']} {record['size']}"


def case_name(record: Record) -> str:
    return f"{record['op']} on {input_name(record)}"


def is_faulty(record: Record) -> bool:
    return record["ours"]["status"] in ("wrong", "failed", "n/a")


def opening(run: Record) -> str:
    machine, device, copy = run["machine"], run["device"], run["copy_bytes_per_second"]
    where = run["card"] or f"{machine['processor']}, {machine['threads']} threads"
    return (
        f"gpuragged on {device} ({where})\n"
        f"A copy moves {copy['warm'] / 1e9:.1f} GB/s, read plus written, "
        f"and {copy['fresh'] / 1e9:.1f} GB/s into fresh memory."
    )


def _line(op: str, mine: Sequence[str], peers: Sequence[str], rest: str) -> str:
    widths = (9, 7, 9, 7, 9, 6, 9, 7)
    cells = [*map(str.rjust, mine, widths), *(cell.rjust(13) + " " for cell in peers)]
    return f"{op:<14}{''.join(cells)} {rest}".rstrip()


def heading(record: Record, peers: Sequence[str]) -> str:
    sizes = f"{record['values']:,} values in {record['rows']:,} rows, the longest of {record['longest']:,}"
    columns = ["ours", "spread", "cached", "GB/s", "floor", "copy", "fresh", "ratio"]
    return f"\n{input_name(record)}: {sizes}\n{_line('op', columns, peers, '')}"


def row(record: Record) -> str:
    mine = record["ours"]
    if mine["status"] != "ok":
        return f"{record['op']:<14}{mine['status'].upper()}: {mine['detail']}"
    seconds, floor = mine["seconds"], record["floor_seconds"]
    cells = [
        duration(seconds),
        f"{mine['spread']:.0%}",
        duration(mine["cached_seconds"]),
        f"{(record['bytes_read'] + record['bytes_written']) / seconds / 1e9:.1f}",
        duration(floor),
        f"{floor / seconds:.0%}",
        duration(record["fresh_floor_seconds"]),
        f"{record['ratio']:.2f}x" if "ratio" in record else "-",
    ]
    peers = [
        ("*" if name == record.get("fastest_peer") else "")
        + (duration(peer["seconds"]) if peer["status"] == "ok" else peer["status"])
        for name, peer in record["peers"].items()
    ]
    converted = record["computed_in"] not in (None, record["dtype"].partition("x")[0])
    remarks = [f"as {record['computed_in']}" if converted else None, record.get("note")]
    return _line(record["op"], cells, peers, "; ".join(filter(None, remarks)))


def summarise(records: Sequence[Record]) -> Record:
    ratios = [record["ratio"] for record in records if "ratio" in record]
    return {
        "compared": len(ratios),
        "geometric_mean": statistics.geometric_mean(ratios) if ratios else None,
        "losses": [case_name(record) for record in records if record.get("ratio", 1) < 1],
        "faults": [case_name(record) for record in records if is_faulty(record)],
    }


def closing(run: Record) -> str:
    summary, records = run["summary"], run["results"]
    lines = [
        "",
        "ours: the median, planning a fresh partition included. spread: between its quartiles.",
        "floor: the bytes that must move, at a copy's rate. copy: the floor as a share of our time.",
        "fresh: the floor with the result in fresh memory. ratio: the fastest peer's time (*) over ours.",
        "A peer that is wrong still counts as the fastest; its time is in the JSON.",
        "",
    ]
    for record in records:
        for name, peer in record["peers"].items():
            if peer["status"] in ("wrong", "failed"):
                lines.append(f"{name} {peer['status']}, {case_name(record)}: {peer['detail']}")
    if summary["compared"]:
        mean, count = summary["geometric_mean"], summary["compared"]
        lines.append(f"Geometric mean: {mean:.2f}x the fastest peer, over {count} case(s).")
        lines.append(f"Losses: {len(summary['losses']) or 'none'}")
    for record in sorted(records, key=lambda record: record.get("ratio", 1))[: len(summary["losses"])]:
        lines.append(f"  {record['ratio']:.2f}x {record['fastest_peer']}: {case_name(record)}")
    return "\n".join(lines)
