"""Gives each process its share of a pipeline: by file for dask, and by element for torch's workers."""

from __future__ import annotations

import functools
import sys
from dataclasses import replace
from typing import Any

from gpuragged.data import ordering
from gpuragged.data.graph import Stage

_REASONS = {
    "unique": "it compares the elements of all files",
    "shuffle": "it mixes the elements of all files",
}


def by_file(stage: Stage) -> list[Stage]:
    """The pipeline once for each input file."""
    if stage.files:
        return [replace(stage, files=(name,)) for name in stage.files]
    if not stage.inputs:
        raise ValueError(f"{stage.name} reads no files, so there is nothing to share out: pass no client")
    if stage.group is None:
        reason = _REASONS.get(stage.name, "it depends on each element's position in the whole dataset")
        raise ValueError(
            f"{stage.name} cannot run on one file at a time, as {reason}. "
            "Apply it to the written files, or pass no client"
        )
    return [replace(stage, inputs=(share,)) for share in by_file(stage.inputs[0])]


def by_element(stage: Stage, shares: int, index: int, group: int = 1) -> Stage:
    """Deals the elements out as far upstream as it can, so that the work after that point is not repeated."""
    if stage.group is not None:
        return replace(stage, inputs=(by_element(stage.inputs[0], shares, index, group * stage.group),))
    return Stage("shard", functools.partial(ordering.shard, shares, index, group), (stage,))


def register_with_torch(cls: type) -> None:
    """A DataLoader iterates only over an IterableDataset. Whoever has one has imported torch."""
    if base := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
        base.register(cls)


def torch_worker(dataset: object) -> Any:
    """torch's facts about this process, if it is a worker of a DataLoader over `dataset`."""
    module = sys.modules.get("torch.utils.data")
    worker = module.get_worker_info() if module else None
    return worker if worker is not None and worker.dataset is dataset else None
