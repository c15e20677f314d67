"""Seeded inputs and comparisons that the whole suite shares."""

import math

import numpy as np
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.composite import Composite

# Both sides of each length at which a back end changes its schedule.
EDGE_LENGTHS = [
    0,
    1,
    2,
    3,
    4,
    5,
    15,
    16,
    17,
    0,
    0,
    31,
    32,
    33,
    63,
    64,
    65,
    255,
    256,
    257,
    1023,
    1024,
    1025,
    5000,
]


def host(x):
    return gr.to_device(x, "cpu")


def random_values(shape, dtype="float32", seed=0):
    """Small whole numbers, so that float sums are exact in any order."""
    rng, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    return rng.integers(0 if kind in "bu" else -9, 2 if kind == "b" else 10, shape).astype(dtype)


def ragged(lengths, dtype="float32", inner=(), seed=0, device="cpu"):
    values = random_values((int(np.sum(lengths)), *inner), dtype, seed)
    return gr.RaggedTensor.from_row_lengths(values, np.asarray(lengths, np.int64)).to(device)


def rows_of(x):
    """The innermost rows, as NumPy arrays."""
    x = host(x)
    splits = x.nested_row_splits[-1].tolist()
    return [x.flat_values[start:limit] for start, limit in zip(splits, splits[1:], strict=False)]  # noqa: RUF007


@st.composite
def ragged_tensors(draw, dtypes=("float32",), ranks=(1, 2), inners=((), (3,)), uniform=False, rows=(0, 5)):
    """On the CPU. `ranks` are ragged ranks, and `uniform` lets a level have rows of one length."""
    count, partitions = draw(st.integers(*rows)), []
    for _ in range(draw(st.sampled_from(ranks))):
        if uniform and draw(st.integers(0, 3)) == 0:
            partition = gr.RowPartition.from_uniform_row_length(draw(st.integers(0, 3)), nrows=count)
        else:
            lengths = draw(st.lists(st.integers(0, 4), min_size=count, max_size=count))
            partition = gr.RowPartition.from_row_lengths(lengths)
        partitions.append(partition)
        count = partition.nvals()
    shape = (count, *draw(st.sampled_from(inners)))
    x = random_values(shape, draw(st.sampled_from(dtypes)), draw(st.integers(0, 99)))
    for partition in reversed(partitions):
        x = gr.RaggedTensor.from_row_partition(x, partition)
    return x


def as_lists(x):
    """Nested lists from our tensors, TensorFlow's, arrays on either device, or lists of any of them."""
    if isinstance(x, list | tuple):
        return [as_lists(part) for part in x]
    for method in ("to_list", "tolist"):
        if hasattr(x, method):
            return getattr(x, method)()
    return as_lists(np.asarray(x.numpy())) if hasattr(x, "numpy") else x


def assert_same(got, want, rtol=0.0, atol=0.0, path=()):
    """The same nesting and values, with NaN equal to NaN. Dtypes and shapes are the caller's to check."""
    if not path:
        got, want = as_lists(got), as_lists(want)
    if got == want:
        return
    if isinstance(want, list):
        assert isinstance(got, list) and len(got) == len(want), f"at {list(path)}: {got} is not {want}"
        for place, pair in enumerate(zip(got, want, strict=True)):
            assert_same(*pair, rtol, atol, (*path, place))
        return
    assert isinstance(got, int | float) and (
        (math.isnan(got) and math.isnan(want))
        or (bool(rtol or atol) and math.isclose(got, want, rel_tol=rtol, abs_tol=atol))
    ), f"at {list(path)}: {got} is not {want}"


def to_tensorflow(x):
    """A tensor or an array as TensorFlow's. Call pytest.importorskip("tensorflow") first."""
    import tensorflow as tf

    x = host(x)
    if not isinstance(x, Composite):
        return tf.constant(x)
    values = to_tensorflow(x.values)
    if x.uniform_row_length is not None:
        return tf.RaggedTensor.from_uniform_row_length(values, x.uniform_row_length, len(x))
    return tf.RaggedTensor.from_row_splits(values, x.row_splits)
