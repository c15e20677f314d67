"""Operators, ufuncs and NumPy's functions give on a ragged tensor what they give on each of its rows."""

import operator

import numpy as np
import pytest

import gpuragged as gr
from tests.emulator.machine import real_cupy
from tests.support import assert_same, ragged, rows_of


@pytest.fixture
def x(device):
    return ragged([3, 1, 4], device=device)


OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor lt le gt ge eq ne"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_each_operator_reaches_its_ufunc_from_either_side(name, monkeypatch):
    # What each ufunc computes is tested on rows, so this needs no kernel.
    monkeypatch.setattr(
        gr.ops.numpy_ufuncs, "map_items", lambda ufunc, inputs: gr.map_flat_values(ufunc, *inputs)
    )
    x, function = gr.constant([[1, 2], [], [7]]), getattr(operator, name)
    assert_same(function(x, 3), [function(row, 3) for row in rows_of(x)])
    assert_same(function(3, x), [function(3, row) for row in rows_of(x)])


def test_two_results_and_in_place_operators(x):
    assert_same(divmod(x, 4), list(zip(*(divmod(row, 4) for row in rows_of(x)), strict=True)))
    before, y = x.to_list(), x
    y -= x
    assert (x.to_list(), y.to_list()) == (before, [[0] * 3, [0], [0] * 4])


def test_dtype_chooses_the_loop(device):
    got = np.add(gr.constant([[200], [100]], np.uint8).to(device), 100, dtype=np.int32)
    assert (got.dtype, got.to_list()) == (np.int32, [[300], [200]])


def test_cupys_ufuncs_take_ragged_tensors(x):
    assert real_cupy.subtract(x, x).to_list() == [[0] * 3, [0], [0] * 4]


def test_a_ufunc_that_cannot_fuse_runs_on_the_values(device):
    assert np.gcd(gr.constant([[4, 6], [9]]).to(device), [[2], [6]]).to_list() == [[2, 2], [3]]


def test_scipys_ufuncs():
    special = pytest.importorskip("scipy.special")
    x = gr.constant([[0.5], [], [2.0]])
    for function in (special.erf, special.digamma):
        assert_same(function(x), [function(row) for row in rows_of(x)], rtol=1e-14)


ALONG_ROWS = [
    *(np.sum, np.prod, np.max, np.min, np.mean, np.var, np.argmax, np.cumsum, np.sort, np.flip, np.diff),
    *(np.median, np.add.reduce, np.maximum.reduce, np.add.accumulate),
]


@pytest.mark.parametrize("function", ALONG_ROWS, ids=lambda function: function.__name__)
def test_functions_along_rows(x, function):
    assert_same(function(x, axis=1), [function(row) for row in rows_of(x)], rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.sum(a),
        lambda a: np.sum(a, axis=-1, initial=5, keepdims=True),
        lambda a: np.add.reduce(a),
        lambda a: np.std(a, axis=1, ddof=1),
        lambda a: np.argmax(a),
        lambda a: np.cumsum(a),
        lambda a: np.argsort(a, kind="stable"),
        lambda a: np.percentile(a, [10, 50], axis=1),
        lambda a: np.count_nonzero(a, axis=1),
        lambda a: np.nanmean(np.where(a > 0, a, np.nan), axis=1),
        lambda a: np.nonzero(a > 0),
        lambda a: np.clip(a, None, 2),
        lambda a: np.clip(a, min=-1, max=2),
        lambda a: np.isclose(a, 3.00001),
        lambda a: np.full_like(a, 2),
        lambda a: np.concatenate([a, a], axis=1),
        lambda a: np.stack([a, np.copy(a)]),
        lambda a: np.tile(a, 2),
        lambda a: np.take(a, [-1, 0], axis=0),
        lambda a: np.squeeze(np.expand_dims(np.zeros_like(a), 1), 1),
        lambda a: np.linalg.norm(a, axis=1),
        lambda a: [np.ndim(a), np.size(a), np.array_equal(a, a), np.array_equal(a, a[:1])],
    ],
)
def test_rows_of_one_length_give_what_the_array_gives(function):
    x = ragged([4, 4, 4], seed=1)
    assert_same(function(x), function(x.to_tensor()), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: np.add(x, 1, out=x), "immutable"),
        (lambda x: np.add(x, 1, where=True), "takes no where="),
        (lambda x: np.subtract.outer(x, x), r"np\.subtract\.outer does not take ragged"),
        (lambda x: np.sum(x, out=np.zeros(())), "takes no out="),
        (np.fft.fft, r"np\.fft does not take ragged"),
    ],
)
def test_what_has_no_ragged_meaning_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call(ragged([2, 1]))
