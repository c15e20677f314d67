"""torch, on either device: segment_reduce, scatters, jagged nested tensors and their ops."""

from __future__ import annotations

import logging
import warnings
from typing import Any

import numpy as np
import torch

from gpuragged.bench.inputs import TOP
from gpuragged.bench.peers.base import require
from gpuragged.bench.peers.composed import Composed, Jagged, per_item
from gpuragged.bench.rows import Rows
from gpuragged.dispatch import backend_for


class Torch(Composed):
    xp = torch

    def __init__(self, device: str) -> None:
        if device != "cpu" and not torch.cuda.is_available():
            raise ImportError("this build of torch has no CUDA")
        super().__init__(device)
        logging.getLogger("torch.fx._symbolic_trace").setLevel(logging.ERROR)  # nested tensors set it off

    def from_array(self, array: Any) -> Any:
        require(array.dtype.kind != "u" or array.itemsize == 1, "torch has few ops on wide unsigned integers")
        with warnings.catch_warnings(action="ignore"):  # about read-only arrays, which nothing here writes
            return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)

    def to_plain(self, result: Any) -> Any:
        if not isinstance(result, torch.Tensor):
            return super().to_plain(result)
        if result.is_nested:
            return self.to_plain(Rows(result.values(), result.offsets()))
        return backend_for(self.device).xp.from_dlpack(result.contiguous())

    def release(self) -> None:
        if self.device != "cpu":
            torch.cuda.empty_cache()

    def _arange(self, count: int) -> Any:
        return torch.arange(count, device=self.device)

    def _full(self, shape: tuple[int, ...], value: Any, like: Any) -> Any:
        return like.new_full(shape, value)

    def _cast(self, values: Any, dtype: Any) -> Any:
        return values.to(dtype)

    def _is_float(self, values: Any) -> bool:
        return values.is_floating_point()

    def _repeat(self, values: Any, counts: Any, total: int) -> Any:
        return values.repeat_interleave(counts, dim=0, output_size=total)

    def _take(self, values: Any, indices: Any) -> Any:
        return values.index_select(0, indices)

    def _along(self, values: Any, indices: Any) -> Any:
        return values.gather(0, indices)

    def _sorted(self, values: Any, axis: int) -> Any:
        return values.sort(axis).values

    def _argsort(self, values: Any) -> Any:
        return values.argsort(dim=0, stable=True)

    def _reduce(self, how: str, x: Jagged) -> Any:
        if self._is_float(x.values):
            return torch.segment_reduce(x.values, how, offsets=x.splits, unsafe=True)
        return self._scattered(how, x)

    def _scattered(self, how: str, x: Jagged) -> Any:
        ids = per_item(self.to_row_ids(x), x.values).expand_as(x.values)
        out = x.values.new_zeros((len(x.lengths), *x.values.shape[1:]))
        if how == "sum":
            return out.scatter_add_(0, ids, x.values)
        return out.scatter_reduce_(0, ids, x.values, f"a{how}", include_self=False)

    def _nested(self, x: Jagged) -> Any:
        """Ops along the jagged axis pad every row to the longest."""
        require(self._is_float(x.values), "nested tensors reduce floats")
        self._allow_padding(x)
        return torch.nested.nested_tensor_from_jagged(x.values, x.splits, min_seqlen=0, max_seqlen=x.longest)

    def _padded(self, x: Jagged, width: int, fill: Any) -> Any:
        values = x.values.reshape(len(x.values), -1)
        if not self._is_float(values) and fill:  # the op takes its padding as a double
            return super()._padded(x, width, fill)
        dense = torch.ops.aten._jagged_to_padded_dense_forward(values, [x.splits], [width], float(fill))
        return dense.reshape(len(x.lengths), width, *x.values.shape[1:])

    def sum__scatter(self, x: Jagged) -> Any:
        return self._scattered("sum", x)

    def max__scatter(self, x: Jagged) -> Any:
        return self._scattered("max", x)

    def min__scatter(self, x: Jagged) -> Any:
        return self._scattered("min", x)

    def sum__nested(self, x: Jagged) -> Any:
        return self._nested(x).sum(dim=1)

    def sum__bag(self, x: Jagged) -> Any:
        require(x.values.ndim == 2 and self._is_float(x.values), "embedding_bag sums vectors of floats")
        return self.embedding_bag(x.holding(self._arange(len(x.values))), x.values)

    def mean(self, x: Jagged) -> Any:
        return torch.segment_reduce(x.values, "mean", offsets=x.splits, unsafe=True)

    def softmax__nested(self, x: Jagged) -> Any:
        columns = x.holding(x.values.reshape(len(x.values), -1))
        return x.holding(self._nested(columns).softmax(dim=1).values().reshape(x.values.shape))

    def from_tensor__jagged(self, dense: Any, lengths: Any) -> Rows:
        splits = self.from_lengths(lengths)
        values = torch.ops.aten._padded_dense_to_jagged_forward(dense.reshape(*dense.shape[:2], -1), [splits])
        return Rows(values.reshape(-1, *dense.shape[2:]), splits)

    def top_k__padded(self, x: Jagged) -> Rows:
        self._allow_padding(x)
        best = self._padded(x, max(x.longest, TOP), self._limits(x.values).min).topk(TOP, dim=1).values
        return self.from_tensor(best, x.lengths.clip(0, TOP))

    def segment_sum(self, values: Any, keys: Any, count: int) -> Any:
        return values.new_zeros((count, *values.shape[1:])).index_add_(0, keys, values)

    def embedding_bag(self, ids: Jagged, table: Any) -> Any:
        return torch.nn.functional.embedding_bag(
            ids.values, table, ids.splits, mode="sum", include_last_offset=True
        )


PEER = Torch
