"""The partition, move and compact primitives, called directly, against plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuragged.backend import Runs, Summary
from gpuragged.dispatch import backend_for, transfer
from tests.nvrtc import ARCHITECTURES, compile_kernel
from tests.primitive_tools import (
    INT64,
    assert_no_spills,
    assert_same_bytes,
    host,
    placed,
    rows_on,
    splits_of,
    written,
)

LOWEST, HIGHEST = np.iinfo(INT64).min, np.iinfo(INT64).max

# Row lengths. The larger ones cross several tiles of every kernel.
SHAPES = {
    "no rows": lambda rng: [],
    "empty rows": lambda rng: [0, 0, 0],
    "one item": lambda rng: [1],
    "few": lambda rng: [3, 0, 1, 17, 0],
    "ones": lambda rng: [1] * 4500,
    "short": lambda rng: rng.geometric(0.2, 4500) - 1,
    "medium": lambda rng: rng.integers(0, 128, 300),
    "long": lambda rng: rng.integers(2000, 9000, 6),
    "giant": lambda rng: [*rng.integers(0, 4, 600), 40_000, *rng.integers(0, 4, 600)],
    "sparse": lambda rng: [0] * 5000 + [5] + [0] * 5000 + [1, 2] + [0] * 2500,
}
# Items, as a dtype and a trailing shape: one and several of each width of access, and none.
ITEMS = [
    *((dtype, ()) for dtype in ("uint8", "float16", "float32", "int64", "complex128")),
    *((dtype, (3,)) for dtype in ("uint8", "float16", "float32", "int64", "complex128")),
    ("float32", (2, 0)),
]
each_shape = pytest.mark.parametrize("shape", SHAPES)
each_item = pytest.mark.parametrize("item", ITEMS, ids=str)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def lengths_of(shape, rng):
    return np.array(SHAPES[shape](rng), INT64)


def random_items(rng, count, item=("float32", ())):
    """Any bits at all, so that nothing but moving bytes gets them through."""
    dtype, shape = np.dtype(item[0]), (count, *item[1])
    return (
        rng.integers(0, 256, np.prod(shape, dtype=int) * dtype.itemsize, np.uint8).view(dtype).reshape(shape)
    )


# ---- Partitions ----

SIZES = [0, 1, 255, 2047, 2048, 2049, 4096, 4097, 70_001]


def scan(device, lengths):
    splits = backend_for(device).empty((len(lengths) + 1,), INT64)
    return backend_for(device).scan_lengths(placed(lengths, device, 1), splits), host(splits)


@pytest.mark.parametrize("size", SIZES)
def test_scan_and_inspect(device, rng, size):
    lengths = rng.integers(0, 2**40, size)
    expected = Summary(0, lengths.sum(), lengths.max(initial=0), -1)
    summary, splits = scan(device, lengths)
    np.testing.assert_array_equal(splits, splits_of(lengths))
    assert summary == expected
    assert {type(field) for field in summary} == {int}
    shifted = backend_for(device).inspect_splits(placed(splits + 7, device, 1))
    assert shifted == expected._replace(first=7, last=expected.last + 7)


@pytest.mark.parametrize("row", [0, 255, 2048, 4095, 4096, 9998])
def test_the_first_bad_row_or_difference_is_found(device, row):
    good = np.full(10_000, 2)
    bad = good.copy()
    bad[[row, row + 1, -1]] = -1
    assert scan(device, bad)[0].bad_row == row
    assert backend_for(device).inspect_splits(transfer(splits_of(bad), device)).bad_row == row
    assert backend_for(device).first_difference(transfer(good, device), placed(bad, device, 1)) == row


@pytest.mark.parametrize("size", [0, 1, 4097])
def test_equal_arrays_have_no_difference(device, size):
    assert backend_for(device).first_difference(*(transfer(np.arange(size), device) for _ in "ab")) == -1


def test_sums_wrap_but_comparisons_do_not(device):
    lengths = np.array([HIGHEST, HIGHEST, 5])
    summary, splits = scan(device, lengths)
    assert splits.tolist() == [0, HIGHEST, -2, 3]
    assert summary == Summary(0, 3, HIGHEST, -1)
    assert backend_for(device).inspect_splits(transfer(np.array([0, HIGHEST, LOWEST]), device)).bad_row == 1
    assert backend_for(device).inspect_splits(transfer(np.array([LOWEST, HIGHEST]), device)).bad_row == -1


def splits_from(device, row_ids, rows):
    ids = placed(row_ids, device, 1)
    return written(
        device, np.empty(rows + 1, INT64), lambda out: backend_for(device).splits_from_row_ids(ids, out)
    )


@each_shape
def test_splits_from_row_ids(device, rng, shape):
    lengths = lengths_of(shape, rng)
    row_ids = np.repeat(np.arange(len(lengths)), lengths)
    np.testing.assert_array_equal(splits_from(device, row_ids, len(lengths)), splits_of(lengths))


@pytest.mark.parametrize("rows", [0, 3, 5000])
def test_bad_row_ids_stay_in_bounds(device, rng, rows):
    wild = np.concatenate([rng.integers(-9000, 9000, 6000), [LOWEST, HIGHEST, -1]])
    for row_ids in (wild, np.sort(wild), np.sort(wild)[::-1]):
        splits_from(device, row_ids, rows)  # which checks the bounds


# ---- Moving runs ----


def random_runs(rng, lengths, item=("float32", ()), step=1, stops=True):
    """Runs of these lengths from anywhere in a source, its two ends included."""
    reach = np.maximum(lengths - 1, 0) * abs(step)
    size = int(reach.max(initial=0)) + 40
    lows = np.clip(rng.integers(-5, size - reach + 5), 0, size - reach - 1)
    starts = lows + reach * (step < 0)
    return Runs(random_items(rng, size, item), starts, starts + lengths if stops else None, step)


def moved_rows(parts, lengths, fill, left):
    for row, length in enumerate(lengths):
        runs = []
        for source, starts, stops, step in parts:
            count = length if stops is None else min(stops[row] - starts[row], length)
            runs.append(source[[int(starts[row]) + k * step for k in range(count)]])
        if fill is not None:
            runs.insert(0 if left else 1, np.broadcast_to(fill, (length - len(runs[0]), *fill.shape)))
        yield from runs


def check_move(device, parts, target, fill=None, left=False, offsets=(0, 0)):
    lengths = [target[1]] * target[0] if isinstance(target, tuple) else target
    expected = np.concatenate([parts[0].source[:0], *moved_rows(parts, lengths, fill, left)])
    on_device = [
        Runs(*(None if array is None else placed(array, device, offsets[0]) for array in part[:3]), part.step)
        for part in parts
    ]
    rows, fill = rows_on(device, target), None if fill is None else placed(fill, device, offsets[0])
    move = backend_for(device).move_runs
    actual = written(device, expected, lambda out: move(on_device, rows, out, fill, left), offsets[1])
    assert_same_bytes(actual, expected)


def random_fill(rng, item=("float32", ())):
    return random_items(rng, 1, item)[0, ...]


@each_shape
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_move_rows_of_any_shape(device, rng, shape, dtype):
    lengths = lengths_of(shape, rng)
    check_move(device, [random_runs(rng, lengths, (dtype, ()), stops=False)], lengths, offsets=(1, 3))


@each_item
@pytest.mark.parametrize("step", [1, -1, 0, 3])
def test_move_any_item_with_any_step(device, rng, item, step):
    lengths = np.array([*rng.integers(0, 9, 200), 5000, 0, 2])
    check_move(device, [random_runs(rng, lengths, item, step, stops=False)], lengths)


@pytest.mark.parametrize("step", [HIGHEST, LOWEST, 2**40])
def test_move_one_item_with_a_huge_step(device, rng, step):
    check_move(device, [Runs(random_items(rng, 9), np.array([8, 3, 0]), None, int(step))], [1, 0, 1])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_move_a_whole_source_at_every_alignment(device, rng, dtype):
    run = Runs(random_items(rng, 6200, (dtype, ())), np.array([0]))
    for offsets in itertools.product([0, 1, 2, 3, 5], [0, 1, 15]):
        check_move(device, [run], [6200], offsets=offsets)


@pytest.mark.parametrize("offsets", [(0, 1), (2, 0)])
def test_move_wide_items_that_are_not_aligned(device, rng, offsets):
    lengths, item = rng.integers(0, 9, 300), ("float32", (4,))
    check_move(device, [random_runs(rng, lengths, item)], (300, 6), random_fill(rng, item), offsets=offsets)


@pytest.mark.parametrize("size", range(32_623, 32_642, 2))
def test_move_a_row_that_ends_at_a_tiles_edge(device, rng, size):
    lengths = np.array([size, 0, 1, 2])
    check_move(device, [random_runs(rng, lengths, ("uint8", ()))], lengths, offsets=(0, 127))


@pytest.mark.parametrize("width", [1000, 32_767, 32_769, 70_001])
def test_move_items_wider_than_a_tile(device, rng, width):
    lengths, item = np.array([2, 0, 3]), ("uint8", (width,))
    check_move(device, [random_runs(rng, lengths, item, -2, stops=False)], lengths)
    check_move(device, [random_runs(rng, lengths, item)], (3, 2), random_fill(rng, item))


@pytest.mark.parametrize("target", [(0, 3), (3, 0), (5000, 1), (900, 13), (2, 20_000)], ids=str)
def test_move_to_uniform_rows(device, rng, target):
    check_move(device, [random_runs(rng, np.full(*target), stops=False)], target)


@each_item
@pytest.mark.parametrize("left", [False, True])
def test_pad_and_cut(device, rng, item, left):
    check_move(
        device, [random_runs(rng, rng.integers(0, 9, 900), item)], (900, 5), random_fill(rng, item), left
    )
    runs = random_runs(rng, np.array([0, 5000, 3, 2400, 7]), item)
    check_move(device, [runs], [4500, 4500, 0, 4800, 7], random_fill(rng, item), left)


def test_pad_from_an_empty_source(device, rng):
    nothing = np.zeros(3, INT64)
    check_move(device, [Runs(random_items(rng, 0), nothing, nothing)], (3, 4), random_fill(rng))


@pytest.mark.parametrize("shape", ["no rows", "empty rows", "few", "ones", "medium", "long"])
@pytest.mark.parametrize("count", [2, 4, 5])
def test_move_several_parts(device, rng, shape, count):
    lengths = [rng.permutation(lengths_of(shape, rng)[:1500]) for _ in range(count)]
    check_move(device, [random_runs(rng, each) for each in lengths], sum(lengths), offsets=(1, 0))


@pytest.mark.parametrize("count", [3, 300])
def test_move_parts_to_uniform_rows_when_one_is_empty(device, rng, count):
    item, nothing = ("uint8", (3,)), np.zeros(9, INT64)
    parts = [random_runs(rng, nothing + 2, item) for _ in range(count - 1)]
    check_move(device, [Runs(random_items(rng, 0, item), nothing, nothing), *parts], (9, 2 * count - 2))


@given(st.integers(0, 2**32), st.sampled_from(ITEMS), st.sampled_from([1, 4, 60, 900]), st.integers(0, 6))
def test_any_move(device, seed, item, mean, count):
    rng = np.random.default_rng(seed)
    rows, offsets = rng.integers(1, 2 + min(4000 // mean, 600)), tuple(rng.integers(0, 5, 2))
    lengths = [rng.geometric(1 / (mean + 1), rows) - 1 for _ in range(count or 2)]
    if count == 0:
        runs, fill = random_runs(rng, lengths[0], item), random_fill(rng, item)
        check_move(device, [runs], lengths[1], fill, rng.random() < 0.5, offsets)
    else:
        step = int(rng.integers(-2, 3)) if count == 1 else 1
        parts = [random_runs(rng, each, item, step, stops=count > 1) for each in lengths]
        check_move(device, parts, sum(lengths), offsets=offsets)


# ---- Compacting ----


def check_compact(device, flags, sources, offset=0):
    on_device = [None if source is None else placed(source, device, offset) for source in sources]
    for count in (None, np.count_nonzero(flags)):
        results = backend_for(device).compact(placed(flags, device, offset), on_device, count)
        for result, source in zip(results, sources, strict=True):
            kept = np.flatnonzero(flags)
            assert_same_bytes(host(result), kept if source is None else source[kept])


@pytest.mark.parametrize("size", [0, 1, 17, 4095, 4096, 4097, 70_001])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 1])
def test_compact(device, rng, size, share):
    check_compact(device, rng.random(size) < share, [random_items(rng, size), None], offset=size % 3)


@each_item
def test_compact_any_item(device, rng, item):
    check_compact(device, rng.random(9000) < 0.8, [random_items(rng, 9000, item)])


@pytest.mark.parametrize("width", [1001, 40_001])
def test_compact_wide_items(device, rng, width):
    check_compact(device, np.arange(11) % 3 != 1, [random_items(rng, 11, ("uint8", (width,)))])


def test_any_byte_but_zero_is_a_set_flag(device):
    check_compact(device, np.arange(600).astype(np.uint8).view(bool), [None])


# ---- What the CUDA primitives cost ----


def cost(record, call, *args):
    """The syncs and launches of a call."""
    record.reset()
    call(*args)
    return record.syncs.total(), len(record.launches)


@pytest.mark.parametrize(("size", "scans"), [(100, 1), (20_000, 2)])
def test_partition_syncs_and_launches(emulator, size, scans):
    cuda = backend_for("cuda:0")
    ones, splits = transfer(np.ones(size, INT64), "cuda:0"), cuda.empty((size + 1,), INT64)
    assert cost(emulator, cuda.scan_lengths, ones, splits) == (1, scans)
    assert cost(emulator, cuda.inspect_splits, splits) == (1, 1)
    assert cost(emulator, cuda.first_difference, ones, ones) == (1, 1)
    assert cost(emulator, cuda.splits_from_row_ids, ones, splits) == (0, 1)


@pytest.mark.parametrize("count", [1, 4, 50])
def test_a_move_is_one_pass_with_no_sync(emulator, count):
    cuda, rows = backend_for("cuda:0"), rows_on("cuda:0", [0, 900 * count])
    run = Runs(
        *(transfer(np.array(array), "cuda:0") for array in (np.zeros(900, "float32"), [0, 0], [0, 900]))
    )
    out = cuda.empty((rows.total,), run.source.dtype)
    assert cost(emulator, cuda.move_runs, [run] * count, rows, out) == (0, 1 if count <= 4 else 3)
    assert emulator.launches.count("move_runs") == 1
    assert sum(emulator.allocations) <= 64 * count * (count > 4)


def test_compact_counts_once_for_all_sources(emulator):
    flags, values = (transfer(array, "cuda:0") for array in (np.ones(9000, bool), np.zeros(9000, "float32")))
    compact = backend_for("cuda:0").compact
    assert cost(emulator, compact, flags, [values, values, None]) == (1, 5)
    assert cost(emulator, compact, flags, [values], 9000) == (0, 3)
    assert cost(emulator, compact, flags[:99], [values[:99]], 99) == (0, 1)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_nvrtc_moves_sixteen_bytes_at_a_time_without_spills(emulator, rng, dtype):
    check_move("cuda:0", [random_runs(rng, np.array([5]), (dtype, ()))], [5])
    (move,) = (kernel for kernel in emulator.kernels if kernel.name == "move_runs")
    for arch in ARCHITECTURES:
        compiled = compile_kernel(move.source, move.name, arch, move.options)
        assert compiled.spill_bytes == compiled.stack_bytes == 0
        assert 16 in compiled.load_widths & compiled.store_widths


def test_nvrtc_spills_nothing_in_partition_and_compact_kernels(emulator, rng):
    cuda, (_, splits) = backend_for("cuda:0"), scan("cuda:0", np.ones(5000, INT64))
    splits = transfer(splits, "cuda:0")
    cuda.inspect_splits(splits)
    cuda.first_difference(splits, splits)
    splits_from("cuda:0", np.arange(3), 3)
    check_compact("cuda:0", np.ones(3, bool), [random_items(rng, 3), None])
    assert len(emulator.kernels) == 8
    assert_no_spills(emulator.kernels)
