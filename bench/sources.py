"""Where rows come from: made-up shapes, Python's standard library, or the user's file."""

from __future__ import annotations

import functools
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuragged.bench.rows import Rows, UsageError, splits_of

MEAN_LENGTHS = {"short": 4, "medium": 64, "long": 2048, "skewed": 4}
DTYPES = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_STDLIB_BYTES = 12 * 10**6  # more is made by repeating these
_NUMBER = r"(\d+(?:\.\d+)?)"


class Size(NamedTuple):
    amount: int
    in_rows: bool


class Item(NamedTuple):
    """What a row holds: numbers, or vectors of `width` of them."""

    dtype: np.dtype
    width: int | None


def parse_size(text: str) -> Size:
    match = re.fullmatch(_NUMBER + r"([kmg]?)(rows)?", text.lower())
    if not match or (amount := int(float(match[1]) * _UNITS[match[2]])) < 1:
        raise UsageError(f"--sizes: {text!r} is not a number of values, like 10M, or of rows, like 32rows")
    return Size(amount, bool(match[3]))


def parse_item(text: str) -> Item:
    match = re.fullmatch(r"([a-z]+\d+)(?:x([1-9]\d*))?", text)
    if not match or match[1] not in DTYPES:
        raise UsageError(f"--dtypes: {text!r} is not one of {', '.join(DTYPES)}, or vectors like float32x64")
    return Item(np.dtype(match[1]), int(match[2]) if match[2] else None)


def parse_shape(text: str) -> tuple[str, float]:
    """A distribution's name and its mean. A bare number is the mean of Poisson lengths."""
    if text == "stdlib":
        return text, 0
    if text in MEAN_LENGTHS:
        return text, MEAN_LENGTHS[text]
    match = re.fullmatch(rf"(?:({'|'.join(MEAN_LENGTHS)}):)?{_NUMBER}", text)
    if not match or float(match[2]) < 0.01:
        names = ", ".join(MEAN_LENGTHS)
        raise UsageError(f"--shapes: {text!r} is not {names}, stdlib, or a mean length like 16 or medium:300")
    return match[1] or "short", float(match[2])


def made_up(shape: str, mean: float, size: Size, item: Item) -> Rows:
    rng = np.random.default_rng(0)
    draw: Callable[[int], np.ndarray] = {
        "medium": lambda count: np.rint(rng.lognormal(np.log(mean) - 0.5, 1, count)).astype(np.int64),
        "long": lambda count: rng.integers(0, max(round(2 * mean), 1), count, endpoint=True),
    }.get(shape, lambda count: rng.poisson(mean, count))
    giants = int(shape == "skewed")
    if size.in_rows:
        lengths = draw(size.amount - giants)
    else:
        total = max(size.amount // (item.width or 1) // (1 + giants), 1)
        lengths = _cut(draw(int(1.1 * total / mean) + 16), total)
    if giants:
        lengths = np.insert(lengths, len(lengths) // 3, max(lengths.sum(), 1))
    splits = splits_of(lengths)
    dims = (int(splits[-1]), item.width) if item.width else (int(splits[-1]),)
    if item.dtype.kind == "f":
        return Rows(rng.standard_normal(dims, item.dtype), splits)
    return Rows(rng.integers(0, min(np.iinfo(item.dtype).max, 50_000), dims, item.dtype), splits)


def _cut(lengths: np.ndarray, total: int) -> np.ndarray:
    """The first of the lengths, with the last one changed so that they add up to `total`."""
    ends = np.cumsum(lengths)
    kept = lengths[: np.searchsorted(ends, total) + 1].copy()
    kept[-1] += total - ends[len(kept) - 1]
    return kept


def resized(rows: Rows, size: Size | None, item: Item | None) -> Rows:
    """Real rows, cut or repeated to a size, and converted."""
    values, lengths = rows.values, rows.lengths
    trailing = (item.width,) if item and item.width else values.shape[1:]
    if size and size.in_rows:
        lengths = np.resize(lengths, size.amount)
    elif size:
        total = max(size.amount // int(np.prod(trailing)), 1)
        lengths = _cut(np.tile(lengths, -(-total // len(values))), total)
    splits = splits_of(lengths)
    values = values.astype(item.dtype) if item else values
    return Rows(np.resize(values, (int(splits[-1]), *trailing)), splits)


def _lines(text: bytes) -> Rows:
    lines = text.splitlines()
    return Rows(np.frombuffer(b"".join(lines), np.uint8), splits_of([len(line) for line in lines]))


@functools.cache
def standard_library() -> Rows:
    text = bytearray()
    home = Path(sysconfig.get_path("stdlib"))
    for path in [*sorted(home.glob("*.py")), *sorted(home.glob("*/*.py"))]:
        if len(text) < _STDLIB_BYTES and not path.parent.name.endswith("-packages"):
            text += path.read_bytes()
    if not text:
        raise UsageError("this Python has no source files to read: give --shapes or a FILE")
    return _lines(bytes(text))


def read_file(path: Path, column: str | None) -> tuple[str, Rows]:
    """A name and the rows: of a table's column of lists or strings, or else of a text's lines, as bytes."""
    import pyarrow as pa

    try:
        table = _read_table(path, column)
        if table is None:
            if column is not None:
                raise UsageError(f"--column needs a Parquet, Arrow or JSON Lines file, but {path} is text")
            if b"\0" in (text := path.read_bytes()):
                raise UsageError(f"{path} is not UTF-8 text, nor named .parquet, .arrow or .jsonl")
            name, rows = path.name, _lines(text)
        else:
            column = _choose_column(table.schema, column, path)
            name, rows = f"{path.name}:{column}", _column_rows(table[column])
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise UsageError(f"cannot read {path}: {reason}") from error
    if not rows.values.size:
        raise UsageError(f"{name} holds no values")
    return name, rows


def _read_table(path: Path, column: str | None) -> Any:
    from pyarrow import feather, ipc, json, parquet

    path.open("rb").close()  # for the system's own word on a missing file or a folder
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return parquet.read_table(path, columns=[_choose_column(parquet.read_schema(path), column, path)])
        case ".arrow" | ".feather" | ".ipc":
            return feather.read_table(path)
        case ".arrows":
            return ipc.open_stream(path).read_all()
        case ".jsonl" | ".ndjson" | ".json":
            return json.read_json(path, json.ReadOptions(block_size=1 << 26))
    return None


def _is_text(kind: Any) -> bool:
    return str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")


def _has_rows(kind: Any) -> bool:
    from pyarrow import types

    leaf = kind
    while types.is_list(leaf) or types.is_large_list(leaf) or types.is_fixed_size_list(leaf):
        leaf = leaf.value_type
    return _is_text(leaf) or (leaf is not kind and (types.is_integer(leaf) or types.is_floating(leaf)))


def _choose_column(schema: Any, column: str | None, path: Path) -> str:
    usable = [field.name for field in schema if _has_rows(field.type)]
    if not usable:
        raise UsageError(f"{path} has no column of strings or of lists of numbers")
    if column is None and len(usable) == 1:
        return usable[0]
    if column is None or usable.count(column) != 1:
        problem = "has several columns" if column is None else f"has no single column {column!r} with rows"
        raise UsageError(f"{path} {problem}: give --column one of {', '.join(map(repr, usable))}")
    return column


def _without_nulls(array: Any, what: str) -> Any:
    if array.null_count:
        print(f"leaving out {array.null_count:,} null {what}(s)", file=sys.stderr)
    return array.drop_null()


def _column_rows(column: Any) -> Rows:
    """The innermost rows. Nulls are left out, since only the rows' sizes and spread matter here."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column = _without_nulls(column, "row")
    if _is_text(column.type):
        text = column.cast(pa.large_binary()).combine_chunks()
        splits = splits_of(pc.binary_length(text).to_numpy())
        first = np.frombuffer(text.buffers()[1], np.int64)[text.offset] if len(text) else 0
        return Rows(np.frombuffer(text.buffers()[2] or b"", np.uint8)[first : first + splits[-1]], splits)
    items = pc.list_flatten(column)
    if _has_rows(items.type):
        return _column_rows(items)
    valid_before = splits_of(items.is_valid().to_numpy())
    values = _without_nulls(items, "value").to_numpy()
    values = values.astype(np.float32) if values.dtype == np.float16 else values
    return Rows(values, valid_before[splits_of(pc.list_value_length(column).to_numpy())])
