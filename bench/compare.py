"""Two runs, side by side."""

from __future__ import annotations

import json
from pathlib import Path

from gpuragged.bench.report import Record, case_name, duration
from gpuragged.bench.rows import UsageError

_LEAST_NOISE = 0.05  # runs differ by more than the samples within one do


def _load(path: Path) -> tuple[str, dict[str, Record]]:
    """Where a run was made, and our outcome of each case."""
    try:
        run = json.loads(path.read_bytes())
        outcomes = {case_name(record): record["ours"] for record in run["results"]}
        if not all(o["seconds"] > 0 <= o["spread"] for o in outcomes.values() if o["status"] == "ok"):
            raise ValueError("a time is not positive")
        return run["card"] or f"{run['machine']['processor']} x {run['machine']['threads']}", outcomes
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is not from `gpuragged bench --json`") from error


def compare(old_path: Path, new_path: Path) -> int:
    """Prints each shared case. Gives 1 if any is no longer right, or slower by more than the two spreads."""
    (old_machine, old), (new_machine, new) = _load(old_path), _load(new_path)
    if not (shared := [name for name in new if name in old]):
        raise UsageError(f"{old_path} and {new_path} have no case in common")
    if old_machine != new_machine:
        print(f"These runs are from different machines: {old_machine}, and {new_machine}.")
    regressions, width = 0, max(map(len, shared))
    for name in shared:
        before, after = old[name], new[name]
        if before["status"] == after["status"] == "ok":
            change = after["seconds"] / before["seconds"]
            noise = 1 + max(before["spread"] + after["spread"], _LEAST_NOISE)
            worse, better = change > noise, change < 1 / noise
            text = f"{duration(before['seconds']):>9} -> {duration(after['seconds']):>9} {change - 1:+6.0%}"
        else:
            better = after["status"] == "ok"
            worse = not better and (before["status"] == "ok" or after["status"] in ("wrong", "failed"))
            text = f"{before['status']:>9} -> {after['status']:>9}"
        regressions += worse
        print(f"{name:<{width}} {text}{'  REGRESSION' if worse else '  better' if better else ''}")
    unshared = len(old) + len(new) - 2 * len(shared)
    print(f"{regressions} regression(s) in {len(shared)} shared case(s); {unshared} are in one run only.")
    return int(regressions > 0)
