import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import gpuragged as gr
from tests.structure_tools import (
    at_depth,
    check,
    check_with_tensorflow,
    raggeds,
    shaped_like,
    tensorflow,
    tensors,
)
from tests.support import as_lists, assert_same


@st.composite
def gathers(draw, params):
    """Arguments of `gather`. The indices are small, so that many are within their rows."""
    x = draw(params)
    axis = draw(st.integers(0, x.ndim - 1))
    batch_dims = draw(st.integers(0, axis))
    rng, high = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(1, 2))
    form = draw(st.sampled_from([(), (2,), (0,), (2, 1), "ragged"]))

    def entries(count):
        if form != "ragged":
            return rng.integers(0, high, (count, *form))
        lengths = rng.integers(0, 3, count)
        return gr.RaggedTensor.from_row_lengths(rng.integers(0, high, lengths.sum()), lengths)

    if batch_dims:
        return x, shaped_like(x, batch_dims, entries), axis, batch_dims
    return x, entries(3) if form == "ragged" else np.asarray(entries(1)[0]), axis, 0


def gathered(x, indices, axis, batch_dims):
    def of_batch(batch, own):
        return at_depth(
            lambda row: at_depth(row.__getitem__, indices.ndim - batch_dims, own), axis - batch_dims, batch
        )

    return at_depth(of_batch, batch_dims, as_lists(x), as_lists(indices))


@settings(max_examples=200)
@given(case=gathers(tensors()))
def test_gather_acts_as_on_nested_lists(device, case):
    x, indices, axis, batch_dims = case
    args = gr.to_device(x, device), gr.to_device(indices, device), None, axis, batch_dims
    try:
        want = gathered(*case)
    except IndexError:
        with pytest.raises(IndexError, match="out of range"):
            gr.gather(*args)
    else:
        check(gr.gather(*args), want, device)


@settings(max_examples=120)
@given(case=gathers(raggeds(rows=(1, 3), uniform=False)))
def test_gather_agrees_with_tensorflow(case):
    x, indices, axis, batch_dims = case
    try:
        gathered(*case)
    except IndexError:
        assume(False)
    options, tf = {"axis": axis, "batch_dims": batch_dims}, tensorflow()
    check_with_tensorflow(
        lambda *a: gr.gather(*a, **options), lambda *a: tf.gather(*a, **options), x, indices
    )


@settings(max_examples=100)
@given(x=tensors(), data=st.data())
def test_gather_nd_acts_as_on_nested_lists(device, x, data):
    batch_dims = data.draw(st.integers(0, min(x.ndim - 1, 2)))
    depth = data.draw(st.integers(0, min(x.ndim - batch_dims, 2)))
    form = data.draw(st.sampled_from([(), (2,), (1, 2)]))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))

    def entries(count):
        return rng.integers(0, 4, (count, *form, depth)) // 3

    def follow(part, path):
        return follow(part[path[0]], path[1:]) if path else part

    def of_batch(batch, paths):
        return at_depth(lambda path: follow(batch, path), len(form), paths)

    indices = shaped_like(x, batch_dims, entries) if batch_dims else entries(1)[0]
    args = gr.to_device(x, device), gr.to_device(indices, device), batch_dims
    try:
        want = at_depth(of_batch, batch_dims, as_lists(x), as_lists(indices))
    except IndexError:
        with pytest.raises(IndexError, match="out of range"):
            gr.gather_nd(*args)
    else:
        check(gr.gather_nd(*args), want, device)


@pytest.mark.parametrize("indices", [[0, 1], [[0, 1], [1, 0]], [[[0, 1, 0]]], np.zeros((2, 0), int)])
def test_gather_nd_agrees_with_tensorflow(indices):
    x = gr.constant([[[1, 2], [3]], [[4]]], np.float32)
    check_with_tensorflow(gr.gather_nd, tensorflow().gather_nd, x, np.array(indices))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "pick",
    [
        lambda x: gr.gather(x, [[0], [0], [0]], batch_dims=1),
        lambda x: gr.gather(x, [0, 0, 0], batch_dims=1),
        lambda x: gr.gather(x, [0], axis=1),
        lambda x: gr.gather_nd(x, [[0, 0], [1, 0]]),
        lambda x: gr.gather_nd(x, [[0], [0], [0]], batch_dims=1),
    ],
)
def test_an_index_never_reads_the_next_row(device, pick, nested):
    x = gr.constant([[[3], [1]], [], [[5]]] if nested else [[3, 1], [], [5]], np.float32).to(device)
    with pytest.raises(IndexError, match=r"^index 0 is out of range for row 1, of length 0$"):
        pick(x)


def test_the_marker_of_an_empty_row_is_no_index(device):
    x = gr.constant([[], [2, 8], []], np.float32).to(device)
    with pytest.raises(IndexError, match="index -1 is out of range for row 0"):
        gr.gather(x, gr.argmax(x, 1), batch_dims=1)
    with pytest.raises(IndexError, match="holds -1 at position 1"):
        gr.gather(x, [0, -1])
    with pytest.raises(IndexError, match="holds -1 at position 0"):
        gr.gather_nd(x, [[-1, 0]])


def test_a_path_that_left_the_tensor_cannot_come_back(device):
    x = gr.RaggedTensor.from_uniform_row_length(gr.constant([[1], [2, 3], [], [4]], np.float32), 2).to(device)
    with pytest.raises(IndexError, match="holds 2 at position 0"):
        gr.gather_nd(x, [[2, 1]])


def test_int32_indices(device):
    x = gr.constant([[1, 2], [], [3]], np.float32).to(device)
    within = gr.constant([[1, 0], [], [0]], np.int32).to(device)
    assert_same(gr.gather(x, within, batch_dims=1), [[2, 1], [], [3]])
    assert_same(gr.gather(x, within), [[[], [1, 2]], [], [[1, 2]]])
    assert_same(gr.gather(x.values, within), [[2, 1], [], [1]])
    assert_same(gr.gather_nd(x, gr.to_device(np.array([[2, 0], [0, 1]], np.int32), device)), [3, 2])


def test_gather_in_a_row_function(device):
    table = gr.to_device(np.array([10, 20, 30], np.float32), device)
    ids = gr.constant([[2, 0], [], [1]]).to(device)
    assert_same(gr.map_rows(lambda row: gr.gather(table, row), ids), [[30, 10], [], [20]])
    with pytest.raises(gr.TraceError, match="axis 0"):
        gr.map_rows(lambda row: gr.gather(table, row, axis=1), ids)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gr.gather(x, [0.5]), TypeError, "must hold integers"),
        (lambda x: gr.gather(x, [0], axis=2), ValueError, "axis 2 is out of range"),
        (lambda x: gr.gather(x, [0, 0], batch_dims=1), ValueError, "3 and 2 rows"),
        (lambda x: gr.gather(x, [0, 0, 0], axis=0, batch_dims=1), ValueError, "must not come before"),
        (lambda x: gr.gather(x, [0], batch_dims=2), ValueError, "batch_dims 2"),
        (lambda x: gr.gather(1, [0]), ValueError, "scalar"),
        (lambda x: gr.gather_nd(x, [[0, 0, 0]]), ValueError, "too few"),
        (lambda x: gr.gather_nd(x, [[0], [0, 1]]), ValueError, "must not be ragged"),
        (lambda x: gr.gather_nd(x, [0], bad_indices_policy="IGNORE"), ValueError, "always an error"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(gr.constant([[1, 2], [], [3]]))
