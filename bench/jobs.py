"""Our side of the cases that take more than one call, among them the jobs in examples/."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import gpuragged as gr
from gpuragged.bench import reference
from gpuragged.bench.inputs import CONTEXT, CSV_BATCH, DISCOUNT, SESSION_GAP

CSV_DTYPES = (np.int64, np.int64, np.float32, np.float32)


def mask(x: Any, cut: Any) -> Any:
    return gr.boolean_mask(x, (x if x.ndim == 2 else x[:, :, 0]) > cut)


def squash(x: Any) -> Any:
    batch = gr.BatchSquash(2)
    return batch.unflatten(batch.flatten(x))


def _energy(item: Any) -> list[Any]:
    return [(item * item).sum()]


def map_defun(slices: Any) -> Any:
    return gr.map_defun(_energy, [slices], [slices.dtype], [()])[0]


def parse_ids(cells: Any) -> Any:
    return gr.strings.to_number(gr.strings.split(cells, "|"), np.int64)


def csv_batches(path: Path) -> list[Any]:
    from gpuragged.data import CsvDataset

    return list(CsvDataset(path, CSV_DTYPES).batch(CSV_BATCH))


def llm_batch(documents: Any) -> Any:
    ends = gr.fill([len(documents), 1], gr.to_device(np.array(2), documents.device))
    tokens = gr.concat([documents, ends], axis=1)
    return gr.pack((tokens, gr.shift(tokens, -1, fill=-100)), CONTEXT, overflow="truncate", value=(0, -100))


def sessions(times: Any, users: Any) -> Any:
    _, visits = gr.group_by(users, times, order_by=times)
    return gr.split_rows(visits, gr.diff(visits) > SESSION_GAP).values.row_lengths()


def dimuon(muons: Any) -> Any:
    a, b = gr.combinations(muons[reference.is_good(muons)], 2)
    return gr.map_rows(reference.mass, a, b)[a["charge"] != b["charge"]]


def advantages(episode: Any) -> Any:
    return reference.zscore(gr.linear_scan(episode, DISCOUNT, reverse=True))


def edge_softmax(neighbours: Any, scores: Any) -> Any:
    def attention(row: Any) -> Any:
        score = gr.gather(scores, row)
        return gr.softmax(np.maximum(score, 0.2 * score))

    return gr.map_rows(attention, neighbours)
