"""Writes a dataset as Parquet parts, here or on a dask cluster."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from typing import Any

import optree
import pyarrow as pa
import pyarrow.parquet as pq

from gpuragged.data import batching, leaves, sharing, specs
from gpuragged.data.blocks import Block, Columns, join
from gpuragged.data.errors import Dropped, Failure
from gpuragged.data.graph import Stage, Stream
from gpuragged.interop.arrow import to_table
from gpuragged.interop.files import written_atomically
from gpuragged.rows.nodes import INT64
from gpuragged.structured import StructuredTensor

_PART = re.compile(r"part-\d+\.parquet")
_GROUP_BYTES = 32 << 20
_OBJECT_BYTES = 200  # about what Python spends on holding one tensor


def write_parquet(stage: Stage, folder: str, client: Any, overwrite: bool) -> list[str]:
    """The parts wait in a hidden folder until all are complete, so a failed run leaves `folder` as it was."""
    shares = None if client is None else sharing.by_file(stage)
    os.makedirs(folder, exist_ok=True)
    earlier = [name for name in os.listdir(folder) if _PART.fullmatch(name)]
    if earlier and not overwrite:
        raise FileExistsError(
            f"{folder} already holds {len(earlier)} part(s): pass overwrite=True to replace them"
        )
    staging = os.path.join(folder, f".writing-{uuid.uuid4().hex}")
    os.mkdir(staging)
    try:
        digits = max(5, len(str(len(shares or ()))))
        names = [f"part-{index:0{digits}}.parquet" for index in range(len(shares or [stage]))]
        paths = [os.path.join(staging, name) for name in names]
        written = (
            [_write_part(stage, paths[0])[0]] if shares is None else _on_cluster(client, stage, shares, paths)
        )
        names = [name for name, wrote in zip(names, written, strict=True) if wrote]
        for name in names:
            os.replace(os.path.join(staging, name), os.path.join(folder, name))
        for name in set(earlier) - set(names):
            os.remove(os.path.join(folder, name))
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return [os.path.join(folder, name) for name in names]


def _on_cluster(client: Any, stage: Stage, shares: list[Stage], paths: list[str]) -> list[bool]:
    futures = [client.submit(_write_part, *task, pure=False) for task in zip(shares, paths, strict=True)]
    try:
        results = client.gather(futures)
    finally:
        client.cancel(futures)
    for index, tally in enumerate(stage.tallies()):
        tally.latest = Dropped()
        for _, dropped in results:
            tally.latest.add(dropped[index].count, dropped[index].causes)
    return [wrote for wrote, _ in results]


def _write_part(stage: Stage, path: str) -> tuple[bool, list[Dropped]]:
    """Whether there was anything to write, and what was dropped. A second attempt replaces the first."""
    if not os.path.isdir(os.path.dirname(path)):
        raise FileNotFoundError(
            f"this worker cannot see {os.path.dirname(path)}: write to a shared file system"
        )
    run, spec = stage.start(), specs.known(stage)
    with contextlib.closing(stage.open(run)) as stream, contextlib.ExitStack() as files:
        writer = None
        for block in _row_groups(stream):
            table = _table(batching.Ragged(INT64).stack(block, spec))
            if writer is None:
                file = files.enter_context(written_atomically(path))
                writer = files.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(_with_schema(table, writer.schema))
    return writer is not None, list(run.dropped.values())


def _row_groups(stream: Stream) -> Iterator[Block]:
    held: list[Block] = []
    size = 0
    for piece in stream:
        if isinstance(piece, Failure):
            raise piece.error
        held.append(piece)
        nest: Any = piece.columns if isinstance(piece, Columns) else list(piece)
        tensors: list[Any] = optree.tree_leaves(nest)
        size += sum(map(leaves.nbytes, tensors)) + _OBJECT_BYTES * len(tensors)
        if size >= _GROUP_BYTES:
            yield join(held)
            held, size = [], 0
    if held:
        yield join(held)


def _table(nest: Any) -> pa.Table:
    columns = _as_records(optree.tree_map(leaves.on_host, nest))
    is_table = isinstance(columns, StructuredTensor) and columns.rank == 1
    return to_table(columns if is_table else {"value": columns})


def _as_records(nest: Any) -> Any:
    """Dicts and tuples of columns as records, and a tensor as it is."""
    if isinstance(nest, tuple):
        names = getattr(nest, "_fields", None) or [f"column{position}" for position in range(len(nest))]
        nest = dict(zip(names, nest, strict=True))
    if not isinstance(nest, dict):
        return nest
    return StructuredTensor.from_fields({name: _as_records(part) for name, part in nest.items()}, [None])


def _with_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema != schema:
        raise ValueError(
            f"the elements change type midway, from {schema.types} to {table.schema.types}: "
            "give map or from_generator an output_signature"
        )
    return table
