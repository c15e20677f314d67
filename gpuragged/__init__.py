"""Ragged tensors on fused CUDA and Numba kernels, chosen by the array's device."""

from gpuragged.composite import to_device as to_device
from gpuragged.dispatch import best_device as best_device
from gpuragged.ops import elementwise, indexing, padding  # noqa: F401 (RaggedTensor's methods call these)
from gpuragged.ops.construct import constant as constant
from gpuragged.ops.flat_values import map_flat_values as map_flat_values
from gpuragged.ops.gather import gather as gather
from gpuragged.ops.grouping import group_by as group_by
from gpuragged.ops.grouping import unique as unique
from gpuragged.ops.levels import merge_dims as merge_dims
from gpuragged.ops.map_rows import explain as explain
from gpuragged.ops.map_rows import map_rows as map_rows
from gpuragged.ops.reductions import reduce_max as reduce_max
from gpuragged.ops.reductions import reduce_mean as reduce_mean
from gpuragged.ops.reductions import reduce_min as reduce_min
from gpuragged.ops.reductions import reduce_sum as reduce_sum
from gpuragged.ops.reductions import reduce_variance as reduce_variance
from gpuragged.ops.scans import cumsum as cumsum
from gpuragged.ops.scans import local_index as local_index
from gpuragged.ops.scans import softmax as softmax
from gpuragged.ops.slicing import slice_rows as slice_rows
from gpuragged.ops.sorting import argsort as argsort
from gpuragged.ops.sorting import median as median
from gpuragged.ops.sorting import quantile as quantile
from gpuragged.ops.sorting import searchsorted as searchsorted
from gpuragged.ops.sorting import sort as sort
from gpuragged.ops.sorting import top_k as top_k
from gpuragged.partition import RowPartition as RowPartition
from gpuragged.rows.trace import TraceError as TraceError
from gpuragged.tensor import RaggedTensor as RaggedTensor
from gpuragged.threads import limit_threads as limit_threads
