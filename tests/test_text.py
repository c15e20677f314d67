"""Text as a tensor, against NumPy object arrays and Python lists."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.composite import as_tensor

STRINGS = st.text("ab é\0😀", max_size=4)
ROWS = st.lists(st.lists(STRINGS, max_size=4), max_size=5)
CUBE = np.array([f"{n}é" * (n % 3) for n in range(24)], object).reshape(2, 3, 4)


def ragged_text(rows, device):
    return gr.constant(rows, str, ragged_rank=1).to(device)


@pytest.mark.parametrize("kind", [list, object, "U", "T"])
def test_strings_of_every_container_become_text(kind, device):
    cells = [["a\0b", ""], ["é", "😀x"]]
    given = cells if kind is list else np.array(cells, kind)
    text = as_tensor(given, device)
    assert (type(text), text.shape, text.size, text.device) == (gr.Text, (2, 2), 4, device)
    assert text.dtype == np.dtypes.StringDType()
    assert text.to_list() == gr.constant(given).to_list() == cells
    assert gr.RaggedTensor.from_row_lengths(given, [0, 2]).to_list() == [[], cells]
    assert gr.constant([given[0], given[1][:1], []]).to_list() == [cells[0], ["é"], []]


def test_the_layout_is_arrows():
    text = gr.Text(["é", "", b"ab"])
    assert (text.utf8.tobytes(), text.partition.splits.tolist()) == ("éab".encode(), [0, 2, 2, 4])


@pytest.mark.parametrize(
    ("strings", "error", "message"),
    [
        (["a", 1], TypeError, "item 1 is 1"),
        (["a", None], TypeError, "item 1 is None"),
        ([["a"], ["b", "c"]], ValueError, "not rectangular"),
        ([b"a", b"\xff"], ValueError, "not UTF-8"),
        (["a", "\ud800"], ValueError, "surrogate"),
        (np.ma.array(["a", "b"], mask=[0, 1]), TypeError, "mask"),
    ],
)
def test_what_is_not_text_is_refused(strings, error, message):
    with pytest.raises(error, match=message):
        gr.Text(strings)


@pytest.mark.parametrize(
    "key",
    [
        *(1, -2, (1, 2), (1, -1, 2), (), np.s_[::-1], np.s_[:, 1], np.s_[..., ::-2], np.s_[None, 0, :, None]),
        *(np.s_[:, 3:], np.s_[:0, 1], np.s_[1, 1:, ..., 0], [1, -2, 1], [[1], [0]], [True, False], []),
        [[True, False, True], [False, False, True]],
    ],
    ids=str,
)
def test_indexing_is_numpys(key, device):
    got, want = gr.Text(CUBE, device)[key], CUBE[key]
    if isinstance(want, str):
        assert type(got) is str and got == want
    else:
        assert (got.shape, got.to_list(), got.device) == (want.shape, want.tolist(), device)


@pytest.mark.parametrize("key", [2, -3, (0, 0, 4), (0, 0, 0, 0), [2], [-3], [True]], ids=str)
def test_bad_indices_raise(key, device):
    with pytest.raises(IndexError):
        gr.Text(CUBE, device)[key]


def test_reshape_iteration_pickle_and_repr(device):
    text = gr.Text(CUBE, device)
    assert text.reshape(4, -1).to_list() == CUBE.reshape(4, -1).tolist()
    assert text.reshape(-1).utf8 is text.utf8
    with pytest.raises(ValueError, match="reshape"):
        text.reshape(5, 5)
    assert list(text.reshape(-1)) == list(CUBE.flat)
    assert [row.to_list() for row in text] == CUBE.tolist()
    copy = pickle.loads(pickle.dumps(text))
    assert (copy.to_list(), copy.device) == (CUBE.tolist(), device)
    assert repr(text[0, 0].to("cpu")) == "<Text ['', '1é', '2é2é', '']>"
    assert gr.Text("one", device).to_list() == "one"


@given(ROWS, st.data())
def test_ragged_text_moves_like_any_values(device, rows, data):
    x = ragged_text(rows, device)
    picks = data.draw(st.lists(st.sampled_from(range(len(rows))), max_size=4)) if rows else []
    assert gr.gather(x, picks).to_list() == [rows[pick] for pick in picks]
    assert x[:, ::-1].to_list() == [row[::-1] for row in rows]
    assert x[1:, 1:3].to_list() == [row[1:3] for row in rows[1:]]
    assert gr.concat([x, x], 0).to_list() == rows + rows
    assert gr.concat([x, x], 1).to_list() == [row + row for row in rows]
    assert gr.boolean_mask(x, x != "").to_list() == [[cell for cell in row if cell] for row in rows]


@given(ROWS, st.sampled_from([None, "", "<pad>é"]))
def test_padding_and_back(device, rows, default):
    width, fill = max(map(len, rows), default=0), default or ""
    padded = ragged_text(rows, device).to_tensor(default)
    assert (type(padded), padded.shape, padded.device) == (gr.Text, (len(rows), width), device)
    assert padded.to_list() == [row + [fill] * (width - len(row)) for row in rows]
    assert gr.RaggedTensor.from_tensor(padded, list(map(len, rows))).to_list() == rows
    if fill:
        assert gr.RaggedTensor.from_tensor(padded, padding=fill).to_list() == rows


def test_padding_several_levels_and_trailing_axes(device):
    nested = gr.constant([[["a"], ["b", "c"]], []]).to(device)
    assert nested.to_tensor("-", shape=[3, 1, 2]).to_list() == [[["a", "-"]], [["-", "-"]], [["-", "-"]]]
    pairs = gr.constant([[["a", "b"]], []], ragged_rank=1).to(device)
    assert pairs.to_tensor(["x", "y"]).to_list() == [[["a", "b"]], [["x", "y"]]]
    assert pairs.to_tensor("-", shape=[2, 1, 3]).to_list() == [[["a", "b", "-"]], [["-", "-", "-"]]]
    with pytest.raises(TypeError, match="default_value must hold only strings"):
        pairs.to_tensor(1.5)


@given(st.lists(st.tuples(STRINGS, STRINGS), max_size=8), STRINGS)
def test_equality(device, pairs, one):
    left, right = (gr.Text([pair[side] for pair in pairs], device) for side in (0, 1))
    assert (left == right).tolist() == [a == b for a, b in pairs]
    assert (left != one).tolist() == (one != left).tolist() == [a != one for a, _ in pairs]
    assert (left[:, None] == right).tolist() == [[a == b for _, b in pairs] for a, _ in pairs]


def test_equality_broadcasts_under_ragged_tensors(device):
    x = ragged_text([["a", "ab"], [], ["b"]], device)
    assert (x == "a").to_list() == [[True, False], [], [False]]
    assert (x != x[:, ::-1]).to_list() == [[True, True], [], [False]]
    for column in ([["ab"], ["a"], ["b"]], gr.Text([["ab"], ["a"], ["b"]], device)):
        assert (x == column).to_list() == (column == x).to_list() == [[False, True], [], [True]]
    with pytest.raises(ValueError, match="row 0"):
        np.equal(x, ragged_text([["a"], ["ab"], ["b"]], device))
    with pytest.raises(TypeError, match="strings"):
        np.equal(x, 1)
    with pytest.raises(TypeError):
        x + x


def test_comparing_needs_no_sync(emulator):
    text = gr.Text(["a", "bc"], "cuda")
    before = emulator.syncs.total()
    same = text == text
    assert emulator.syncs.total() == before
    assert same.tolist() == [True, True]
    with pytest.raises(ValueError, match="two devices"):
        np.equal(text, text.to("cpu"))


def test_no_tensor_equals_none(device):
    for x in (gr.Text(["a"], device), ragged_text([["a"]], device), gr.constant([[1], []]).to(device)):
        assert (x == None) is False  # noqa: E711
        assert (x != None) is True  # noqa: E711
        assert x not in [None]


@pytest.mark.parametrize("shape", [None, (3, 1, 2), (2, 3, 3), (1, 2, 1)])
def test_text_pads_as_numbers_do(shape, device):
    rows = [[[1, 2], [3, 4]], [[5, 6]]]
    numbers = gr.constant(rows, ragged_rank=1).to(device)
    text = numbers.with_values(gr.Text(np.array(numbers.values.tolist()).astype(str), device))
    wanted = np.array(numbers.to_tensor(9, shape=shape).tolist()).astype(str).tolist()
    assert text.to_tensor("9", shape=shape).to_list() == wanted
    assert (
        gr.RaggedTensor.from_tensor(text.to_tensor(["", "x"]), padding=["", "x"]).to_list() == text.to_list()
    )
    with pytest.raises(ValueError, match="does not broadcast to an item"):
        text.to_tensor(["a", "b", "c"], shape=shape)
