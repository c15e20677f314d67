"""What is particular to the segmented map on CUDA: its bins, tiles, launches and registers."""

import subprocess
import sys

import numpy as np
import pytest

import gpuragged as gr
from gpuragged.rows.along import scan
from tests.nvrtc import ARCHITECTURES, compile_kernel
from tests.primitive_tools import assert_same_bytes, host, placed

# Chunks, warps, tiles and the pieces of giant rows all end at powers of two.
EDGES = sorted({2**power + step for power in range(16) for step in (-1, 0, 1)})
SKEWED = [3, 0, 700, 40_000, 64]


def ragged(device, lengths, inner=(), offset=0, seed=0):
    values = np.random.default_rng(seed).uniform(0.5, 1.5, (sum(lengths), *inner)).astype("float32")
    return from_values(device, values, lengths, offset)


def from_values(device, values, lengths, offset=0):
    return gr.RaggedTensor.from_row_lengths(placed(values, device, offset), list(map(int, lengths)))


def rows_of(x):
    return np.split(host(x.values), host(x.row_splits)[1:-1])


def flat(result):
    return host(result.values if isinstance(result, gr.RaggedTensor) else result)


def every_stage(row):
    """Reductions that wait for scans, scans that wait for reductions, and results of each layout."""
    running = np.cumsum(row, axis=0)
    return (
        running * row.sum(axis=0),
        np.cumsum(row * running.sum(axis=0), axis=0),
        (row * running).sum(axis=0),
    )


def assert_matches(function, x, *others):
    """The function on the device gives what it gives on each NumPy row, in float64."""
    rows = [row.astype("float64") for row in rows_of(x)]
    expected = zip(*map(function, rows, *map(host, others)), strict=True)
    for result, parts in zip(gr.map_rows(function, x, *others), expected, strict=True):
        join = np.concatenate if isinstance(result, gr.RaggedTensor) else np.stack
        np.testing.assert_allclose(flat(result), join(parts), rtol=3e-6)


def light(row):
    return np.cumsum(row, axis=0) / row.sum(axis=0), row.sum(axis=0)


def heavy(row):
    running = np.cumsum(row.astype("float64"), axis=0)
    return running, np.cumsum(running, axis=0), running * row.sum(axis=0)


@pytest.mark.parametrize(("function", "items"), [(light, 16), (every_stage, 8), (heavy, 4)])
def test_rows_at_the_edge_of_every_bin(gpu, function, items):
    x = ragged(gpu, np.random.default_rng(0).permutation(EDGES))
    assert f"ITEMS = {items};" in gr.explain(function, x)
    assert_matches(function, x)


@pytest.mark.parametrize(("width", "short"), [(2, 128), (3, 80), (7, 32), (8, 256), (33, 256)])
def test_rows_with_columns_at_the_edge_of_every_bin(gpu, width, short):
    lengths = [edge + step for edge in (1, 8, 16, short, 4096) for step in (-1, 0, 1)]
    assert_matches(every_stage, ragged(gpu, lengths, (width,)))


@pytest.mark.parametrize("length", [0, 5, 513, 8193])
def test_rows_of_one_length(gpu, length):
    assert_matches(every_stage, ragged(gpu, [length] * 3))


def test_runs_of_long_and_empty_rows_among_short_ones(gpu):
    lengths = [*[513] * 70, 1, *[0] * 300, *[600, 2] * 40, *np.random.default_rng(0).geometric(0.2, 500)]
    assert_matches(every_stage, ragged(gpu, lengths))


def test_the_last_item_of_every_bin_is_seen_and_the_next_rows_first_is_not(gpu):
    lengths = np.array(EDGES[1:])
    values = np.zeros(lengths.sum(), "float32")
    values[np.cumsum(lengths) - 1] = np.arange(len(lengths), 0, -1)
    largest = gr.reduce_max(from_values(gpu, values, lengths), axis=1)
    np.testing.assert_array_equal(host(largest), np.arange(len(lengths), 0, -1))


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_narrow_and_wide_values_pass_through_the_window(gpu, dtype):
    lengths = [*range(70), 255, 256, 257, 1025, 8193]
    x = from_values(gpu, np.random.default_rng(0).integers(0, 256, sum(lengths)).astype(dtype), lengths)
    expected = [np.cumsum(row[::-1])[::-1] for row in rows_of(x)]
    np.testing.assert_array_equal(flat(gr.cumsum(x, axis=1, reverse=True)), np.concatenate(expected))


@pytest.mark.parametrize("inner", [(), (3,), (9,)])
@pytest.mark.parametrize("length", [7, 29, 200, 3000, 17_000])
def test_a_rows_bits_depend_on_neither_its_neighbours_nor_its_address(gpu, length, inner):
    row = host(ragged(gpu, [length], inner).values)
    alone = gr.map_rows(every_stage, from_values(gpu, row, [length]))
    for before, offset in [([1], 1), ([3] * 29, 2), ([100, 0, 17_001, 33], 3)]:
        others = np.full((sum(before), *inner), np.nan, "float32")
        x = from_values(gpu, np.concatenate([others, row, others]), [*before, length, *before], offset)
        for together, expected in zip(gr.map_rows(every_stage, x), alone, strict=True):
            found = rows_of(together) if isinstance(together, gr.RaggedTensor) else host(together)[:, None]
            assert_same_bytes(found[len(before)], flat(expected))


def test_a_long_sum_does_not_drift(gpu):
    lengths = [500, 16_000, 1_000_000]
    totals = gr.reduce_sum(from_values(gpu, np.full(sum(lengths), 0.1, "float32"), lengths), axis=1)
    np.testing.assert_allclose(host(totals), np.float64(np.float32(0.1)) * np.array(lengths), rtol=2.5e-7)


def test_an_infinite_sum_stays_infinite(gpu):
    values = np.ones(sum(SKEWED), "float32")
    values[[0, 3, 703]] = np.inf
    totals = gr.reduce_sum(from_values(gpu, values, SKEWED), axis=1)
    np.testing.assert_array_equal(host(totals), [np.inf, 0, np.inf, np.inf, 64])


@pytest.mark.parametrize(("first", "decay"), [(np.inf, 0.25), (0.0, 1e10)])
def test_a_product_of_decays_that_leaves_the_float_range_makes_no_nan(gpu, first, decay):
    starts = np.cumsum([0, *SKEWED[:-1]])
    values, decays = np.zeros(sum(SKEWED), "float32"), np.full(sum(SKEWED), decay, "float32")
    values[starts], decays[starts] = first, np.nan
    operands = from_values(gpu, values, SKEWED), from_values(gpu, decays, SKEWED)
    scanned = gr.map_rows(lambda row, decay: scan("linear", False, row, decay), *operands)
    np.testing.assert_array_equal(flat(scanned), first)


def scaled(row, scale):
    return row * scale + row.shape[0], scale * row.shape[0]


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize(
    "lengths",
    [[2047, 1, 2048, 0, 1, 2049], [1] * 5000, [0] * 9000 + [3] + [0] * 9000 + [2, 0, 4100, 0]],
    ids=["edges", "single", "empty"],
)
def test_tiles_find_their_rows_in_aligned_and_unaligned_slices(gpu, lengths, offset):
    scale = placed(np.arange(len(lengths), dtype="float32"), gpu, offset)
    assert_matches(scaled, ragged(gpu, lengths, offset=offset), scale)


@pytest.mark.parametrize("width", [2, 3, 100, 2047, 2048, 2049, 5000])
def test_tiles_find_their_columns(gpu, width):
    lengths = [2, 0, 9000 // width + 1, 1]
    scale = placed(np.arange(4 * width, dtype="float32").reshape(4, width), gpu)
    assert_matches(scaled, ragged(gpu, lengths, (width,)), scale)


@pytest.mark.parametrize("row", [0, 2, 3])
def test_a_failed_check_names_its_first_row_from_any_bin(gpu, row):
    ids = np.zeros(sum(SKEWED), "int64")
    ids[[sum(SKEWED[: row + 1]) - 1, -1]] = 5, 6
    table = placed(np.ones(5, "float32"), gpu)
    with pytest.raises(IndexError, match=f"5 in row {row}"):
        gr.map_rows(lambda ids: gr.gather(table, ids).sum(), from_values(gpu, ids, SKEWED))


GIANT_SUM = ["giant_rows", "merge_pieces", "giant_rows"]


@pytest.mark.parametrize(
    ("lengths", "launches"),
    [
        ([3, 0, 512], ["short_rows"]),
        ([3, 513], ["short_rows", "long_rows"]),
        ([513, 513], ["long_rows"]),
        ([3, 16385], ["short_rows", *GIANT_SUM]),
        ([16385], GIANT_SUM),
        (SKEWED, ["short_rows", "long_rows", *GIANT_SUM]),
    ],
)
def test_a_sum_launches_only_the_bins_that_its_rows_may_need_and_never_syncs(emulator, lengths, launches):
    x = ragged("cuda:0", lengths)
    emulator.reset()
    gr.reduce_sum(x, axis=1)
    assert emulator.launches == launches
    assert emulator.syncs.total() == 0


def test_a_checked_program_syncs_once(emulator):
    ids = from_values("cuda:0", np.zeros(sum(SKEWED), "int64"), SKEWED)
    table = placed(np.ones(5, "float32"), "cuda:0")
    emulator.reset()
    gr.map_rows(lambda ids: gr.gather(table, ids).sum(), ids)
    assert emulator.syncs.total() == 1


def test_scratch_is_a_small_share_of_the_values(emulator):
    x = ragged("cuda:0", SKEWED * 4)
    emulator.reset()
    gr.softmax(x)
    assert sum(emulator.allocations) < 1.01 * x.values.nbytes


BUILT_IN = {
    "sum": lambda x: gr.reduce_sum(x, axis=1),
    "max": lambda x: gr.reduce_max(x, axis=1),
    "mean": lambda x: gr.reduce_mean(x, axis=1),
    "variance": lambda x: gr.reduce_variance(x, axis=1),
    "softmax": lambda x: gr.softmax(x, axis=1),
    "cumsum": lambda x: gr.cumsum(x, axis=1),
    "broadcast": lambda x: x * placed(np.ones((len(x), 1), "float32"), x.device),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_float32_kernels_spill_no_registers(emulator, name):
    x = ragged("cuda:0", SKEWED)
    emulator.reset()
    BUILT_IN[name](x)
    assert emulator.kernels
    for kernel in emulator.kernels:
        for architecture in ARCHITECTURES:
            compiled = compile_kernel(kernel.source, kernel.name, architecture, kernel.options)
            assert compiled.spill_bytes == compiled.stack_bytes == 0, (kernel.name, architecture)


def test_a_flat_program_moves_16_bytes_at_a_time(emulator):
    x = ragged("cuda:0", SKEWED)
    emulator.reset()
    x * x
    (kernel,) = emulator.kernels
    compiled = compile_kernel(kernel.source, kernel.name, "sm_90", kernel.options)
    assert 16 in compiled.load_widths & compiled.store_widths


def test_cuda_source_is_shown_without_cupy():
    script = """
import sys
sys.modules["cupy"] = None
import gpuragged as gr
print(gr.explain(lambda row: row - row.max(), gr.constant([[1.0]]), device="cuda"))
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Reduction<Maximum, double>" in shown
