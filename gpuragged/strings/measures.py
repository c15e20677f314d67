"""One number from each string's bytes: its length, or its hash."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuragged.arrays import as_int, one_of
from gpuragged.rows.apply import Items, apply
from gpuragged.rows.lookup import local_index
from gpuragged.rows.nodes import INT64
from gpuragged.rows.traced import Traced
from gpuragged.strings.common import text_levels
from gpuragged.tensor import nest


def length(input: Any, unit: str = "BYTE", name: Any = None) -> Any:
    """Each string's length as int64: in bytes, or in code points for a `unit` of "UTF8_CHAR".

    >>> gr.strings.length(["café", ""]), gr.strings.length(["café", ""], "UTF8_CHAR")
    (array([5, 0]), array([4, 0]))
    """
    one_of(unit, ("BYTE", "UTF8_CHAR"), "unit")
    partitions, text = text_levels(input)
    lengths = apply(_bytes if unit == "BYTE" else _code_points, text.partition, Items(text.utf8))
    return nest(lengths.reshape(text.shape), partitions)


def _bytes(string: Traced) -> Traced:
    return string.length


def _code_points(string: Traced) -> Traced:
    """Each has one byte that is not of the form 10xxxxxx."""
    return (string & string.like(0xC0) != string.like(0x80)).sum()


def hash_bucket(input: Any, num_buckets: int, name: Any = None) -> Any:
    """Each string's bucket, an int64 in range(num_buckets): the same on any device and in any release.

    With mix(n) the output number n, from 0, of SplitMix64 seeded with 0, the bucket is
    mix(sum(mix(256 * i + byte) for i, byte in enumerate(utf8)) % 2**64) % num_buckets.
    That is not TensorFlow's hash, and it does not resist someone who looks for collisions.

    >>> gr.strings.hash_bucket(["tea", "eat", "tea"], 1000)
    array([806, 378, 806])
    """
    if (buckets := as_int(num_buckets, "num_buckets", 1)) > 2**63:
        raise ValueError(f"num_buckets must be at most 2**63, not {buckets}")
    partitions, text = text_levels(input)
    hashed = apply(_bucket, text.partition, Items(text.utf8), np.uint64(buckets))
    return nest(hashed.reshape(text.shape), partitions)


def _bucket(string: Traced, buckets: np.uint64) -> Any:
    place = local_index(string).astype(np.uint64)
    # A sum, unlike a chain, lets many threads share one long string.
    total = _mix(place << place.like(8) | string.astype(np.uint64)).sum()
    return np.fmod(_mix(total), buckets).astype(INT64)


def _mix(number: Traced) -> Traced:
    word = number.like
    state = (number + word(1)) * word(0x9E3779B97F4A7C15)
    state = (state ^ state >> word(30)) * word(0xBF58476D1CE4E5B9)
    state = (state ^ state >> word(27)) * word(0x94D049BB133111EB)
    return state ^ state >> word(31)
