"""The segmented map. The oracle is the same function on real NumPy rows."""

import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from tests.support import EDGE_LENGTHS, assert_same, host, ragged, random_values, rows_of

TABLE = random_values((19,), "float32", 3)
VECTORS = random_values((19, 5), "float32", 4)
GIANT = 140_000  # past the length at which each back end splits a row


def check(fn, *args, rtol=1e-5, skip_empty=False):
    """`fn` returns a tuple."""
    got = gr.map_rows(fn, *args)
    got = [rows_of(part) if isinstance(part, gr.RaggedTensor) else host(part) for part in got]
    columns = [rows_of(arg) if isinstance(arg, gr.RaggedTensor) else host(arg) for arg in args]
    for row, own in enumerate(zip(*columns, strict=True)):
        if skip_empty and not len(own[0]):
            continue
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            want = [np.asarray(part) for part in fn(*own)]
        for place, (ours, theirs) in enumerate(zip(got, want, strict=True)):
            where = f"result {place}, row {row}"
            assert (ours[row].dtype, ours[row].shape) == (theirs.dtype, theirs.shape), where
            np.testing.assert_allclose(ours[row], theirs, rtol=rtol, atol=rtol, err_msg=where)


def statistics(row):
    return (row - row.mean(0)) / (row.std(0) + 1), row.sum(0), row.var(0, ddof=1), (row > 0).any(0), row.size


def extremes(row):
    return row.max(0), row.min(0), row.argmax(0), row.argmin(0), np.maximum.accumulate(row)


def scans(row):
    running = np.cumsum(row, axis=0)
    return (
        running - running.max(0, initial=0),
        np.cumsum(running > 0, axis=0),
        gr.shift(row * 2, 3),
        gr.diff(row),
    )


def backward(row):
    return gr.cumsum(row, reverse=True), gr.linear_scan(row, np.where(row > 7, row * 0, -1), reverse=True)


@pytest.mark.parametrize("fn", [statistics, extremes, scans])
@pytest.mark.parametrize("inner", [(), (3,), (70,)], ids=str)
def test_rows_of_every_length(device, fn, inner):
    lengths = [*EDGE_LENGTHS, GIANT, 2] if inner != (70,) else [*EDGE_LENGTHS[:-4], 2_100, 2]
    lengths = lengths if inner != (3,) else [*EDGE_LENGTHS, GIANT // 3, 1]
    check(fn, ragged(lengths, inner=inner, device=device), rtol=2e-4, skip_empty=fn is extremes)


@pytest.mark.parametrize("inner", [(), (3,)], ids=str)
def test_backward_scans(device, inner):
    x = ragged([*EDGE_LENGTHS, GIANT // max(inner, default=1), 2], inner=inner, device=device)
    sums, returns = map(rows_of, gr.map_rows(backward, x))
    for row, own_sums, own_returns in zip(rows_of(x), sums, returns, strict=True):
        assert np.array_equal(own_sums, np.cumsum(row[::-1], axis=0)[::-1])
        later = np.concatenate([own_returns[1:], row[:1] * 0])
        assert np.array_equal(own_returns, row + np.where(row > 7, 0, -1) * later)


@pytest.mark.parametrize("fn", [statistics, extremes, scans])
def test_many_short_rows_among_longer_ones(device, fn):
    lengths = np.random.default_rng(0).choice([0, 1, 3, 7, 8, 9, 20], 300)
    check(fn, ragged(lengths, device=device), rtol=2e-4, skip_empty=fn is extremes)


def test_a_short_rows_bits_are_the_same_alone_and_among_many(device):
    rng = np.random.default_rng(0)
    rows = [rng.standard_normal(length, np.float32) for length in rng.integers(0, 11, 40)]
    rows[3] = np.full(8, -0.0, np.float32)

    def bits(rows):
        x = gr.constant(rows, np.float32).to(device)
        parts = rows_of(gr.softmax(x)), rows_of(gr.cumsum(x, 1)), host(gr.reduce_sum(x, 1))
        return [[own.tobytes() for own in row] for row in zip(*parts, strict=True)]

    assert bits(rows) == [bits([row])[0] for row in rows]


def test_a_bad_index_among_many_short_rows(device):
    ids = np.zeros(400, np.int64)
    ids[[122, 300]] = 19
    x, table = gr.RaggedTensor.from_row_lengths(ids, [4] * 100).to(device), gr.to_device(TABLE, device)
    with pytest.raises(IndexError, match="holds 19 in row 30"):
        gr.map_rows(lambda row: gr.gather(table, row).sum(), x)


def test_more_columns_than_one_task_takes():
    check(statistics, ragged([3, 0, 1_100], inner=(1_030,)), rtol=2e-4)


@given(lengths=st.lists(st.sampled_from(EDGE_LENGTHS[:17]), max_size=9), seed=st.integers(0, 9))
def test_mixed_arguments(device, lengths, seed):
    x, y = ragged(lengths, seed=seed, device=device), ragged(lengths, "int16", seed=seed + 1, device=device)
    scale = gr.to_device(random_values((len(lengths),), "uint8", seed), device)
    check(lambda a, b, c: (a * c + b, (b * c).sum() - c, gr.local_index(a) < a.size / 2), x, y, scale)


def test_trailing_axes_reduce_and_broadcast_as_in_numpy(device):
    weights = random_values((4,))

    def fn(row):
        w = weights if isinstance(row, np.ndarray) else gr.to_device(weights, device)
        normed = row - row.mean(axis=-1, keepdims=True)
        return normed, row.sum(), row.sum((0, 1)) * w, row[:, 0] @ w, row.argmax(), row[:, :, 1].cumsum(1)

    check(fn, ragged([2, 0, 19, 1], inner=(2, 4), device=device), skip_empty=True)


def test_tables_and_items(device):
    tables = {"cpu": (TABLE, VECTORS), device: (gr.to_device(TABLE, device), gr.to_device(VECTORS, device))}

    def fn(row):
        table, vectors = tables["cpu" if isinstance(row, np.ndarray) else device]
        return (
            gr.gather(table, row + 9),
            gr.gather(vectors, row + 9).sum(0),
            row - row[0],
            row[row.argmax()],
            row[-1],
        )

    check(fn, ragged([n for n in EDGE_LENGTHS if n], "int32", device=device))


@pytest.mark.parametrize("length", [3, 100, GIANT])
def test_a_bad_index_names_its_row(device, length):
    ids = np.zeros(2 + 2 * length, np.int64)
    ids[[1 + length, -1]] = 19, -1
    x = gr.RaggedTensor.from_row_lengths(ids, [2, 0, length, length]).to(device)
    table = gr.to_device(TABLE, device)
    with pytest.raises(IndexError, match="holds 19 in row 2, which is out of range for size 19"):
        gr.map_rows(lambda row: gr.gather(table, row).sum(), x)
    with pytest.raises(IndexError, match="row 1, of length 0"):
        gr.map_rows(lambda row: row[0], x)


def test_results_keep_their_nest_and_outer_levels(device):
    x = gr.constant([[[1.0, 3.0], []], [], [[5.0]]]).to(device)
    result = gr.map_rows(lambda row, top: {"sum": row.sum(), "both": (row / top, 1)}, x, gr.reduce_max(x, 2))
    assert_same(
        [result["sum"], *result["both"]],
        [[[4, 0], [], [5]], [[[1 / 3, 1], []], [], [[1]]], [[1, 1], [], [1]]],
    )


def test_captured_values_never_go_stale_or_recompile(device):
    x, sources = gr.constant([[1.0, 2.0]]).to(device), set()
    for factor in (2.0, 3.5, -0.0):
        fn = lambda row: row * factor  # noqa: B023, E731
        assert host(gr.map_rows(fn, x).values).tobytes() == (np.array([1.0, 2.0]) * factor).tobytes()
        assert host((x * factor).values).tobytes() == (np.array([1.0, 2.0]) * factor).tobytes()
        sources.add(gr.explain(fn, x))
    assert len(sources) == 1


def test_scans_in_both_directions_and_shifted_scans(device):
    x = ragged([0, 3, 40], device=device)
    check(lambda row: (row.cumsum() + gr.cumsum(row, reverse=True), gr.shift(row.cumsum(), -1, 5.0)), x)


@pytest.mark.parametrize(
    ("fn", "advice"),
    [
        (lambda row: row if row.sum() > 0 else -row, "np.where"),
        (lambda row: row / len(row), "row.size"),
        (lambda row: sum(row), "row.sum"),
        (lambda row: float(row.max()), "astype"),
        (lambda row: TABLE[row], "gr.gather"),
        (lambda row: row[1:], "slice outside"),
        (lambda row: row[row > 0], "boolean_mask"),
        (lambda row: np.convolve(row, row), "np.convolve"),
        (lambda row: row.tolist(), "tolist"),
        (lambda row: row * TABLE, "do not broadcast"),
        (lambda row: np.add(row, 1, out=row), "out="),
        (lambda row: None, "must return"),
    ],
)
def test_what_cannot_fuse_says_what_to_write(fn, advice):
    with pytest.raises(gr.TraceError, match=advice):
        gr.map_rows(fn, ragged([2, 1], "int64"))


def test_a_function_past_the_size_limit_is_refused():
    def long_chain(row):
        for _ in range(5_000):
            row = -row
        return row

    with pytest.raises(ValueError, match="too large to fuse"):
        gr.map_rows(long_chain, ragged([1]))


def test_explain_shows_either_source_without_a_gpu():
    x = ragged([2])
    assert "stage 3" in gr.explain(gr.softmax, x)
    assert "def entry" in gr.explain(gr.softmax, x, device="cpu")
    assert "def entry" not in gr.explain(gr.softmax, x, device="cuda")


@pytest.mark.parametrize("lengths", [[4] * 500_000, [4] * 1_000 + [2_000_000]], ids=["short", "giant"])
def test_a_fused_function_allocates_only_its_output(lengths):
    x = ragged(lengths)
    gr.map_rows(statistics_alone := lambda row: (row - row.mean()) / row.std(), x)
    tracemalloc.start()
    result = gr.map_rows(statistics_alone, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.05 * result.values.nbytes


def test_a_rows_bits_depend_on_neither_its_neighbours_nor_the_threads(device):
    rng = np.random.default_rng(0)
    rows = [rng.standard_normal(length, np.float32) for length in (3, 17, 300, 5_000, GIANT)]

    def bits(rows):
        x = gr.constant(rows).to(device)
        return [[row.tobytes() for row in rows_of(part)] for part in (gr.softmax(x), gr.cumsum(x, 1))]

    together = bits(rows)
    with gr.limit_threads(1):
        for i, row in enumerate(rows):
            assert [own[1] for own in bits([np.full(1, np.nan, np.float32), row])] == [
                own[i] for own in together
            ]


def test_less_common_spellings(device):
    def fn(row):
        holes = np.where(row > 5, np.nan, row)
        shares = row * (1 / row.size), row / np.maximum(row.size, 1), row * -(row.size - 0.5)
        means = np.nansum(holes), np.nanmean(holes), np.average(row, weights=abs(row) + 1)
        return *shares, *means, np.isclose(row, 3.00001), row.sum(0, np.float64), round(row.max() / 3, 1)

    check(fn, ragged([3, 1, 40], device=device))
