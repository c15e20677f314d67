"""Cuts a CSV file into chunks of whole, well-formed records, and knows the line that each starts on.

Arrow's reader splits the fields. It is given one chunk at a time, because by itself it can lose a byte at
the edge of a block, and takes a quote that is never closed as a field that swallows the rows after it.
"""

from __future__ import annotations

import codecs
import contextlib
import functools
import io
import itertools
import os
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuragged.data.errors import BadRecordError

CHUNK_BYTES = 1 << 20
LONGEST_RECORD = 64 << 20

_QUOTED = rb'"[^"]*(?:""[^"]*)*"'
_LINE_END = rb"(?:\r\n|\n|\r)"
_LINE = re.compile(rb"[^\r\n]*" + _LINE_END)


_CODECS = {"": None, "GZIP": "gzip", "ZLIB": "gzip", "BZIP2": "bz2", "ZSTD": "zstd", "LZ4": "lz4"}
_SUFFIXES = {".gz": "GZIP", ".bz2": "BZIP2", ".zst": "ZSTD", ".lz4": "LZ4"}


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quoted: bool = True
    padded: bool = False  # a space follows each delimiter
    skip_lines: int = 0
    encoding: str = "utf-8"
    compression: str | None = None  # None: as the file's suffix says

    def __post_init__(self) -> None:
        refused = '\r\n\0"' if self.quoted else "\r\n\0"
        delimiter = self.delimiter
        if not (isinstance(delimiter, str) and len(delimiter) == 1 and "\0" < delimiter < "\x80"):
            raise ValueError(f"the delimiter must be one ASCII character, not {delimiter!r}")
        if delimiter in refused:
            raise ValueError(f"the delimiter cannot be {delimiter!r}")
        if str(self.compression or "").upper() not in _CODECS:
            raise ValueError(
                f"compression_type must be None or one of {list(_CODECS)}, not {self.compression!r}"
            )
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is not a known text encoding") from None

    def codec(self, path: str) -> str | None:
        by_suffix = _SUFFIXES.get(os.path.splitext(path)[1].lower(), "")
        return _CODECS[by_suffix if self.compression is None else self.compression.upper()]


class Grammar(NamedTuple):
    record: re.Pattern[bytes]
    records: re.Pattern[bytes]  # a bounded run of them, as the matcher keeps state for each
    whole: str  # any number of them, for Arrow's matcher, which is faster but gives no position
    unfinished: re.Pattern[bytes]  # a record that stops inside quotes
    padding: re.Pattern[bytes]  # spaces around a field; its groups are a blank line and a quoted field


@functools.cache
def _grammar(delimiter: str, quoted: bool, padded: bool) -> Grammar:
    comma = rb"\x%02x" % ord(delimiter)
    spaces = b"" if delimiter == " " else b" *"
    lead = spaces if padded else b""
    # A quote inside a field, as in 5" nail, is an ordinary character.
    field = rb'(?:%b%b|%b(?:[^ "%b\r\n][^%b\r\n]*)?)' % (lead, _QUOTED, spaces, comma, comma)
    record = b"%b(?:%b%b)*%b" % (field, comma, field, _LINE_END) if quoted else _LINE.pattern
    start = rb"(?<![^%b\r\n])" % comma
    return Grammar(
        record=re.compile(record),
        records=re.compile(b"(?:%b){1,256}" % record),
        whole=(rb"\A(?:%b)*\z" % record).decode(),
        unfinished=re.compile(b"(?:%b%b)*%b%b" % (field, comma, lead, _QUOTED[:-1])),
        padding=re.compile(
            rb"(?<![^\r\n])( +)(?=[\r\n])|%b *(%b)|%b +|(?<! ) +(?=[%b\r\n])" % (start, _QUOTED, start, comma)
        ),
    )


def grammar(dialect: Dialect) -> Grammar:
    return _grammar(dialect.delimiter, dialect.quoted, dialect.padded)


@dataclass(frozen=True)
class Chunk:
    data: bytes
    line: int
    dialect: Dialect

    @functools.cached_property
    def records(self) -> list[tuple[int, bytes]]:
        """The line and the bytes of each record but the empty ones. Too slow to do for every chunk."""
        if b'"' in self.data:
            records = grammar(self.dialect).record.findall(self.data)
            lines = itertools.accumulate(map(count_lines, records), initial=self.line)
            numbered = zip(lines, records, strict=False)
        else:
            numbered = zip(itertools.count(self.line), self.data.splitlines(keepends=True))
        return [pair for pair in numbered if pair[1][0] not in b"\r\n"]

    def trimmed(self) -> bytes:
        """The same records, without the spaces around fields. Those within quotes stay."""
        if self.dialect.delimiter == " ":
            return self.data
        return grammar(self.dialect).padding.sub(rb"\1\2", self.data)

    def split_first(self) -> tuple[Chunk, Chunk]:
        """The first record, and the others."""
        match = grammar(self.dialect).record.match(self.data)
        assert match is not None
        rest = Chunk(self.data[match.end() :], self.line + count_lines(match[0]), self.dialect)
        return Chunk(match[0], self.line, self.dialect), rest


def count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns


@contextlib.contextmanager
def open_bytes(path: str, dialect: Dialect) -> Iterator[Any]:
    """The file's content as UTF-8. An error in reading it names the file."""
    with open(path, "rb") as file:
        try:
            codec = dialect.codec(path)
            stream: Any = pa.CompressedInputStream(file, codec) if codec else file
            if codecs.lookup(dialect.encoding).name not in ("utf-8", "utf-8-sig"):
                text = io.TextIOWrapper(stream, dialect.encoding, newline="")
                stream = _Encoded(text)
            yield stream
        except UnicodeError as error:
            raise ValueError(f"{path}: the file is not {dialect.encoding} text: {error}") from None
        except OSError as error:
            raise OSError(f"{path}: the file is damaged or cut short: {error}") from None


class _Encoded(NamedTuple):
    text: io.TextIOWrapper

    def read(self, size: int) -> bytes:
        return self.text.read(size).encode()


def read_chunks(
    path: str, dialect: Dialect, size: int = CHUNK_BYTES
) -> Generator[Chunk | BadRecordError, None, None]:
    """After a record with faulty quotes, reading goes on at the line after its first."""
    with open_bytes(path, dialect) as stream:
        held = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        line, ended = 1, False
        while not ended:
            # Doubling keeps the work linear for a record that is longer than a chunk.
            fresh = stream.read(max(size, min(len(held), LONGEST_RECORD + 1 - len(held))))
            data, ended = held + fresh, not fresh
            if ended and not data.endswith(b"\n"):
                data += b"\n"
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1  # a last \r may be half of \r\n
            if end == 0 and len(data) > LONGEST_RECORD:
                raise ValueError(f"{path}, line {line}: the line is longer than {LONGEST_RECORD >> 20} MiB")
            start = 0
            while start < end:
                if line <= dialect.skip_lines:
                    start, line = _next_line(data, start), line + 1
                elif (stop := _well_formed_end(data, start, end, dialect)) > start:
                    chunk = Chunk(data[start:stop], line, dialect)
                    yield from _checked_text(path, chunk)
                    start, line = stop, line + count_lines(chunk.data)
                else:
                    is_open = grammar(dialect).unfinished.fullmatch(data, start, end)
                    if is_open and not ended and len(data) - start <= LONGEST_RECORD:
                        break
                    yield BadRecordError(f"{path}, line {line}: {_quote_fault(bool(is_open), ended)}")
                    start, line = _next_line(data, start), line + 1
            held = data[start:]


def _next_line(data: bytes, start: int) -> int:
    match = _LINE.match(data, start)
    assert match is not None
    return match.end()


def _quote_fault(is_open: bool, ended: bool) -> str:
    if is_open:
        return (
            "a quote is never closed" if ended else f"a quote is still open after {LONGEST_RECORD >> 20} MiB"
        )
    return "a quote is never closed, or a quoted field has other characters before or after its quotes"


def _well_formed_end(data: bytes, start: int, end: int, dialect: Dialect) -> int:
    if not dialect.quoted or data.find(b'"', start, end) < 0:
        return end
    rules = grammar(dialect)
    if start == 0 and pc.match_substring_regex(pa.scalar(data[:end]), rules.whole).as_py():
        return end
    while match := rules.records.match(data, start, end):
        start = match.end()
    return start


def _is_text(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _checked_text(path: str, chunk: Chunk) -> Iterator[Chunk | BadRecordError]:
    if _is_text(chunk.data):
        yield chunk
        return
    line = chunk.line
    for good, group in itertools.groupby(grammar(chunk.dialect).record.findall(chunk.data), _is_text):
        for data in [b"".join(group)] if good else group:
            if good:
                yield Chunk(data, line, chunk.dialect)
            else:
                yield BadRecordError(
                    f"{path}, line {line}: not UTF-8 text. Pass the file's encoding, as in encoding='cp1252' "
                    "or encoding='utf-16', or its compression_type"
                )
            line += count_lines(data)
