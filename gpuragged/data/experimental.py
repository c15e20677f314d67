"""The names that TensorFlow keeps under `tf.data.experimental`. The transformations are for `Dataset.apply`.

>>> from gpuragged.data import Dataset
>>> list(Dataset.from_tensor_slices(["a", "b", "a"]).apply(unique()))
['a', 'b']
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np

from gpuragged.data.arguments import AUTOTUNE
from gpuragged.data.buffer import FunctionBuffer
from gpuragged.data.dataset import Dataset
from gpuragged.data.pool import ThreadPool
from gpuragged.data.readers import CsvDataset, ParquetDataset, read_csv

__all__ = [
    "AUTOTUNE",
    "CsvDataset",
    "FunctionBuffer",
    "ParquetDataset",
    "ThreadPool",
    "choose_from_datasets",
    "dense_to_ragged_batch",
    "enumerate_dataset",
    "ignore_errors",
    "override_threadpool",
    "prefetch_to_device",
    "read_csv",
    "sample_from_datasets",
    "unbatch",
    "unique",
]

Transformation: TypeAlias = Callable[[Dataset], Dataset]


def choose_from_datasets(
    datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    """`Dataset.choose_from_datasets`, but by default it goes on past an input that has ended."""
    return _class_of(datasets).choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def sample_from_datasets(
    datasets: Sequence[Dataset],
    weights: Any = None,
    seed: int | None = None,
    stop_on_empty_dataset: bool = False,
) -> Dataset:
    """`Dataset.sample_from_datasets`."""
    return _class_of(datasets).sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def _class_of(datasets: Sequence[Dataset]) -> type[Dataset]:
    first = datasets[0] if isinstance(datasets, Sequence) and datasets else None
    return type(first) if isinstance(first, Dataset) else Dataset


def dense_to_ragged_batch(
    batch_size: int, drop_remainder: bool = False, row_splits_dtype: Any = np.int64
) -> Transformation:
    """`Dataset.ragged_batch`."""
    return methodcaller("ragged_batch", batch_size, drop_remainder, row_splits_dtype)


def enumerate_dataset(start: int = 0) -> Transformation:
    """`Dataset.enumerate`."""
    return methodcaller("enumerate", start)


def ignore_errors(log_warning: bool = False) -> Transformation:
    """`Dataset.ignore_errors`."""
    return methodcaller("ignore_errors", log_warning)


def override_threadpool(dataset: Dataset, thread_pool: ThreadPool) -> Dataset:
    """`Dataset.with_thread_pool`."""
    return dataset.with_thread_pool(thread_pool)


def prefetch_to_device(device: Any, buffer_size: int | None = None) -> Transformation:
    """`Dataset.prefetch_to_device`."""
    return methodcaller("prefetch_to_device", device, buffer_size)


def unbatch() -> Transformation:
    """`Dataset.unbatch`."""
    return methodcaller("unbatch")


def unique() -> Transformation:
    """`Dataset.unique`."""
    return methodcaller("unique")
