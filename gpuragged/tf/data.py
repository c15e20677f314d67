"""`gpuragged.data` under TensorFlow's paths, where Python numbers become int32 and float32."""

from types import SimpleNamespace

import numpy as np

from gpuragged import data as _data
from gpuragged.data import AUTOTUNE as AUTOTUNE
from gpuragged.data import BadRecordError as BadRecordError
from gpuragged.data import DatasetIterator as _DatasetIterator
from gpuragged.data import FunctionBuffer as FunctionBuffer
from gpuragged.data import ThreadPool as ThreadPool
from gpuragged.data import read_csv as read_csv

Iterator = _DatasetIterator


class Dataset(_data.Dataset):
    __doc__ = _data.Dataset.__doc__
    _number_dtypes = (np.int32, np.float32)


class CsvDataset(_data.CsvDataset, Dataset):
    __doc__ = _data.CsvDataset.__doc__


class ParquetDataset(_data.ParquetDataset, Dataset):
    __doc__ = _data.ParquetDataset.__doc__


experimental = SimpleNamespace(
    **{name: getattr(_data.experimental, name) for name in _data.experimental.__all__}
    | {"CsvDataset": CsvDataset, "ParquetDataset": ParquetDataset}
)
