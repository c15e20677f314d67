"""The same pipelines on live tf.data, and under a torch DataLoader."""

import gzip
import os

import numpy as np
import pytest

import gpuragged as gr
from gpuragged import tf as ours
from gpuragged.data import Dataset
from tests.data_helpers import outcomes, plain

ROWS = [[1, 2, 3], [], [4], [5, 6], [7]]


@pytest.fixture(scope="module")
def theirs():
    return pytest.importorskip("tensorflow")


def rows(tf, shape=(None,), values=ROWS):
    return tf.data.Dataset.from_generator(lambda: values, output_signature=tf.TensorSpec(shape, tf.int32))


def ranges(tf):
    return [tf.data.Dataset.range(2), tf.data.Dataset.range(10, 15)]


def turns(tf):
    return tf.data.Dataset.range(2).repeat(6)


PIPELINES = {
    "range": lambda tf: tf.data.Dataset.range(9, -4, -3, output_type=tf.int32),
    "slices": lambda tf: tf.data.Dataset.from_tensor_slices(
        ({"a": [[1, 2], [3, 4]], "b": [0.5, 1]}, ["x", "y"])
    ),
    "ragged slices": lambda tf: tf.data.Dataset.from_tensor_slices(tf.ragged.constant(ROWS)).batch(2),
    "nested ragged": lambda tf: tf.data.Dataset.from_tensor_slices(
        tf.ragged.constant([ROWS, [], ROWS])
    ).batch(2),
    "unbatch": lambda tf: tf.data.Dataset.from_tensors(tf.ragged.constant(ROWS)).repeat(2).unbatch().batch(3),
    "batch twice": lambda tf: tf.data.Dataset.range(13).batch(2, True).batch(4),
    "order": lambda tf: tf.data.Dataset.range(9).repeat(2).skip(2).shard(3, 1).take(4).enumerate(5),
    "all or none": lambda tf: (
        tf.data.Dataset.range(3).take(-1).concatenate(tf.data.Dataset.range(3).skip(-1))
    ),
    "zip": lambda tf: tf.data.Dataset.zip({"a": ranges(tf)[0], "b": tuple(ranges(tf))}).prefetch(
        tf.data.AUTOTUNE
    ),
    "map": lambda tf: tf.data.Dataset.zip(*ranges(tf)).map(
        lambda a, b: [a + b, {"c": 1.5}], tf.data.AUTOTUNE
    ),
    "filter": lambda tf: tf.data.Dataset.range(9).filter(lambda n: n % 3 == 0).batch(2),
    "ragged_batch": lambda tf: rows(tf).ragged_batch(2),
    "ragged_batch 2-D": lambda tf: rows(tf, (None, None), [[[1], [2]], [[3, 4]]]).ragged_batch(2),
    "ragged_batch fixed": lambda tf: rows(tf, (1,), [[1], [2]]).apply(
        tf.data.experimental.dense_to_ragged_batch(2)
    ),
    "padded_batch": lambda tf: rows(tf).padded_batch(2),
    "padded to a shape": lambda tf: rows(tf).enumerate().padded_batch(2, ([], [4]), (None, -1), True),
    "padded 2-D": lambda tf: rows(tf, (None, None), [[[1], [2]], [[3, 4]]]).padded_batch(2, [3, -1], 9),
    "unique": lambda tf: tf.data.Dataset.from_tensor_slices(list("abacb")).unique().batch(2),
    "choose": lambda tf: tf.data.Dataset.choose_from_datasets(ranges(tf), turns(tf)),
    "choose on": lambda tf: tf.data.experimental.choose_from_datasets(ranges(tf), turns(tf)),
    "sample": lambda tf: tf.data.Dataset.sample_from_datasets(ranges(tf), [0.0, 1.0]),
}


def described(spec):
    if isinstance(spec, dict | tuple):
        return {key: described(spec[key]) for key in (spec if isinstance(spec, dict) else range(len(spec)))}
    dtype = np.dtype(getattr(spec.dtype, "as_numpy_dtype", spec.dtype))
    return list(spec.shape), "text" if dtype.kind in "OUT" else dtype, getattr(spec, "ragged_rank", None)


@pytest.mark.parametrize("name", PIPELINES)
def test_elements_and_specs_agree_with_tensorflow(theirs, name):
    found, expected = PIPELINES[name](ours), PIPELINES[name](theirs)
    assert plain(found) == plain(list(expected))
    assert described(found.element_spec) == described(expected.element_spec)


@pytest.mark.parametrize(
    ("content", "defaults", "options"),
    [
        ('1,2.5,"a,""b"""\r\n,,\r\n-3, 1e-3 , c \r\n', [[7], 0.5, "x"], {}),
        ("a|b\n1|?\n?|0.1", [[0], [-1.0]], {"header": True, "field_delim": "|", "na_value": "?"}),
        ('"a,b"\n', ["", ""], {"use_quote_delim": False}),
        ("1,2,3,4\n5,6,7,8\n", [0, 0], {"select_cols": [1, 3]}),
        ("1,2,3,4\n5,6,7,8\n", [0, 0], {"exclude_cols": [0, 2]}),
        ("1,a\n,b\n2,\nx,c\n3\n4,d,e\n2147483648,f\n5,g\n", ["int32", "string"], {"buffer_size": 3}),
        ("inf,9007199254740993\n-0.1,-1\n", ["float32", "int64"], {"compression_type": "GZIP"}),
    ],
)
def test_csv_agrees_with_tensorflow(theirs, tmp_path, content, defaults, options):
    path = tmp_path / "table.csv"
    path.write_bytes((gzip.compress if "compression_type" in options else bytes)(content.encode()))

    def read(tf):
        named = [
            getattr(tf, each) if str(each) in ("int32", "int64", "float32", "string") else each
            for each in defaults
        ]
        dataset = tf.data.experimental.CsvDataset(str(path), named, **options)
        found = ["error" if isinstance(each, Exception) else each for each in outcomes(dataset)]
        return found, described(dataset.element_spec), plain(list(dataset.ignore_errors().batch(2)))

    assert read(ours) == read(theirs)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_dataloader_gets_each_batch_once_in_a_new_order_each_epoch(workers):
    torch = pytest.importorskip("torch")
    big = gr.RaggedTensor.from_row_lengths(np.ones(2**21, np.float32), np.full(32, 2**16))
    assert gr.reduce_sum(big, 1)[0] == 2**16  # a parallel kernel has run before the fork

    def work(n):
        return n, gr.reduce_sum(big, 1)[n], os.getpid()

    dataset = Dataset.range(23).shuffle(23).map(work).batch(4)
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=workers, timeout=60 * bool(workers)
    )
    epochs = [[torch.cat(column).tolist() for column in zip(*loader, strict=True)] for _ in range(2)]
    for order, sums, processes in epochs:
        assert (
            sorted(order) == list(range(23))
            and set(sums) == {2**16}
            and len(set(processes)) == max(workers, 1)
        )
    assert epochs[0][0] != epochs[1][0]
