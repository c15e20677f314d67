"""`tf.random`, on NumPy's generator: a seed repeats gpuragged's own numbers, not TensorFlow's."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import gpuragged as gr
from gpuragged.dispatch import common_device
from gpuragged.dtypes import as_dtype, is_float
from gpuragged.shape import as_shape
from gpuragged.tf._defaults import creator, not_covered, op

_generators: dict[int | None, np.random.Generator] = {}  # by the `seed` of a call
_global_seed: list[int] = []


def set_seed(seed: int | None) -> None:
    """Starts every sequence of random numbers again, from this seed."""
    _global_seed[:] = [] if seed is None else [seed % 2**64]
    _generators.clear()


def _generator(seed: int | None) -> np.random.Generator:
    if seed not in _generators:
        entropy = _global_seed + ([] if seed is None else [seed % 2**64, 1])
        _generators[seed] = np.random.default_rng(entropy or None)
    return _generators[seed]


def _shaped(values: Any, shape: gr.DynamicRaggedShape) -> Any:
    return gr.reshape(gr.to_device(values, common_device(shape)), shape)


@creator
def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = np.float32,
    seed: Any = None,
    name: Any = None,
) -> Any:
    """From `minval` up to, but never, `maxval`, which is 1 by default for floats."""
    shape, dtype = as_shape(shape), as_dtype(dtype)
    if not is_float(dtype):
        if maxval is None:
            raise ValueError("give maxval for random integers")
        return _shaped(_generator(seed).integers(minval, maxval, shape.inner_sizes, dtype), shape)
    low, high = np.asarray(minval, dtype), np.asarray(1 if maxval is None else maxval, dtype)
    values = np.asarray(
        _generator(seed).uniform(low.astype(float), high.astype(float), shape.inner_sizes), dtype
    )
    return _shaped(np.minimum(values, np.nextafter(high, low)), shape)  # rounding may have reached `high`


@creator
def normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = np.float32,
    seed: Any = None,
    name: Any = None,
) -> Any:
    shape = as_shape(shape)
    return _shaped(
        np.asarray(_generator(seed).normal(mean, stddev, shape.inner_sizes), as_dtype(dtype)), shape
    )


@op
def shuffle(value: Any, seed: Any = None, name: Any = None) -> Any:
    """The items along axis 0, in a random order."""
    return gr.gather(value, gr.to_device(_generator(seed).permutation(len(value)), common_device(value)))


@op
def dropout(x: Any, rate: float, noise_shape: Any = None, seed: Any = None, name: Any = None) -> Any:
    """`tf.nn.dropout`: zeroes each value with probability `rate`, and scales up the others."""
    if not 0 <= rate < 1:
        raise ValueError(f"rate must be at least 0 and under 1, not {rate}")
    noise = uniform(gr.shape(x) if noise_shape is None else noise_shape, seed=seed)
    return gr.where(gr.to_device(noise, common_device(x)) >= rate, gr.divide(x, 1 - float(rate)), 0)


__getattr__ = functools.partial(not_covered, __name__)
