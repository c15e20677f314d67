"""The table of cases. A peer takes part in one by having a method of its name."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

import gpuragged as gr
from gpuragged.bench import jobs
from gpuragged.bench import reference as ref
from gpuragged.bench.inputs import CONTEXT, DISCOUNT, TOP, VOCABULARY
from gpuragged.bench.reference import Function, each, mapped, reduced
from gpuragged.bench.rows import splits_of
from gpuragged.partition import RowPartition


@dataclass(frozen=True)
class Case:
    name: str
    inputs: str  # attributes of `Inputs`
    ours: Function
    row: Function | None = None  # the reference for one row: of its number and the inputs
    _: KW_ONLY
    whole: Function | None = None  # or for the whole result: of the inputs
    # How floats may stray: not at all, as sums of the input's values do, or by a part of their own size.
    rounding: Literal["none", "sums", "relative"] = "none"
    # What the floor counts as read: all the input, only the values in the result, or only the splits.
    reads: Literal["all", "kept", "splits"] = "all"
    vectors: bool = True  # whether it applies to rows of vectors
    checked: Function | None = None  # from our result to what is compared, outside the timing
    note: Function | None = None  # from our result to a remark for the table


Rounded = partial(Case, rounding="sums")
Relative = partial(Case, rounding="relative")
Partial = partial(Case, reads="kept")
Scalar = partial(Case, vectors=False)


def _along(function: Function) -> Function:
    return partial(function, axis=1)


def _down(function: Function, **options: Any) -> Function:
    return mapped(partial(function, axis=0, **options))


_PACKED: dict[str, Any] = {"checked": gr.unpack, "note": lambda packed: f"bins {packed.fill_rate:.1%} full"}

# fmt: off
FAMILIES: dict[str, list[Case]] = {
    "headline": [
        Rounded("sum", "numbers", _along(gr.reduce_sum), reduced(np.sum)),
        Case("max", "x", _along(gr.reduce_max), reduced(np.max)),
        Rounded("variance", "floats", _along(gr.reduce_variance), reduced(np.var)),
        Relative("softmax", "floats", _along(gr.softmax), mapped(ref.softmax)),
        Rounded("centre", "floats", partial(gr.map_rows, ref.centre), mapped(ref.centre)),
        Rounded("cumsum", "numbers", _along(gr.cumsum), _down(np.cumsum)),
        Partial("pad", "x width", partial(gr.pad, truncate="right"), each(ref.padded)),
        Case("gather", "x order", gr.gather, lambda i, x, order: x[order[i]]),
        Partial("slice", "x", lambda x: x[:, 1:], each(lambda row: row[1:])),
        Case("mask", "x cut", jobs.mask, each(lambda row, cut: row[ref.leading(row) > cut])),
        Case("concat", "x other", lambda *both: gr.concat(both, 1), each(lambda *both: np.concatenate(both))),
        Case("sort", "x", _along(gr.sort), _down(np.sort)),
        Case("top_k", "x", lambda x: gr.top_k(x, TOP, axis=1).values, mapped(ref.top)),
    ],
    "engine": [
        Rounded("zscore", "floats", partial(gr.map_rows, ref.zscore), mapped(ref.zscore)),
        Partial("to_tensor", "x width", lambda x, width: x.to_tensor(shape=[None, width, *x.shape[2:]]),
                each(ref.padded)),
        Partial("from_tensor", "dense clipped", gr.RaggedTensor.from_tensor,
                lambda i, dense, lengths: dense[i, : lengths[i]]),
        Case("min", "x", _along(gr.reduce_min), reduced(np.min)),
        Rounded("mean", "floats", _along(gr.reduce_mean), reduced(np.mean)),
        Rounded("broadcast", "numbers per_row", lambda x, y: x * y[:, None], lambda i, x, y: x[i] * y[i]),
        Case("merge_dims", "nested", lambda x: x.merge_dims(1, 2), reads="splits",
             row=lambda i, x: np.concatenate([x.values[j] for j in range(*x.splits[i : i + 2])])),
        Case("to_row_ids", "x", lambda x: x.value_rowids(), reads="splits",
             whole=lambda x: np.arange(len(x)).repeat(x.lengths)),
        Case("from_row_ids", "row_ids count", lambda *ids: RowPartition.from_value_rowids(*ids).row_splits(),
             whole=lambda ids, count: splits_of(np.bincount(ids, minlength=count))),
        Case("from_lengths", "lengths", lambda n: RowPartition.from_row_lengths(n).row_splits(),
             whole=splits_of),
    ],
    "reductions": [
        Rounded("std", "floats", _along(gr.reduce_std), reduced(np.std)),
        Rounded("logsumexp", "floats", _along(gr.reduce_logsumexp), reduced(ref.logsumexp)),
        Case("argmax", "x", _along(gr.argmax), reduced(np.argmax)),
        Case("any", "x cut", lambda x, cut: gr.reduce_any(x > cut, 1), each(lambda x, cut: (x > cut).any(0))),
        Rounded("sum_axis0", "numbers", partial(gr.reduce_sum, axis=0), whole=ref.column_sums),
        Rounded("segment_sum", "flat keys count", gr.unsorted_segment_sum, whole=ref.summed_by),
        Scalar("bincount", "ids", partial(gr.bincount, minlength=VOCABULARY),
               whole=lambda ids: np.bincount(ids.values, minlength=VOCABULARY)),
        Rounded("embedding_bag", "ids table", lambda ids, table: gr.embedding_bag(table, ids), vectors=False,
                row=each(lambda ids, table: np.bincount(ids, minlength=VOCABULARY) @ ref.wide(table))),
    ],
    "scans": [
        Case("cummax", "x", _along(gr.cummax), _down(np.maximum.accumulate)),
        Rounded("log_softmax", "floats", _along(gr.log_softmax), mapped(lambda x: x - ref.logsumexp(x))),
        Rounded("linear_scan", "floats", partial(gr.linear_scan, decay=DISCOUNT, reverse=True),
                mapped(ref.discounted), vectors=False),
        Case("shift", "x", _along(gr.shift), mapped(lambda row: np.insert(row[:-1], 0, 0, axis=0))),
        Rounded("diff", "numbers", _along(gr.diff), mapped(lambda x: np.diff(x, axis=0, prepend=x[:1]))),
        Scalar("local_index", "x", gr.local_index, each(lambda row: np.arange(len(row))), reads="splits"),
    ],
    "elementwise": [
        Rounded("add", "numbers twin", lambda x, y: x + y, each(np.add)),
        Rounded("scale", "numbers", lambda x: x * 3, each(lambda row: row * 3)),
        Relative("tanh", "floats", np.tanh, each(np.tanh)),
        Case("where", "x cut", lambda x, cut: gr.where(x > cut, x, 0),
             each(lambda row, cut: np.where(row > cut, row, 0))),
    ],
    "structure": [
        Partial("head", "x half", lambda x, stop: x[:, :stop], each(lambda row, stop: row[:stop])),
        Case("reverse", "x", lambda x: gr.reverse(x, [1]), each(lambda row: row[::-1])),
        Case("tile", "x", lambda x: gr.tile(x, [1, 2, 1][: x.ndim]), each(lambda x: np.concatenate([x, x]))),
        Case("append", "x other", lambda *both: gr.concat(both, 0), whole=ref.appended),
        Case("range", "lengths", gr.range, lambda i, lengths: np.arange(lengths[i])),
        Case("sequence_mask", "clipped width", gr.sequence_mask, lambda i, n, width: np.arange(width) < n[i]),
        Scalar("constant", "lists", gr.constant, lambda i, lists: np.array(lists[i])),
        Scalar("combinations", "few", partial(gr.combinations, n=2), each(ref.pairs)),
        Scalar("cartesian", "few", lambda x: gr.cartesian(x, x),
               each(lambda row: (row.repeat(len(row)), np.tile(row, len(row))))),
        Scalar("pack", "ids", partial(gr.pack, length=CONTEXT, overflow="split"),
               each(np.asarray), **_PACKED),
    ],
    "sorting": [
        Case("argsort", "x", _along(gr.argsort), _down(np.argsort, stable=True)),
        Rounded("median", "floats", _along(gr.median), reduced(np.median)),
        Scalar("unique", "ids", gr.unique, each(ref.distinct)),
        Case("group_by", "flat keys", lambda values, keys: gr.group_by(keys, values)[1], whole=ref.grouped),
    ],
    "records": [
        Rounded("map_defun", "slices", jobs.map_defun, whole=lambda x: (ref.wide(x) ** 2).sum(axis=1)),
        Case("batch_squash", "x", jobs.squash, each(np.asarray), reads="splits"),
        Scalar("mask_records", "records cut", lambda x, cut: x[x["f0"] > cut],
               each(lambda x, cut: tuple(field[x["f0"] > cut] for field in x.values()))),
    ],
    "text": [
        Scalar("parse_ids", "cells", jobs.parse_ids, lambda i, x: np.array(x[i].split("|"), np.int64)),
        Scalar("text_length", "cells", partial(gr.strings.length, unit="UTF8_CHAR"),
               whole=np.strings.str_len),
        Scalar("csv_batches", "csv", jobs.csv_batches, rounding="relative",
               whole=lambda path: tuple(np.loadtxt(path, delimiter=",", ndmin=2).T)),
    ],
    "jobs": [
        Scalar("llm_batch", "ids", jobs.llm_batch, each(ref.llm_batch), **_PACKED),
        Scalar("sessions", "times keys", jobs.sessions, whole=ref.session_lengths),
        Scalar("dimuon", "muons", jobs.dimuon, each(ref.dimuon_masses), rounding="sums"),
        Scalar("advantages", "floats", partial(gr.map_rows, jobs.advantages), rounding="sums",
               row=mapped(lambda row: ref.zscore(ref.discounted(row)))),
        Scalar("edge_softmax", "ids scores", jobs.edge_softmax, mapped(ref.attention), rounding="relative"),
    ],
}
# fmt: on
CASES = {case.name: case for family in FAMILIES.values() for case in family}
