import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from tests.support import (
    EDGE_LENGTHS,
    assert_same,
    ragged,
    ragged_tensors,
    random_values,
    rows_of,
    to_tensorflow,
)

FLAT = ragged_tensors(ranks=(1,), inners=((),))


@given(x=ragged_tensors(rows=(1, 5)), data=st.data(), backward=st.booleans())
def test_cumsum_on_any_axis_agrees_with_tensorflow(device, x, data, backward):
    tf = pytest.importorskip("tensorflow")
    axis = data.draw(st.integers(0, x.ndim - 1))
    padded = tf.cumsum(x.to_tensor(), axis, exclusive=backward, reverse=backward)
    want = gr.RaggedTensor.from_tensor(padded.numpy(), x.nested_row_lengths())
    assert_same(gr.cumsum(x.to(device), axis, exclusive=backward, reverse=backward), want)
    if axis == x.ragged_rank and x.flat_values.size:
        assert_same(want, tf.cumsum(to_tensorflow(x), axis, exclusive=backward, reverse=backward))


@given(x=FLAT, by=st.integers(-5, 5))
def test_functions_along_rows(device, x, by):
    rows, x = rows_of(x), x.to(device)
    assert_same(gr.cumprod(x), [np.cumprod(row) for row in rows])
    assert_same(gr.cummax(x), [np.maximum.accumulate(row) for row in rows])
    assert_same(gr.diff(x), [np.diff(row, prepend=row[:1]) for row in rows])
    assert_same(gr.local_index(x), [list(range(len(row))) for row in rows])
    shifted = [[row[i - by] if 0 <= i - by < len(row) else -1 for i in range(len(row))] for row in rows]
    assert_same(gr.shift(x, by, fill=-1), shifted)


def test_softmax_down_the_rows(device):
    x = gr.constant([[0.0, 5.0], [], [0.0]], "float32").to(device)
    assert gr.softmax(x, axis=0).to_list() == [[0.5, 1], [], [0.5]]


def recurrence(row, decays, reverse):
    out, carried = np.zeros(len(row)), 0.0
    for t in reversed(range(len(row))) if reverse else range(len(row)):
        out[t] = carried = row[t] + decays[t] * carried
    return out


@pytest.mark.parametrize(("kind", "reverse"), [("scalar", True), ("per row", False), ("per item", False)])
def test_linear_scan(device, kind, reverse):
    lengths = [*EDGE_LENGTHS, 140_000]
    x, rng = ragged(lengths), np.random.default_rng(0)
    per_row, per_item = rng.uniform(0.9, 1, len(x)).astype("f"), x.with_values(rng.random(len(x.values), "f"))
    decay, decays = {
        "scalar": (0.5, [np.full(n, 0.5) for n in lengths]),
        "per row": (
            gr.to_device(per_row, device),
            [np.full(n, d, float) for n, d in zip(lengths, per_row, strict=True)],
        ),
        "per item": (per_item.to(device), rows_of(per_item)),
    }[kind]
    got = gr.linear_scan(x.to(device), decay, reverse)
    assert got.dtype == np.float32
    for ours, row, own in zip(rows_of(got), rows_of(x), decays, strict=True):
        np.testing.assert_allclose(ours, recurrence(row, own, reverse), rtol=1e-4, atol=1e-3)


def test_a_rows_first_decay_is_never_used(device):
    x, decay = (gr.constant(rows, "float32").to(device) for rows in ([[1, 2]], [[np.nan, 3]]))
    assert gr.linear_scan(x, decay).to_list() == [[1, 5]]
    with pytest.raises(ValueError, match="one for each row"):
        gr.linear_scan(x, [1.0, 2.0])


@pytest.mark.parametrize(
    ("mode", "weighted"), [("sum", False), ("mean", True), ("mean", False), ("max", False)]
)
def test_embedding_bag(device, mode, weighted):
    table, ids = random_values((10, 20)), ragged([*EDGE_LENGTHS[:-4], 0], "uint8")
    weights = ids.with_values(np.arange(1, len(ids.values) + 1, dtype="f"))
    combine = {"sum": np.sum, "max": np.max, "mean": np.average}[mode]
    want = [
        combine(table[row], axis=0, **({"weights": own} if weighted else {})) if len(row) else np.zeros(20)
        for row, own in zip(rows_of(ids), rows_of(weights), strict=True)
    ]
    got = gr.embedding_bag(
        gr.to_device(table, device), ids.to(device), mode, weights.to(device) if weighted else None
    )
    assert_same(got, want, 1e-5, 1e-5)


def test_embedding_bag_keeps_empty_rows_and_refuses_bad_ids(device):
    table = gr.to_device(random_values((2, 20)), device)
    assert gr.embedding_bag(table, gr.constant([[1], [], []], "uint8").to(device)).shape == (3, 20)
    with pytest.raises(IndexError, match="ids holds 2 in row 2"):
        gr.embedding_bag(table, gr.constant([[1], [], [0, 2]], "uint8").to(device))
