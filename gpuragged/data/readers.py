"""Datasets of files. Arrow loads when the first one is built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gpuragged.arrays import as_int
from gpuragged.data import specs
from gpuragged.data.arguments import Files, file_names
from gpuragged.data.dataset import Dataset
from gpuragged.data.files import column_list
from gpuragged.data.graph import Stage


class CsvDataset(Dataset):
    """A tuple for each record, with one scalar for each entry of `record_defaults`.

    An entry is the column's default, which fills empty cells and those equal to `na_value`, or a dtype, which
    makes the column required. With `header=True`, later files are matched to the first by column name.
    `compression_type=None` goes by the file's suffix. `buffer_size` is the bytes read at a time.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stock.csv")
    ...     _ = path.write_text("bolt,4\\nnut,\\n")
    ...     [(name, int(count)) for name, count in CsvDataset(path, [str, 0])]
    [('bolt', 4), ('nut', 0)]
    """

    def __init__(
        self,
        filenames: Files,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
        *,
        encoding: str = "utf-8",
    ) -> None:
        from gpuragged.data.csv_chunks import CHUNK_BYTES, LONGEST_RECORD, Dialect
        from gpuragged.data.csv_positional import PositionalReader, ascending_indices, columns_from_defaults

        files = file_names(filenames)
        with self._numbers():
            columns = columns_from_defaults(record_defaults, na_value)
        reader = PositionalReader(
            files,
            columns,
            Dialect(field_delim, bool(use_quote_delim), encoding=encoding, compression=compression_type),
            bool(header),
            ascending_indices("select_cols", select_cols),
            ascending_indices("exclude_cols", exclude_cols),
            CHUNK_BYTES
            if buffer_size is None
            else min(as_int(buffer_size, "buffer_size", 1), LONGEST_RECORD),
        )
        spec = tuple(specs.scalar(column.dtype) for column in columns)
        super().__init__(Stage("CsvDataset", reader, describe=specs.fixed(spec), files=files))


def read_csv(
    files: Files,
    columns: Sequence[str] | None = None,
    *,
    types: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    na_values: Sequence[str] | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    column_names: Sequence[str] | None = None,
    skip_lines: int | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    encoding: str = "utf-8",
    compression_type: str | None = None,
) -> Dataset:
    """A dict for each record. What is not given is inferred, and what has two readings is refused.

    Each file's delimiter and title rows are found from its head, and the types from the first file's first
    megabyte. A later cell that does not fit its column is a bad record. docs/pipelines.md lists the rules.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "stock.csv")
    ...     _ = path.write_text("Stock in May\\n\\npart;price\\nbolt;0,25\\nnut;1,5\\n")
    ...     [batch["price"] for batch in read_csv(path).batch(8)]
    [array([0.25, 1.5 ])]
    """
    from gpuragged.data.csv_cells import column_dtype
    from gpuragged.data.csv_chunks import Dialect
    from gpuragged.data.csv_named import Layout, NamedReader, infer
    from gpuragged.data.csv_types import Choices

    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    paths = file_names(files)
    layout = Layout(
        Dialect("," if delimiter is None else delimiter, encoding=encoding, compression=compression_type),
        delimiter,
        None if skip_lines is None else as_int(skip_lines, "skip_lines", 0),
        header,
        column_list(column_names, "column_names"),
    )
    dtypes = {name: column_dtype(f"types[{name!r}]", dtype) for name, dtype in (types or {}).items()}
    markers = (
        None
        if na_values is None
        else tuple(map(str, [na_values] if isinstance(na_values, str) else na_values))
    )
    found = infer(
        paths, layout, column_list(columns), Choices(dtypes, defaults or {}, markers, decimal, day_first)
    )
    spec = {column.name: specs.scalar(column.dtype) for column in found}
    return Dataset(
        Stage(
            "read_csv", NamedReader(layout, found, columns is None), describe=specs.fixed(spec), files=paths
        )
    )


class ParquetDataset(Dataset):
    """A dict for each row. A folder stands for the `.parquet` files in it, in order of name.

    List columns become ragged and struct columns records. A row with a null is a bad record, unless
    `defaults` has a value for that column.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Dataset.from_tensor_slices({"id": [7, 8, 9]}).write_parquet(folder)
    ...     list(ParquetDataset(folder).batch(2))
    [{'id': array([7, 8])}, {'id': array([9])}]
    """

    def __init__(
        self,
        filenames: Files,
        columns: Sequence[str] | None = None,
        *,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        from gpuragged.data.parquet import ParquetReader, parquet_files

        files = parquet_files(file_names(filenames))
        reader = ParquetReader(files[0], column_list(columns), defaults or {})
        super().__init__(Stage("ParquetDataset", reader, describe=specs.fixed(reader.spec()), files=files))
