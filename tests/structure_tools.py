"""What the tests of the structural ops share: nested lists as the reference, and TensorFlow as the peer."""

import numpy as np
import pytest
from hypothesis import strategies as st

import gpuragged as gr
from tests.support import as_lists, assert_same, host, ragged_tensors, random_values, to_tensorflow


def dense_arrays(ranks=(1, 3)):
    shapes = st.lists(st.integers(0, 3), min_size=ranks[0], max_size=ranks[1])
    return st.builds(random_values, shapes.map(tuple), seed=st.integers(0, 99))


def raggeds(**options):
    return ragged_tensors(**{"ranks": (1, 2, 3), "inners": ((), (3,), (2, 1)), "uniform": True, **options})


def tensors():
    return st.one_of(raggeds(), raggeds(), raggeds(), dense_arrays())


def at_depth(function, depth, *nests):
    """`function` of the parts that lie `depth` levels down in nested lists."""
    if depth == 0:
        return function(*nests)
    return [at_depth(function, depth - 1, *parts) for parts in zip(*nests, strict=True)]


def partitions_of(x, depth):
    """Partitions for the axes 1 to `depth`, dense ones too."""
    partitions = list(getattr(x, "nested_row_partitions", ()))[:depth]
    for size in x.shape[len(partitions) + 1 : depth + 1]:
        count = partitions[-1].nvals() if partitions else len(x)
        partitions.append(gr.RowPartition.from_uniform_row_length(size, nrows=count))
    return partitions


def shaped_like(x, rank, make):
    """A tensor with the first `rank` axes of `x`, whose values are make(how many)."""
    partitions = partitions_of(x, rank - 1)
    values = make(partitions[-1].nvals() if partitions else len(x))
    for level, rows in reversed(list(enumerate(partitions))):
        if level >= getattr(x, "ragged_rank", 0) and isinstance(values, np.ndarray):
            values = values.reshape(rows.nrows(), rows.uniform_row_length(), *values.shape[1:])
        else:
            values = gr.RaggedTensor.from_row_partition(values, rows)
    return values


def check(got, want, device):
    """`got` has the values of nested lists, is on the device, and its partitions are consistent."""
    assert_same(got, want)
    if isinstance(got, np.generic):
        return
    assert gr.to_device(got, device) is got
    for level, rows in enumerate(getattr(host(got), "nested_row_partitions", ())):
        lengths = np.diff(rows.row_splits())
        assert (rows.nrows(), rows.nvals()) == (len(lengths), lengths.sum()), level
        assert rows.longest == lengths.max(initial=0)
    flat = getattr(got, "flat_values", got)
    assert flat.flags.c_contiguous


def tensorflow():
    return pytest.importorskip("tensorflow")


def check_with_tensorflow(ours, theirs, *tensors):
    """The same values and dtype, and every size that TensorFlow knows."""
    tensorflow()
    got, want = ours(*tensors), theirs(*map(to_tensorflow, tensors))
    pairs = zip(got, want, strict=True) if isinstance(want, list) else [(got, want)]
    for one, other in pairs:
        assert_same(as_lists(one), as_lists(other))
        assert one.dtype == other.dtype.as_numpy_dtype
        assert len(one.shape) == other.shape.rank
        assert all(size in (None, own) for own, size in zip(one.shape, other.shape, strict=True))
