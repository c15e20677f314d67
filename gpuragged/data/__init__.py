"""Input pipelines: from CSV and Parquet files to ragged batches on the device. See docs/pipelines.md."""

from gpuragged.data import experimental
from gpuragged.data.arguments import AUTOTUNE
from gpuragged.data.buffer import FunctionBuffer
from gpuragged.data.dataset import Dataset
from gpuragged.data.errors import BadRecordError, Dropped
from gpuragged.data.iterator import DatasetIterator
from gpuragged.data.pool import ThreadPool
from gpuragged.data.readers import CsvDataset, ParquetDataset, read_csv
from gpuragged.data.specs import StructuredTensorSpec

__all__ = [
    "AUTOTUNE",
    "BadRecordError",
    "CsvDataset",
    "Dataset",
    "DatasetIterator",
    "Dropped",
    "FunctionBuffer",
    "ParquetDataset",
    "StructuredTensorSpec",
    "ThreadPool",
    "experimental",
    "read_csv",
]
