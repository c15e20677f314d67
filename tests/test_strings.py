"""gr.strings, against Python's own methods, exact fractions and TensorFlow."""

import random
from decimal import Decimal, localcontext
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.strings import rounding

CELLS = st.lists(st.text("ab|é \t\n", max_size=9), max_size=6)


def python_split(cell, sep, maxsplit=-1):
    return [token.decode() for token in cell.encode().split(sep and sep.encode(), maxsplit)]


@pytest.mark.parametrize("sep", [None, "|", "é", "ab", "||", "aba"])
@given(cells=CELLS, maxsplit=st.sampled_from([-1, 0, 2]))
def test_split(device, sep, cells, maxsplit):
    tokens = gr.strings.split(gr.Text(cells, device), sep, maxsplit)
    assert tokens.device == device
    assert tokens.to_list() == [python_split(cell, sep, maxsplit) for cell in cells]


@pytest.mark.parametrize("sep", ["aa", "aaa", "aba", "abab"])
def test_overlapping_separators_are_taken_from_the_left(sep, device):
    rng = random.Random(0)
    cells = ["a" * 3001, "ab" * 500 + "a", *("".join(rng.choices("aab", k=size)) for size in range(60))]
    assert gr.strings.split(gr.Text(cells, device), sep).to_list() == [cell.split(sep) for cell in cells]


def test_split_keeps_outer_axes_and_can_skip_empty_tokens(device):
    x = gr.constant([["a|b", ""], [], ["|c"]]).to(device)
    assert gr.strings.split(x, "|").to_list() == [[["a", "b"], [""]], [], [["", "c"]]]
    assert gr.strings.split(x, b"|", skip_empty=True).to_list() == [[["a", "b"], []], [], [["c"]]]
    assert gr.strings.split(x.to_tensor(), "|").shape == (3, 2, None)
    assert gr.strings.split(gr.Text("a b", device)).to_list() == ["a", "b"]
    assert gr.strings.split([["a b"], []]).to_list() == [[["a", "b"]], []]


@given(CELLS, st.sampled_from([None, "", "|", "||"]), st.sampled_from([-1, 0, 1]))
def test_split_and_length_agree_with_tensorflow(cells, sep, maxsplit):
    tf = pytest.importorskip("tensorflow")
    if not sep and maxsplit >= 0:  # TensorFlow then makes tokens of the blanks at a string's ends
        cells = [cell.strip() + " a" for cell in cells if cell.strip()]
    theirs = tf.constant(cells, tf.string)
    want = [[token.decode() for token in row] for row in tf.strings.split(theirs, sep, maxsplit).to_list()]
    assert gr.strings.split(cells, sep, maxsplit).to_list() == want
    for unit in ("BYTE", "UTF8_CHAR"):
        assert gr.strings.length(cells, unit).tolist() == tf.strings.length(theirs, unit).numpy().tolist()


def test_length(device):
    x = gr.constant([["café", ""], ["😀" * 2000]]).to(device)
    assert gr.strings.length(x).to_list() == [[5, 0], [8000]]
    assert gr.strings.length(x, "UTF8_CHAR").to_list() == [[4, 0], [2000]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gr.strings.length(["a"], "word"), ValueError, "unit"),
        (lambda: gr.strings.length(gr.constant([[1]])), TypeError, "must hold strings, not int64"),
        (lambda: gr.strings.split(["a"], 1), TypeError, "sep"),
        (lambda: gr.strings.split(["é"], b"\xa9"), ValueError, "UTF-8"),
        (lambda: gr.strings.hash_bucket(["a"], 0), ValueError, "num_buckets"),
        (lambda: gr.strings.to_number(["1"], bool), TypeError, "out_type"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def documented_bucket(cell, buckets):
    def mix(number):
        state = (number + 1) * 0x9E3779B97F4A7C15 % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    return mix(sum(mix(256 * i + byte) for i, byte in enumerate(cell.encode())) % 2**64) % buckets


@pytest.mark.parametrize("buckets", [1, 1000, 2**63])
def test_hash_bucket_is_the_documented_function(buckets, device):
    cells = ["", "\0", "\0\0", "ab", "ba", "é", "long" * 3000]
    got = gr.strings.hash_bucket(gr.Text(cells, device), buckets)
    assert (got.dtype, got.tolist()) == (np.int64, [documented_bucket(cell, buckets) for cell in cells])


def test_hash_bucket_spreads_similar_strings():
    cells = gr.Text([f"user{number}" for number in range(100_000)])
    assert len(np.unique(gr.strings.hash_bucket(cells, 2**63))) == len(cells)
    counts = np.bincount(gr.strings.hash_bucket(cells, 1024), minlength=1024)
    assert 0.85 < counts.var() / counts.mean() < 1.15  # as for random buckets


@pytest.mark.parametrize("dtype", ["int64", "uint64", "int8"])
def test_integers_up_to_the_dtypes_edges(dtype, device):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    rng = random.Random(0)
    numbers = [low, high, *(rng.randint(low, high) >> shift for shift in range(64))]
    cells = [*map(str, numbers), "-0", "+7", " \t12\r\n", "0" * 5000 + "99"]
    got = gr.strings.to_number(gr.Text(cells, device), dtype)
    assert (got.dtype, got.tolist()) == (dtype, [*numbers, 0, 7, 12, 99])
    for number in (low - 1, high + 1, 2**64 + 1, 2 * 10**19 + 1, 10**20, -(10**30)):
        with pytest.raises(OverflowError, match=rf"input\[1\] is '{number}', which does not fit in {dtype}"):
            gr.strings.to_number(gr.Text(["1", str(number)], device), dtype)


NEVER_NUMBERS = [
    "",
    " ",
    "-",
    "+-1",
    "1 2",
    "- 1",
    "1-",
    "1_0",
    "0x1",
    "1,5",
    "\u0661",
    "1\0",
    ".",
    "e1",
    ".e1",
    "1e",
]
NEVER_NUMBERS += [
    "1e+",
    "1e1.5",
    "1e1e1",
    "1..",
    "1.2.",
    "1e 1",
    "in",
    "infinit",
    "infinityy",
    "nan1",
    "1:",
    "/",
]


@pytest.mark.parametrize(("dtype", "others"), [("int64", ["1.0", "1e3", "inf"]), ("float64", [])])
def test_a_bad_cell_is_named(dtype, others, device):
    for cell in NEVER_NUMBERS + others:
        x = gr.constant([["1"], [], ["2", cell, "3", "x"]]).to(device)
        with pytest.raises(ValueError, match="which is not a") as caught:
            gr.strings.to_number(x, dtype)
        assert f"input[2, 1] is {cell!r}" in str(caught.value)


def assert_reads_as_python(cells, device):
    got = gr.to_device(gr.strings.to_number(gr.Text(cells, device)), "cpu")
    want = np.array([float(cell) for cell in cells])
    assert [cells[place] for place in np.flatnonzero(got.view("u8") != want.view("u8"))] == []


def ordinary_floats():
    rng = random.Random(0)
    doubles = np.frombuffer(rng.randbytes(8 * 1000), np.float64)
    cells = [repr(value) for value in doubles[np.isfinite(doubles)].tolist()]
    cells += [f"{rng.randrange(10 ** rng.randint(1, 19))}e{rng.randint(-350, 320)}" for _ in range(1000)]
    cells += [f"{rng.uniform(-1e3, 1e3):.{rng.randint(0, 25)}f}" for _ in range(1000)]
    return [
        *cells,
        "9007199254740993",
        "9007199254740995",
        "4503599627370496.5",
        "4503599627370497.5",
        "1e23",
    ]


def test_floats_are_pythons(device):
    cells = ["0", "-0.0", "+.5", "5.", " 1E+2\n", "00.00100", "0e999", "1e999", "-1e-999", "inf", "-Infinity"]
    cells += ["NaN", "5e-324", "2.4e-324", "2.5e-324", "1.7976931348623158e308", "1.7976931348623159e308"]
    cells += [
        "1e" + "9" * 40,
        "1e-" + "9" * 40,
        "1e" + "0" * 40 + "2",
        "0." + "0" * 5000 + "1e5001",
        "1" * 300,
    ]
    assert_reads_as_python(cells + ordinary_floats(), device)


def test_ordinary_floats_stay_on_the_device(device, monkeypatch):
    monkeypatch.setattr(rounding, "settle", lambda numbers, places, strings: pytest.fail(str(strings)))
    assert_reads_as_python(ordinary_floats(), device)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, ml_dtypes.bfloat16])
def test_floats_at_and_beside_midpoints_round_once(dtype, device):
    word, rng = f"u{np.dtype(dtype).itemsize}", random.Random(0)
    infinity, one = np.array([np.inf, 1], dtype).view(word).tolist()
    smallest_normal = 2 ** ml_dtypes.finfo(dtype).nmant
    lowers = [0, 1, smallest_normal - 1, smallest_normal, infinity - 1]
    lowers += [rng.randrange(infinity) for _ in range(100)]
    lowers += [one + rng.randrange(-8 * smallest_normal, 60 * smallest_normal) for _ in range(200)]
    cells, want = [], []
    with localcontext(prec=2000):
        for bits in lowers:
            low, high = np.array([bits, bits + 1], word).view(dtype).astype(float).tolist()
            high = 2 ** ml_dtypes.finfo(dtype).maxexp if bits + 1 == infinity else high
            exact = (Fraction(low) + Fraction(high)) / 2
            midpoint = Decimal(exact.numerator) / exact.denominator
            cells.append(str(midpoint))
            want.append(bits + bits % 2)
            for digits in (18, 19, 40):
                with localcontext(prec=digits):
                    cells += [str(midpoint.next_minus()), str(midpoint.next_plus())]
                want += [bits, bits + 1]
    got = gr.to_device(gr.strings.to_number(gr.Text(cells, device), dtype), "cpu")
    assert got.dtype == dtype
    assert [cells[place] for place in np.flatnonzero(got.view(word) != np.array(want, word))] == []


def test_no_strings_give_no_results(device):
    nothing = gr.Text([], device)
    assert gr.strings.to_number(gr.strings.split(nothing, "::")).to_list() == []
    assert gr.strings.hash_bucket(nothing, 3).shape == gr.strings.to_number(nothing, "int64").shape == (0,)


def test_cells_become_ids_with_three_syncs(emulator):
    cells = gr.Text(["3|17|42", "5"] * 50, "cuda")
    before = emulator.syncs.total()
    ids = gr.strings.to_number(gr.strings.split(cells, "|"), np.int64)
    assert emulator.syncs.total() - before == 3
    assert ids.to_list() == [[3, 17, 42], [5]] * 50
