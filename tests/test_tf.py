"""Whole programs give the same under `import tensorflow as tf` and `from gpuragged import tf`."""

import functools
import inspect
import pathlib
import pickle
import re
import subprocess
import sys
import types
import warnings

import numpy as np
import pytest

import gpuragged as gr
from gpuragged import tf as ours
from gpuragged.dispatch import device_of
from tests.support import assert_same


def pooled_embeddings(tf):
    table = tf.reshape(tf.range(20, dtype=tf.float32), [5, 4]) / 10
    baskets = tf.ragged.constant([[4, 0, 2], [1], [3, 3]])
    vectors = tf.nn.embedding_lookup(table, baskets)
    scores = tf.reduce_sum(vectors * tf.constant([1.0, -1.0, 0.5, 0.0]), axis=-1)
    weights = tf.nn.softmax(scores)
    pooled = tf.reduce_sum(vectors * tf.expand_dims(weights, -1), axis=1)
    return vectors, weights, tf.nn.relu(tf.matmul(pooled, tf.ones([4, 2])) - 4.0)


def marked_bigrams(tf):
    tokens = tf.RaggedTensor.from_row_lengths([7, 8, 9, 5], [3, 0, 1])
    marks = tf.fill([tokens.nrows(), 1], -1)
    marked = tf.concat([marks, tokens, marks], axis=1)
    pairs = marked[:, :-1] * 100 + marked[:, 1:]
    return pairs, pairs.to_tensor(0), tf.ragged.boolean_mask(pairs, pairs > 0), marked.row_lengths()


def centred_readings(tf):
    @tf.function(reduce_retracing=True)
    def centre(x):
        return x - tf.reduce_mean(x, axis=1, keepdims=True)

    readings = tf.RaggedTensor.from_row_splits([1.0, 3.0, 2.0, 8.0, 5.0], [0, 2, 5])
    centred = tf.clip_by_value(centre(readings), -2, 2)
    flags = tf.where(centred > 0, 1.0, 0.0)
    counts = tf.cast(readings.row_lengths(), tf.float32)[:, tf.newaxis]
    return centred, flags / counts, readings + [[10], [20]], tf.zeros(tf.shape(readings))  # noqa: RUF005


def functions_of_rows(tf):
    x = tf.ragged.constant([[1.0, 2.0], [3.0]])
    scaled = tf.map_fn(lambda row: tf.square(row) / tf.reduce_max(row), x)
    totals = tf.map_fn(tf.reduce_sum, x, fn_output_signature=tf.float32)
    spec = tf.RaggedTensorSpec([None], tf.int32)
    steps = tf.map_fn(tf.range, tf.constant([2, 3]), fn_output_signature=spec)
    return scaled, totals, steps, tf.ragged.range([2, 3]), tf.ragged.map_flat_values(tf.negative, x)


def words_and_records(tf):
    words = tf.strings.split(tf.constant(["10 200", "3"]))
    records = tf.experimental.StructuredTensor.from_pyval([{"a": 1, "b": [0.5]}, {"a": 2, "b": []}])
    numbers = tf.strings.to_number(words)
    return (
        numbers,
        tf.strings.length(words),
        tf.sparse.to_dense(numbers.to_sparse()),
        records.field_value("a"),
        records.field_value("b"),
    )


def dense_odds_and_ends(tf):
    m = tf.constant([3.0, 1.0, 2.0, 0.0, 5.0, 4.0], shape=[2, 3])
    return (
        *(tf.transpose(m), tf.stack(tf.unstack(m, axis=1)), tf.argmax(m), tf.math.cumprod(m)),
        *(tf.sort(m, direction="DESCENDING"), tf.argsort(m), *tf.math.top_k(m, 2), tf.reduce_logsumexp(m)),
        *(tf.math.count_nonzero(m), tf.math.l2_normalize(m, 1), tf.repeat(m, [2, 1], axis=0)),
        *(
            tf.shape(m),
            tf.size(m),
            tf.rank(m),
            tf.add(1, 2),
            tf.add([0.5], 1),
            tf.add([0.5], [1]),
            tf.where([True, False], [1.0, 3.0], [2, 4]),
            tf.constant(7, tf.int64, [2]),
        ),
        *(tf.sparse.from_dense(m).indices, tf.cond(tf.constant(True), lambda: m, lambda: -m)),
        tf.nn.embedding_lookup(m, [1, 0], max_norm=4.0),
    )


PROGRAMS = [pooled_embeddings, marked_bigrams, centred_readings, functions_of_rows, words_and_records]


def check(program, device):
    tensorflow = pytest.importorskip("tensorflow")
    with warnings.catch_warnings(action="ignore"):
        wanted = program(tensorflow)
    with ours.device(device):
        results = program(ours)
    for place, (got, want) in enumerate(zip(results, wanted, strict=True)):
        assert got.dtype.name == want.dtype.name, place
        assert isinstance(got, ours.RaggedTensor) == isinstance(want, tensorflow.RaggedTensor), place
        assert_same(got, want, rtol=1e-5)
    assert device_of(results[0]) == device


@pytest.mark.parametrize("program", PROGRAMS)
def test_ragged_programs(program, device):
    check(program, device)


def test_a_dense_program():
    check(dense_odds_and_ends, "cpu")


def covered(module=ours, path=()):
    """The path and the object of each function and class."""
    for name, value in vars(module).items():
        if isinstance(value, types.ModuleType):
            if value.__name__ == f"{module.__name__}.{name}" and name != "data" and name[0] != "_":
                yield from covered(value, (*path, name))
        elif name[0] != "_" and name not in ("op", "creator", "tensor_class", "not_covered"):
            home = getattr(value, "__module__", "")
            if type(value).__name__ in ("_WithDefaults", "_StandIn") or home.startswith("gpuragged.tf"):
                yield (*path, name), value


def test_paths_and_arguments_are_tensorflows():
    tensorflow = pytest.importorskip("tensorflow")
    found, different = dict(covered()), []
    del found["random", "dropout"], found["config", "PhysicalDevice"]
    assert len(found) > 250
    for path, value in found.items():
        theirs = tensorflow
        for name in path:
            theirs = getattr(theirs, name)
        if type(value).__name__ != "_WithDefaults":
            continue
        own, wanted = (list(inspect.signature(f).parameters.values()) for f in (value, theirs))
        wanted = [other for other in wanted if other.name != "dim"]  # deprecated there
        for mine, other in zip([*own, *[None] * len(wanted)], wanted, strict=False):
            plain = other.name != "name" and type(other.default) in (bool, int, float, str)
            if mine is None or mine.name != other.name or (plain and mine.default != other.default):
                different.append((path, mine, other))
    assert not different


@pytest.mark.parametrize("name", ["RaggedTensor", "RowPartition", "DynamicRaggedShape", "StructuredTensor"])
def test_classes_have_tensorflows_public_methods(name):
    tensorflow = pytest.importorskip("tensorflow")
    own, theirs = (
        getattr(tf if name == "RaggedTensor" else tf.experimental, name) for tf in (ours, tensorflow)
    )
    graph_only = {"FieldName", "Spec", "consumers", "set_shape"}
    for method in (method for method in dir(theirs) if method[0] != "_" and method not in graph_only):
        assert hasattr(own, method), method
        if inspect.isroutine(wanted := getattr(theirs, method)):
            names = list(inspect.signature(wanted).parameters)
            assert list(inspect.signature(getattr(own, method)).parameters)[: len(names)] == names, method


def test_classes_stand_for_gpuraggeds():
    x = gr.constant([[1.0], []])
    assert isinstance(x, ours.RaggedTensor) and not isinstance(x, ours.Tensor)
    assert isinstance(x.values, ours.Tensor) and not isinstance(x.values, ours.RaggedTensor)
    assert type(ours.RaggedTensor.from_row_splits([1.0], [0, 1])) is gr.RaggedTensor
    assert ours.SparseTensor([[0]], [1.0], [2]).dtype == ours.float32


def test_the_defaults_end_with_the_call():
    with pytest.raises(ours.errors.InvalidArgumentError, match="does not fit in int32"):
        ours.ragged.constant([[2**40]], ours.int32)
    assert gr.constant([[1.0]]).dtype == np.float64
    assert ours.cast(0.1, ours.float64) == 0.1


def test_lists_in_where_follow_each_other_and_not_the_condition(device):
    for condition in ([True], gr.to_device([1.0], device)):
        chosen = ours.where(condition, [1], [2.0])
        assert (chosen.dtype, chosen.tolist()) == (np.float32, [1.0])
    assert ours.where([True], [1], 2.0).dtype == np.float32


def test_dtypes_are_numpys():
    assert np.zeros(1, ours.int8).dtype == ours.int8 == np.int8 != ours.uint8
    assert {np.dtype("float32"): 1}[ours.float32] == 1
    assert (ours.int8.max, ours.as_dtype("float16").is_floating) == (127, True)
    assert ours.constant(["a"]).dtype == ours.string


def test_a_constant_is_a_copy():
    array = np.zeros(2)
    assert not np.shares_memory(ours.constant(array), array)


def test_functions_pickle():
    assert pickle.loads(pickle.dumps(ours.sort)) is ours.sort
    assert pickle.loads(pickle.dumps(ours.zeros))([1]).dtype == np.float32


def test_random_numbers_follow_their_seed():
    def draw():
        ours.random.set_seed(3)
        return [
            ours.random.normal([4], 10.0),
            ours.random.uniform([9], 2, 4, ours.int32),
            ours.random.normal([4]),
        ]

    first = draw()
    assert_same(first, draw())
    assert set(first[1].tolist()) == {2, 3} and (first[0] > first[2]).all()
    assert ours.random.uniform([100_000], dtype=ours.float16).max() < 1
    assert sorted(ours.random.shuffle(ours.range(9)).tolist()) == list(range(9))
    kept = ours.nn.dropout(ours.ragged.constant([[1.0] * 500, [1.0] * 500]), 0.75).flat_values
    assert set(kept.tolist()) == {0, 4} and 200 < (kept > 0).sum() < 300


def test_nests_agree_with_tensorflow():
    theirs, structure = pytest.importorskip("tensorflow").nest, {"b": [1, None], "a": (2,)}
    assert ours.nest.flatten(structure) == theirs.flatten(structure)
    assert ours.nest.map_structure(str, structure) == theirs.map_structure(str, structure)
    assert ours.nest.pack_sequence_as(structure, [7, 8, 9]) == theirs.pack_sequence_as(structure, [7, 8, 9])


def test_the_devices_are_listed(device):
    assert bool(ours.config.list_physical_devices("GPU")) or device == "cpu"
    assert len(ours.config.list_physical_devices("CPU")) == 1


@pytest.mark.parametrize("path", ["tf.keras", "tf.math.zeta", "tf.ragged.cross"])
def test_a_missing_name_says_so(path):
    *modules, name = path.split(".")[1:]
    with pytest.raises(AttributeError, match=f"{path} is not in gpuragged"):
        getattr(getattr(ours, modules[0]) if modules else ours, name)


def test_the_import_is_light():
    heavy = {"tensorflow", "numba", "cupy", "gpuragged.data"}
    code = f"import sys, gpuragged.tf; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_manual_lists_just_what_is_there():
    page = (pathlib.Path(__file__).parents[1] / "docs" / "tensorflow.md").read_text()
    table = page[page.index("## What is covered") : page.index("## What is not")]
    listed = {
        (*module.split(".")[1:], name)
        for module, names in re.findall(r"^\| `([\w.]+)`[^|]*\|(.*)", table, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", names)
    }
    for path in listed:
        functools.reduce(getattr, path, ours)
    unlisted = {path for path, value in covered() if callable(value) and path[0] != "dtypes"} - listed
    short = {path for path in unlisted if ("math", *path) in listed}
    assert unlisted - short == {("random", "dropout"), ("config", "PhysicalDevice")}
