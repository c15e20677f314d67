"""The sort primitive, called directly on every back end."""

import itertools
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import gpuragged as gr
from gpuragged.dtypes import is_float
from gpuragged.kernels_cpu.sort_blocks import BLOCK
from gpuragged.kernels_cuda.sort import BY_WARP, SHORT, TILE
from tests.primitive_tools import (
    INT64,
    assert_no_spills,
    assert_same_bytes,
    placed,
    rows_on,
    splits_of,
    written,
)

DTYPES = [*map(np.dtype, "?bBhHiIqQefd"), np.dtype(ml_dtypes.bfloat16)]
EDGES = [1, 8, 16, SHORT, 64, 128, 256, BY_WARP, 384, TILE, BLOCK, 2 * TILE]
EDGE_LENGTHS = [0, *(edge + step for edge in EDGES for step in (-1, 0, 1)), 0, 0, 3 * TILE + 5, 0]


def any_bits(size, dtype, seed=0):
    """Every pattern, so NaNs of either sign and subnormals too, mixed with the dtype's extremes and zeros."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(size) < 0.5
    values = rng.integers(0, 256, size * dtype.itemsize, np.uint8).view(dtype)
    if is_float(dtype):
        limits = ml_dtypes.finfo(dtype)
        special = [
            0.0,
            -0.0,
            np.nan,
            -np.nan,
            np.inf,
            -np.inf,
            limits.max,
            limits.min,
            limits.smallest_subnormal,
        ]
    else:
        special = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    return np.where(rng.random(size) < 0.2, rng.choice(np.array(special, dtype), size), values)


def stable_order(row, descending):
    with np.errstate(invalid="ignore"):
        row = row.astype(float) if is_float(row.dtype) else row
    return np.argsort((-row if row.dtype.kind == "f" else ~row) if descending else row, kind="stable")


def check(device, values, lengths, descending=False, k=None, wants=("keys", "indices")):
    each = np.array([lengths[1]] * lengths[0] if isinstance(lengths, tuple) else lengths, INT64)
    rows = target = rows_on(device, lengths)
    if k is not None:
        cut = (lengths[0], min(lengths[1], k)) if isinstance(lengths, tuple) else np.minimum(each, k)
        target = rows_on(device, cut)
    parts = [values[start:stop] for start, stop in itertools.pairwise(splits_of(each))]
    orders = [stable_order(part, descending)[:k] for part in parts]
    keys = np.concatenate([values[:0], *map(np.take, parts, orders)])
    indices, source = np.concatenate([np.empty(0, INT64), *orders]), placed(values, device, offset=1)

    def into(name, expected, write):
        if name in wants:
            assert_same_bytes(written(device, expected, write, offset=1), expected)
        else:
            write(None)

    def sort(*outputs):
        rows.backend.sort_rows(source, rows, descending, target, *outputs)

    into("keys", keys, lambda first: into("indices", indices, lambda second: sort(first, second)))
    assert_same_bytes(gr.to_device(source, "cpu"), values)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_keeps_its_bits(device, dtype, descending):
    lengths = [3, 0, 16, 40, 1, 300, 9, BLOCK + 700]
    values = any_bits(sum(lengths), dtype)
    check(device, values, lengths, descending)
    check(device, values, lengths, descending, k=7)


@pytest.mark.parametrize("wants", [["keys"], ["indices"], ["keys", "indices"]], ids="+".join)
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_edge_lengths(device, dtype, wants):
    check(device, any_bits(sum(EDGE_LENGTHS), dtype), EDGE_LENGTHS, wants=wants)


@pytest.mark.parametrize("k", [0, 1, 9, 10, 11, 33, 512, 513, 1024, TILE + 1, BLOCK + 1, 10**6])
def test_the_first_k(device, k):
    wants = [["keys"], ["indices"], ["keys", "indices"]][k % 3]
    check(device, any_bits(sum(EDGE_LENGTHS), "float32", k), EDGE_LENGTHS, True, k, wants)


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (300, 5), (5, 33), (3, 300), (3, 2 * TILE + 1)])
def test_rows_of_one_length(device, shape, k):
    values = any_bits(shape[0] * shape[1], "int64")
    check(device, values, shape, k=k)
    check(device, values, [shape[1]] * shape[0], k=k)


@pytest.mark.parametrize("lengths", [[], [0], [0, 0, 5], [5, 0], [0] * 20_000 + [2] + [0] * 20_000], ids=len)
def test_empty_rows(device, lengths):
    check(device, any_bits(sum(lengths), "float32"), lengths)


# Keys whose leading bits say little: the CPU sorts those again, or deals them into buckets again.
CROWDED = {
    "equal": lambda rng, n: np.full(n, -7),
    "two": lambda rng, n: rng.choice([-(2**63), 2**63 - 1], n),
    "ascending": lambda rng, n: np.arange(n) * 3**20,
    "descending": lambda rng, n: -np.arange(n),
    "sentinel": lambda rng, n: np.where(rng.random(n) < 0.1, 2**63 - 1, rng.integers(0, 1000, n)),
    "wide ties": lambda rng, n: np.where(rng.random(n) < 0.1, -(2**63), rng.integers(0, 2**42, n)),
    "clusters": lambda rng, n: (rng.integers(-50, 50, n) << 56) + rng.integers(0, 9, n),
    "every scale": lambda rng, n: rng.integers(0, 2**63, n) >> rng.integers(0, 64, n),
    "one heavy": lambda rng, n: np.where(rng.random(n) < 0.8, 5, rng.integers(0, 2**63, n)),
}


@pytest.mark.parametrize("k", [None, 5, 700])
@pytest.mark.parametrize("kind", CROWDED)
def test_crowded_keys(device, backend, kind, k):
    lengths = [7, 16, 30, 200, BLOCK, 2, 3 * BLOCK, *([150_000] if backend == "cpu" else [])]
    check(device, CROWDED[kind](np.random.default_rng(1), sum(lengths)), lengths, k == 5, k)


@pytest.mark.parametrize("seed", range(6))
def test_mixed_lengths(device, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(seed, 1.2, 3000 // 3**seed).astype(int).tolist()
    values = rng.standard_normal(sum(lengths)).round(seed).astype("fd"[seed % 2])
    check(device, values, lengths, seed > 2)
    check(device, values, lengths, k=3)


def skewed(seed=0):
    lengths = [*np.random.default_rng(seed).poisson(6, 9000), 300_000, 5000, 3]
    return any_bits(sum(lengths), "float32", seed), lengths


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("k", [None, 400])
def test_any_number_of_threads(threads, k):
    with gr.limit_threads(threads):
        check("cpu", *skewed(), k=k)


def test_several_callers_at_once():
    with ThreadPoolExecutor(3) as pool:
        assert len(list(pool.map(lambda seed: check("cpu", *skewed(seed)), range(3)))) == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_in_a_forked_child():
    check("cpu", *skewed())
    child = multiprocessing.get_context("fork").Process(target=check, args=("cpu", *skewed(1)))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_cuda_launches_only_what_the_lengths_call_for(emulator):
    def launches(lengths):
        x = gr.RaggedTensor.from_row_partition(
            placed(
                any_bits(int(np.prod(lengths) if isinstance(lengths, tuple) else sum(lengths)), "f"), "cuda:0"
            ),
            rows_on("cuda:0", lengths),
        )
        emulator.reset()
        gr.sort(x)
        assert not emulator.syncs
        return emulator.launches

    assert launches([3, SHORT, 0]) == ["short_rows"]
    assert launches((4, TILE)) == ["middling_rows"]
    assert launches([5, BY_WARP]) == ["short_rows", "middling_rows"]
    assert launches((1, 3 * TILE)) == ["giant_tiles", "giant_merge", "giant_merge"]


def test_cuda_scratch_for_a_giant_row(emulator):
    values = placed(any_bits(20 * TILE, "float32"), "cuda:0")
    emulator.reset()
    gr.sort(values)
    assert sum(emulator.allocations) == 2 * values.nbytes  # the result, and one buffer
    emulator.reset()
    gr.top_k(values, 5)
    assert sum(emulator.allocations) < values.nbytes / 50


def test_nvrtc_spills_nothing(emulator):
    for dtype in ("float32", "int64"):
        check("cuda:0", any_bits(3000, dtype), [10, 90, 400, 2500])
    kernels = [kernel for kernel in emulator.kernels if kernel.name.endswith(("_rows", "_tiles", "_merge"))]
    assert len(kernels) == 10
    assert_no_spills(kernels)
