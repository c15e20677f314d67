"""Ragged tensors on fused CUDA and Numba kernels, chosen by the array's device."""

import importlib
from typing import TYPE_CHECKING

from gpuragged import strings
from gpuragged.composite import to_device
from gpuragged.dispatch import best_device
from gpuragged.interop.convert import asragged
from gpuragged.interop.parquet import read_parquet, write_parquet
from gpuragged.ops import indexing, numpy_ufuncs, padding  # noqa: F401 (RaggedTensor's methods call these)
from gpuragged.ops import math as _math
from gpuragged.ops.batching import (
    BatchSquash,
    flatten_multi_batched_nested_tensors,
    unflatten_multi_batched_nested_tensors,
)
from gpuragged.ops.broadcast import broadcast_dynamic_shape, broadcast_to
from gpuragged.ops.casts import bitcast, cast, saturate_cast
from gpuragged.ops.combinatorics import cartesian, combinations
from gpuragged.ops.construct import constant
from gpuragged.ops.coordinates import where
from gpuragged.ops.creation import fill, ones, ones_like, rank, reshape, size, zeros, zeros_like
from gpuragged.ops.dims import expand_dims, merge_dims, squeeze
from gpuragged.ops.embedding import embedding_bag
from gpuragged.ops.flat_values import map_flat_values
from gpuragged.ops.gather import gather, gather_nd
from gpuragged.ops.grouping import group_by, unique
from gpuragged.ops.joining import concat, dense_stack, stack
from gpuragged.ops.map_fn import PerformanceWarning, map_defun, map_fn
from gpuragged.ops.map_rows import explain, map_rows
from gpuragged.ops.masking import boolean_mask, flat_boolean_mask
from gpuragged.ops.math import *  # noqa: F403 (the table of elementwise functions)
from gpuragged.ops.matmul import matmul
from gpuragged.ops.packing import Packed, pack, unpack
from gpuragged.ops.partitioning import (
    dynamic_partition,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
    stack_dynamic_partitions,
)
from gpuragged.ops.ranges import dense_range, one_hot, range
from gpuragged.ops.rearranging import reverse, split, tile
from gpuragged.ops.reductions import (
    argmax,
    argmin,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_std,
    reduce_sum,
    reduce_variance,
)
from gpuragged.ops.scans import (
    cummax,
    cummin,
    cumprod,
    cumsum,
    diff,
    linear_scan,
    local_index,
    log_softmax,
    shift,
    softmax,
)
from gpuragged.ops.segments import (
    bincount,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
)
from gpuragged.ops.sequences import pad, sequence_mask, split_rows
from gpuragged.ops.slicing import slice_rows
from gpuragged.ops.sorting import argsort, median, quantile, searchsorted, sort, top_k
from gpuragged.partition import RowPartition
from gpuragged.rows.trace import TraceError
from gpuragged.shape import DynamicRaggedShape, shape
from gpuragged.sparse import SparseTensor
from gpuragged.specs import RaggedTensorSpec, TensorSpec
from gpuragged.structured import StructuredTensor
from gpuragged.tensor import RaggedTensor
from gpuragged.text import Text
from gpuragged.threads import limit_threads

if TYPE_CHECKING:
    from gpuragged import data as data
    from gpuragged import tf as tf

# fmt: off
__all__ = [
    "BatchSquash", "DynamicRaggedShape", "Packed", "PerformanceWarning", "RaggedTensor", "RaggedTensorSpec",
    "RowPartition", "SparseTensor", "StructuredTensor", "TensorSpec", "Text", "TraceError", "argmax",
    "argmin", "argsort", "asragged", "best_device", "bincount", "bitcast", "boolean_mask",
    "broadcast_dynamic_shape", "broadcast_to", "cartesian", "cast", "combinations", "concat", "constant",
    "cummax", "cummin", "cumprod", "cumsum", "dense_range", "dense_stack", "diff", "dynamic_partition",
    "embedding_bag", "expand_dims", "explain", "fill", "flat_boolean_mask",
    "flatten_multi_batched_nested_tensors", "gather", "gather_nd", "group_by", "limit_threads",
    "linear_scan", "local_index", "log_softmax", "map_defun", "map_flat_values", "map_fn", "map_rows",
    "matmul", "median", "merge_dims", "one_hot", "ones", "ones_like", "pack", "pad", "quantile", "range",
    "rank", "read_parquet", "reduce_all", "reduce_any", "reduce_logsumexp", "reduce_max", "reduce_mean",
    "reduce_min", "reduce_prod", "reduce_std", "reduce_sum", "reduce_variance", "reshape", "reverse",
    "row_splits_to_segment_ids", "saturate_cast", "searchsorted", "segment_ids_to_row_splits",
    "sequence_mask", "shape", "shift", "size", "slice_rows", "softmax", "sort", "split", "split_rows",
    "squeeze", "stack", "stack_dynamic_partitions", "strings", "tile", "to_device", "top_k",
    "unflatten_multi_batched_nested_tensors", "unique", "unpack", "unsorted_segment_max",
    "unsorted_segment_mean", "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sqrt_n",
    "unsorted_segment_sum", "where", "write_parquet", "zeros", "zeros_like",
]
# fmt: on
__all__ += _math.__all__


def __getattr__(name: str) -> object:
    """What would slow every import down loads on first use."""
    if name in ("data", "tf"):
        return importlib.import_module(f"{__name__}.{name}")
    if name == "__version__":
        from importlib import metadata

        try:
            return metadata.version(__name__)
        except metadata.PackageNotFoundError:
            raise AttributeError("gpuragged has no __version__ here: it is not installed") from None
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
