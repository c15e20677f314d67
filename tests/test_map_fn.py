"""map_fn and map_defun, against a loop over the slices and against TensorFlow."""

import collections
import dataclasses
import functools
import itertools
import random
import threading
import warnings

import numpy as np
import pytest
from hypothesis import given, settings

import gpuragged as gr
from gpuragged import threads
from gpuragged.ops import map_fn as module
from gpuragged.ops.purity import impurity
from tests.support import assert_same, host, ragged, ragged_tensors, random_values, to_tensorflow

Pair = collections.namedtuple("Pair", "low high")
WEIGHTS = np.array([1, 2, 3], np.float32)


@pytest.fixture
def must_fuse(monkeypatch):
    monkeypatch.setattr(module, "MANY_SLICES", 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", gr.PerformanceWarning)
        yield


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def unfused(fn):
    """The same function, with a side effect."""
    calls = []
    return lambda *slices: calls.append(None) or fn(*slices)


def form(x):
    return type(host(x)), x.shape, x.dtype


ROW_FUNCTIONS = [
    lambda row: row * 2,
    lambda row: row.sum(),
    lambda row: row.sum(axis=0),
    lambda row: row.sum(axis=-1),
    lambda row: row * (1 / (row.size + 1)),
    lambda row: row / (row.shape[0] + 1),
    lambda row: row.size,
    lambda row: 1.5,
    lambda row: WEIGHTS,
]


@pytest.mark.parametrize("fn", ROW_FUNCTIONS)
def test_fusing_changes_nothing(must_fuse, fn):
    dense = [random_values((4, 3)), random_values((4, 2, 3)), random_values((4, 0))]
    for x in (ragged([2, 0, 5]), ragged([3, 3], inner=(3,)), ragged([2, 0, 1], inner=(3,)), *dense):
        got = gr.map_fn(fn, x)
        with pytest.warns(gr.PerformanceWarning, match="may change calls"):
            looped = gr.map_fn(unfused(fn), x)
        assert form(got) == form(looped)
        assert_same(got, [np.asarray(fn(row)) for row in x], rtol=1e-6)
        assert_same(got, looped, rtol=1e-6)


def test_nests_and_captured_arrays_fuse(must_fuse, device):
    x, scale, weights = ragged([2, 1, 4], device=device), [1, 2, 3], gr.to_device(WEIGHTS, device)
    got = gr.map_fn(lambda a: Pair(a["x"].min(), a["x"] * a["k"]), {"x": x, "k": scale})
    assert_same(got.low, [row.min() for row in host(x)])
    assert_same(got.high, [row * k for row, k in zip(host(x), scale, strict=True)])
    matrices = random_values((5, 2, 3))
    (products,) = gr.map_defun(
        lambda m: [m @ weights], [gr.to_device(matrices, device)], ["float32"], [[None]]
    )
    assert_same(products, matrices @ WEIGHTS)
    assert_same(gr.map_fn(lambda v: v * weights, gr.to_device(matrices[0], device)), matrices[0] * WEIGHTS)


def test_vector_and_matrix_slices_are_one_kernel(emulator):
    for shape in ((50, 4), (50, 4, 3)):
        x = gr.to_device(random_values(shape), "cuda:0")
        before = emulator.syncs.total(), len(emulator.launches)
        (got,) = gr.map_defun(lambda m: [m - m.max(axis=0)], [x], [np.float32], [shape[1:]])
        assert (emulator.syncs.total() - before[0], len(emulator.launches) - before[1]) == (0, 1)
        assert_same(got, host(x) - host(x).max(axis=1, keepdims=True))


def test_records(device):
    pyval = [[{"x": 1.0, "tag": "a"}, {"x": 2.0, "tag": "b"}], [{"x": 4.0, "tag": "c"}]]
    records = gr.StructuredTensor.from_pyval(pyval).to(device)
    assert_same(gr.map_fn(lambda row: row["x"].sum(), records), [3.0, 4.0])
    assert gr.map_fn(lambda row: row[-1], records).to_pyval() == [row[-1] for row in pyval]
    assert gr.map_fn(lambda row: row[::-1], records).to_pyval() == [row[::-1] for row in pyval]
    assert gr.map_fn(lambda row: "".join(row["tag"]), records).to_list() == ["ab", "c"]
    assert gr.map_fn(str.split, gr.Text(["a b", ""], device)).to_list() == [["a", "b"], []]


@settings(max_examples=10)
@given(ragged_tensors(inners=((),), rows=(1, 4)))
def test_map_fn_agrees_with_tensorflow(tf, device, x):
    theirs = to_tensorflow(x)
    assert_same(gr.map_fn(lambda row: row + 1, x.to(device)), tf.map_fn(lambda row: row + 1, theirs))
    assert_same(gr.map_fn(lambda row: row[::-1], x.to(device)), tf.map_fn(lambda row: row[::-1], theirs))
    got = gr.map_fn(gr.reduce_sum, x.to(device), fn_output_signature=np.float32)
    assert_same(got, tf.map_fn(tf.reduce_sum, theirs, fn_output_signature=tf.float32))


@pytest.mark.parametrize(
    ("shape", "ragged_rank", "sizes"),
    [([None, 2], 0, lambda n: (n, 2)), ([None, None], 1, lambda n: (n, n)), ([2, None], 1, lambda n: (2, n))],
)
def test_ragged_signatures_agree_with_tensorflow(tf, device, shape, ragged_rank, sizes):
    def theirs(n):
        return tf.RaggedTensor.from_tensor(tf.ones(sizes(n))) if ragged_rank else tf.ones(sizes(n))

    def ours(n):
        return gr.to_device(np.ones(sizes(int(n)), np.float32), device)

    for counts in ([1, 3, 0], [2, 2]):
        spec = tf.RaggedTensorSpec(shape, tf.float32, ragged_rank)
        want = tf.map_fn(theirs, tf.constant(counts), fn_output_signature=spec)
        spec = gr.RaggedTensorSpec(shape, np.float32, ragged_rank)
        got = gr.map_fn(ours, gr.to_device(counts, device), fn_output_signature=spec)
        assert got.ragged_rank == want.ragged_rank
        assert_same(got, want)
        assert_same(gr.map_fn(ours, gr.to_device(counts, device)), want)
    nothing = gr.map_fn(ours, gr.to_device(np.zeros(0, int), device), fn_output_signature=spec)
    assert (len(nothing), nothing.ndim, nothing.ragged_rank) == (0, 3, ragged_rank + 1)


@pytest.mark.parametrize("shape", [(4,), (4, 3), (4, 2, 3), (0, 3)])
@pytest.mark.parametrize("wrap", [lambda fn: fn, unfused])
def test_map_defun_agrees_with_tensorflow(tf, device, shape, wrap):
    from tensorflow.python.data.experimental.ops.map_defun import map_defun

    x, k = random_values(shape), random_values(shape[:1], seed=1)
    signature = [tf.TensorSpec(shape[1:]), tf.TensorSpec(())]
    theirs = tf.function(lambda x, k: [x * k, tf.reduce_sum(x)], input_signature=signature)
    want = map_defun(theirs, [tf.constant(x), tf.constant(k)], [tf.float32] * 2, [shape[1:], ()])
    elems = [gr.to_device(x, device), gr.to_device(k, device)]
    got = gr.map_defun(wrap(lambda x, k: [x * k, x.sum()]), elems, [np.float32] * 2, [shape[1:], ()])
    for ours, expected in zip(got, want, strict=True):
        np.testing.assert_array_equal(host(ours), expected.numpy(), strict=True)


X = np.ones((3, 2), np.float32)


@pytest.mark.parametrize(
    ("fn", "elems", "dtypes", "shapes", "message"),
    [
        (lambda x: [x], X, ["f4"], [[2]], "elems must be a list"),
        (lambda x: [x], [X], "f4", [[2]], "output_dtypes must be a list"),
        (lambda x: [x], [X], ["f4"], (2,), "output_shapes must be a list"),
        (lambda x: [x], [], ["f4"], [[2]], "elems"),
        (lambda x, y: [x], [X, X[1:]], ["f4"], [[2]], r"elems\[1\] has 2 slices"),
        (lambda x, y: [x], [X, 1.0], ["f4"], [[2]], r"elems\[1\] is a scalar"),
        (lambda x: [x], [X], ["f4"], [[2], [2]], "output_shapes has 2"),
        (lambda x: [x, x], [X], ["f4"], [[2]], "output_dtypes has 1 entries, but fn returned 2"),
        (lambda x: [x], [X], ["f8"], [[2]], r"output_dtypes\[0\] is float64"),
        (lambda x: [0.5], [X], ["i8"], [[]], r"output_dtypes\[0\] is int64"),
        (lambda x: [x], [X], ["f4"], [[3]], r"output_shapes\[0\]"),
        (lambda x: [x], [X], ["f4"], [[]], r"output_shapes\[0\]"),
        (lambda x: [x], [ragged([2, 2, 1])], ["f4"], [[None]], r"output_shapes\[0\].*slice 2"),
    ],
)
def test_map_defun_errors_name_the_argument(fn, elems, dtypes, shapes, message):
    with pytest.raises(ValueError, match=message):
        gr.map_defun(fn, elems, dtypes, shapes)


def test_signatures():
    x = gr.constant([[1, 2], [3, 4]])
    assert form(gr.map_fn(lambda row: row, x, fn_output_signature=np.int32)) == (np.ndarray, (2, 2), np.int32)
    assert gr.map_fn(lambda row: row, x).shape == (2, None)
    assert gr.map_fn(lambda row: row.size, x, dtype=np.int8).dtype == np.int8
    with pytest.raises(ValueError, match="does not fit in int8"):
        gr.map_fn(lambda row: row.size * 100, x, dtype=np.int8)
    with pytest.raises(ValueError, match=r"fn_output_signature\['a'\] is int64, but fn returned float64"):
        gr.map_fn(lambda row: {"a": row / 2}, x, fn_output_signature={"a": np.int64})
    with pytest.raises(ValueError, match="fn_output_signature is"):
        gr.map_fn(lambda row: row, x, fn_output_signature=(np.int64, np.int64))
    with pytest.raises(ValueError, match="slice 1"):
        gr.map_fn(lambda row: row if row[0] == 1 else row[0], x)


def test_errors_name_the_first_bad_slice(device):
    table, ids = gr.to_device([5, 6], device), gr.to_device([0, 1, 2, 3], device)
    with pytest.raises(IndexError, match=r"in slice 2"):
        gr.map_defun(lambda i: [gr.gather(table, i)], [ids], [np.int64], [()])
    with pytest.raises(KeyError, match="in slice 1"):
        gr.map_fn(lambda i: {0: 1}[int(i)], ids)


def test_side_effects_and_random_numbers_happen_once_for_each_slice():
    x, seen, counter = np.zeros(40), [], itertools.count()
    gr.map_fn(lambda value: seen.append(value) or value, x)
    assert seen == [0.0] * 40
    assert_same(gr.map_fn(lambda value: value + next(counter), x), np.arange(40))
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    assert_same(gr.map_fn(lambda value: value + (rng.random() < 0.1), x), twin.random(40) < 0.1)


def test_traces_that_differ_do_not_fuse(monkeypatch):
    monkeypatch.setattr(module, "impurity", lambda fn: None)
    rng = np.random.default_rng(0)
    with pytest.warns(gr.PerformanceWarning, match="two traces of fn differ"):
        got = gr.map_fn(lambda value: value + rng.random(), np.zeros(1000))
    assert len(set(got.tolist())) == 1000


def test_the_input_is_not_changed():
    def bump(row):
        row += 1
        return row

    x = ragged([2, 1])
    assert_same(gr.map_fn(unfused(bump), x), ragged([2, 1]) + 1)
    assert_same(x, ragged([2, 1]))


def test_slices_share_a_pool_and_are_held_to_their_threads(monkeypatch):
    monkeypatch.setattr(module, "available_cores", lambda: 6)
    both = threading.Barrier(2, timeout=30)

    def limit(_):
        both.wait()
        return [threads.current.threads]

    for held, want in ((1, 1), (3, 3), (0, 0), (-1, 0)):
        assert_same(gr.map_defun(limit, [np.zeros(2)], [np.int64], [()], held), [[want, want]])


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    calls: int = 0

    def __call__(self, row):
        return self.scaled(row).sum()

    def scaled(self, row):
        scaled = row * self.weights
        scaled += 1
        return np.add.accumulate(scaled)

    def counted(self, row):
        self.calls += 1
        return row


def guarded(row):
    try:
        return float(row)
    except TypeError:
        return 0.0


def aliased(row):
    weights = WEIGHTS
    weights += 1
    return row


def test_purity():
    layer, draw, table = Layer(WEIGHTS), random.Random(0).random, {"scale": 2.0}
    for fn in (
        np.sum,
        gr.softmax,
        layer,
        layer.scaled,
        functools.partial(np.clip, min=0),
        lambda row: Pair(abs(row) * table["scale"], np.linalg.norm(row).astype(np.float32)),
    ):
        assert impurity(fn) is None
    for fn in (
        layer.counted,
        guarded,
        aliased,
        lambda row: print(row),
        lambda row: row + draw(),
        lambda row: row + np.random.rand(),
        lambda row: row + random.random(),
        lambda row: table.pop("scale"),
        lambda row: np.add(WEIGHTS, 1, out=WEIGHTS),
        lambda row: row if isinstance(row, np.ndarray) else -row,
    ):
        assert impurity(fn).startswith("fn ")
