"""What the functions of text share: their argument, and tests of a traced byte."""

from __future__ import annotations

from typing import Any

from gpuragged.composite import Composite
from gpuragged.dispatch import is_cuda_array
from gpuragged.ops.construct import constant
from gpuragged.partition import RowPartition
from gpuragged.rows.traced import Traced
from gpuragged.tensor import levels
from gpuragged.text import Text, as_text


def text_levels(value: Any) -> tuple[tuple[RowPartition, ...], Text]:
    """The ragged levels of an `input` argument, and the text under them."""
    if isinstance(value, list | tuple):
        try:
            return (), as_text(value, name="input")
        except ValueError:  # the lists differ in length
            value = constant(value, str)
    partitions, values = levels(value)
    if not isinstance(values, Composite) and (partitions or is_cuda_array(values)):
        raise TypeError(f"input must hold strings, not {values.dtype}")
    return partitions, as_text(values, name="input")


def is_char(byte: Traced, char: str) -> Traced:
    return byte == byte.like(ord(char))


def is_blank(byte: Traced) -> Traced:
    """ASCII whitespace: a space, or one of the five codes from tab to carriage return."""
    return is_char(byte, " ") | (byte - byte.like(ord("\t")) < byte.like(5))
