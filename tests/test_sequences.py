import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from tests.support import assert_same, host, ragged, ragged_tensors

FLAT = ragged_tensors(ranks=(1,), inners=((),))
SIDES = st.sampled_from(["left", "right"])


@given(x=FLAT, width=st.none() | st.integers(0, 5), side=SIDES, truncate=SIDES, multiple_of=st.integers(1, 3))
def test_pad_and_its_mask(device, x, width, side, truncate, multiple_of):
    limit = max(map(len, x.to_list()), default=0) if width is None else width
    size = -(-limit // multiple_of) * multiple_of
    kept = [row[:limit] if truncate == "right" else row[max(len(row) - limit, 0) :] for row in x.to_list()]
    want = [
        row + [99] * (size - len(row)) if side == "right" else [99] * (size - len(row)) + row for row in kept
    ]
    padded = gr.pad(x.to(device), width, 99, side, truncate, multiple_of)
    assert padded.shape == (len(x), size)
    assert_same(padded, want)
    for lengths in (x.to(device), x.to(device).row_lengths()):
        assert_same(gr.sequence_mask(lengths, width, side=side, multiple_of=multiple_of), host(padded) != 99)


def test_pad_drops_nothing_unasked(device):
    with pytest.raises(ValueError, match=r"row 1 has 3 items.*truncate="):
        gr.pad(ragged([1, 3], device=device), 2)
    with pytest.raises(ValueError, match="side must be"):
        gr.pad(ragged([1], device=device), side="both")


def test_pad_works_on_the_innermost_rows_and_on_text(device):
    assert gr.pad(gr.constant([[[1], [2, 3]], []]).to(device)).to_list() == [[[1, 0], [2, 3]], []]
    assert gr.pad(gr.constant([["a"], []]).to(device), value="?").tolist() == [["a"], ["?"]]


def best_fit_bins(sizes, length):
    rooms = []
    for size in sorted(sizes, reverse=True):
        fitting = min((room for room in rooms if room >= size), default=None)
        if fitting is None:
            rooms.append(length - size)
        else:
            rooms[rooms.index(fitting)] -= size
    return sorted(rooms)


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
@given(
    lengths=st.lists(st.integers(0, 12), max_size=14),
    length=st.integers(1, 9),
    overflow=st.sampled_from(["split", "truncate"]),
)
def test_pack(device, strategy, lengths, length, overflow):
    tokens = gr.RaggedTensor.from_row_lengths(np.arange(1, sum(lengths) + 1), lengths).to(device)
    rows = [row[:length] if overflow == "truncate" else row for row in tokens.to_list()]
    packed = gr.pack(
        {"tokens": tokens, "labels": tokens}, length, strategy, overflow, {"tokens": 0, "labels": -1}
    )
    values, ids, positions = map(host, (packed.values["tokens"], packed.segment_ids, packed.positions))
    assert values.shape[1:] == (length,)
    assert np.array_equal(host(packed.values["labels"]), np.where(values == 0, -1, values))
    assert np.array_equal(ids == 0, values == 0)
    segments = [values[b][ids[b] == i].tolist() for b in range(len(ids)) for i in range(1, ids[b].max() + 1)]
    assert positions[ids > 0].tolist() == [place for segment in segments for place in range(len(segment))]
    assert_same(packed.cu_seqlens, list(itertools.accumulate(map(len, segments), initial=0)))
    assert (packed.cu_seqlens.dtype, packed.max_seqlen) == (np.int32, max(map(len, segments), default=0))
    assert all(
        set(segment) <= set(rows[row])
        for segment, row in zip(segments, packed.source_rows.tolist(), strict=True)
    )
    assert packed.unpack()["labels"].to_list() == rows
    if strategy == "concat":
        assert np.trim_zeros(values.ravel(), "b").tolist() == [token for row in rows for token in row]
    else:
        sizes = [len(row[i : i + length]) for row in rows for i in range(0, len(row), length)]
        assert sorted((ids == 0).sum(1)) == best_fit_bins(sizes, length)


@pytest.mark.parametrize("strategy", ["best_fit", "concat"])
def test_pack_drops_nothing_unasked(device, strategy):
    with pytest.raises(ValueError, match=r"row 1 has 5 items.*overflow="):
        gr.pack(ragged([1, 5], device=device), 4, strategy)
    with pytest.raises(ValueError, match="row 0 has 1 and 2"):
        gr.pack((ragged([1, 2], device=device), ragged([2, 1], device=device)), 4, strategy)


def test_unpacking_a_models_output(device):
    x = ragged([2, 0, 3], inner=(2,), device=device)
    packed = gr.pack(x, 4)
    assert packed.fill_rate == 5 / 8
    assert_same(gr.unpack(packed, packed.values[..., 1]), x[:, :, 1])
    with pytest.raises(ValueError, match="must begin with the axes"):
        packed.unpack(packed.values[:1])


@given(x=FLAT)
def test_split_rows(device, x):
    def pieces(row):
        cuts = [i for i, value in enumerate(row) if i == 0 or value > 0]
        return [row[start:stop] for start, stop in itertools.pairwise([*cuts, len(row)])]

    x, rows = x.to(device), x.to_list()
    assert gr.split_rows(x, x > 0).to_list() == [pieces(row) for row in rows]


@given(x=ragged_tensors(ranks=(1,)), n=st.integers(1, 3))
def test_combinations(device, x, n):
    want = [
        [[choice[i] for choice in itertools.combinations(row, n)] for row in x.to_list()] for i in range(n)
    ]
    assert_same(gr.combinations(x.to(device), n), want)


@given(a=ragged_tensors(ranks=(1,), rows=(3, 3)), b=ragged_tensors(ranks=(1,), rows=(3, 3)))
def test_cartesian(device, a, b):
    pairs = [list(itertools.product(*rows)) for rows in zip(a.to_list(), b.to_list(), strict=True)]
    assert_same(
        gr.cartesian(a.to(device), b.to(device)),
        [[[pair[i] for pair in row] for row in pairs] for i in (0, 1)],
    )


def test_pairs_of_records(device):
    records = gr.StructuredTensor.from_pyval([[{"q": 1}, {"q": 2}, {"q": 3}], []]).to(device)
    first, second = gr.combinations(records, 2)
    assert_same([first["q"], second["q"]], [[[1, 1, 2], []], [[2, 3, 3], []]])


def test_too_many_tuples_are_refused_with_their_size(device):
    x = gr.RaggedTensor.from_row_lengths(np.zeros(3_000_000, np.int8), [3_000_000]).to(device)
    for tuples in (lambda: gr.combinations(x, 2), lambda: gr.combinations(x, 40), lambda: gr.cartesian(x, x)):
        with pytest.raises(MemoryError, match="GiB"):
            tuples()
