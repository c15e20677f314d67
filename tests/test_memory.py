"""Memory comes back as soon as a result is dropped, and never while something can still see it."""

import gc
import weakref

import numpy as np
import pytest

import gpuragged as gr
from tests.support import ragged

LARGE = 3_000_000  # float32 values: enough to come from the pool


def records(x):
    return gr.StructuredTensor.from_fields_and_rank({"a": x}, 2)


@pytest.mark.parametrize(
    "op",
    [
        gr.softmax,
        gr.sort,
        lambda x: x * 2,
        lambda x: x[x > 0],
        lambda x: x[:, 1:],
        lambda x: gr.gather(x, [1, 0]),
        lambda x: gr.concat([x, x], 1),
        lambda x: gr.map_rows(gr.softmax, x),
        lambda x: gr.map_fn(gr.softmax, x),
        lambda x: gr.map_rows(lambda row: gr.softmax(row["a"]), records(x)),
        lambda x: records(x)[x > 0]["a"],
    ],
)
def test_nothing_waits_for_the_garbage_collector(op):
    op(ragged([3, 2]))  # compiling leaves garbage of its own
    gc.collect()
    gc.disable()
    try:
        x = ragged([3, 2])
        result = op(x)
        arrays = weakref.ref(x.values), weakref.ref(result.values)
        del x, result
        assert [array() for array in arrays] == [None, None]
    finally:
        gc.enable()


def test_a_view_keeps_its_block_from_the_next_result():
    x = gr.RaggedTensor.from_row_lengths(np.ones(LARGE, np.float32), [LARGE])
    view = memoryview((x * 2).values[5:].reshape(-1, 5)[1])
    others = [x * 3 for _ in range(40)]
    assert view.tolist() == [2] * 5
    assert len({other.values.ctypes.data for other in others}) == len(others)


def test_a_dropped_results_block_is_used_again():
    x = gr.RaggedTensor.from_row_lengths(np.ones(LARGE, np.float32), [LARGE])
    first = weakref.ref((x * 2).values.base.base.obj)
    assert first() is not None
    assert first() in [other.values.base.base.obj for other in [x * 3 for _ in range(32)]]
