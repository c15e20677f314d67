"""What holds for all structural ops: TensorFlow's arguments, any kind of values, syncs and memory."""

import inspect
import operator
import tracemalloc

import numpy as np
import pytest

import gpuragged as gr
from tests.structure_tools import tensorflow
from tests.support import as_lists, ragged, to_tensorflow

SAME_NAMES = (
    "gather gather_nd where concat split tile reverse expand_dims squeeze one_hot dynamic_partition matmul"
)
RAGGED_NAMES = (
    "boolean_mask stack range stack_dynamic_partitions row_splits_to_segment_ids segment_ids_to_row_splits"
)
PEERS = {
    **{name: name for name in SAME_NAMES.split()},
    **{name: f"ragged.{name}" for name in RAGGED_NAMES.split()},
    "dense_stack": "stack",
    "dense_range": "range",
    "flat_boolean_mask": "boolean_mask",
}


def arguments(function):
    return list(inspect.signature(function).parameters)


@pytest.mark.parametrize("name", PEERS)
def test_functions_take_tensorflows_arguments(name):
    assert arguments(getattr(gr, name)) == arguments(operator.attrgetter(PEERS[name])(tensorflow()))


@pytest.mark.parametrize("path", ["RaggedTensor", "experimental.RowPartition"])
def test_classes_have_tensorflows_methods_and_arguments(path):
    theirs, ours = operator.attrgetter(path)(tensorflow()), getattr(gr, path.split(".")[-1])
    names = {name for name in dir(theirs) if not name.startswith("_")} - {"consumers"}  # that is for graphs
    assert names <= set(dir(ours))
    for name in names:
        if callable(method := getattr(theirs, name)):
            assert arguments(getattr(ours, name))[: len(arguments(method))] == arguments(method), name


SHAPED = [
    lambda lib, x: lib.gather(x, [[0, 1]]),
    lambda lib, x: lib.gather(x, [0], axis=1),
    lambda lib, x: lib.gather(x, [[0], [0]], batch_dims=1),
    lambda lib, x: lib.gather(x, [[0], [0]], axis=2, batch_dims=1),
    lambda lib, x: lib.gather_nd(x, [[[0, 0]]]),
    lambda lib, x: lib.stack([x, x]),
    lambda lib, x: lib.stack([x, x], 1),
    lambda lib, x: lib.stack([x, x], 2),
    lambda lib, x: lib.stack([x, x], 3),
    lambda lib, x: lib.concat([x, x], 2),
    lambda lib, x: lib.tile(x, [1, 2, 2]),
    lambda lib, x: lib.expand_dims(x, 1),
    lambda lib, x: lib.expand_dims(x, 2),
]


@pytest.mark.parametrize("ragged_rank", [1, 2])
@pytest.mark.parametrize("op", SHAPED)
def test_results_are_ragged_where_tensorflows_are(op, ragged_rank):
    x = gr.constant([[[1, 2], [3, 4]], [[5, 6]]], np.float32, ragged_rank)
    ours, theirs = op(gr, x), op(tensorflow(), to_tensorflow(x))
    assert tuple(ours.shape) == tuple(theirs.shape)
    assert getattr(ours, "ragged_rank", 0) == getattr(theirs, "ragged_rank", 0)


MOVES = [
    lambda x: x[::-1, 1:],
    lambda x: x[2, 0],
    lambda x: x[::2, -1],
    lambda x: x[:, None][..., None],
    lambda x: gr.gather(x, [[2], [0]]),
    lambda x: gr.gather(x, [[1, 1], [], [0]], batch_dims=1),
    lambda x: gr.gather(x[::2], [[0, 0]], axis=1),
    lambda x: gr.gather_nd(x, [[2, 0], [0, 1]]),
    lambda x: gr.boolean_mask(x, [[False, True], [], [True]]),
    lambda x: gr.flat_boolean_mask(x, [[False, True], [], [True]]),
    lambda x: gr.where([[False, True], [], [True]], x, x[:, ::-1]),
    lambda x: gr.concat([x, x[::-1]], 0),
    lambda x: gr.concat([x, x[::-1]], 1),
    lambda x: gr.stack([x[0], x[2]]),
    lambda x: gr.stack([x, x[::-1]], 1),
    lambda x: gr.stack([x, x], 2),
    lambda x: gr.tile(x, [2, 2]),
    lambda x: gr.tile(x[..., None], [1, 5, 2]),
    lambda x: gr.reverse(x, [0, 1]),
    lambda x: gr.split(x, [1, 2]),
    lambda x: gr.squeeze(x[:1], 0),
    lambda x: gr.squeeze(x[0, :1], 0),
    lambda x: gr.dynamic_partition(x, [[1, 0], [], [1]], 2),
    lambda x: gr.stack_dynamic_partitions(x, [1, 0, 1], 2),
]
ITEMS = {
    "text": ["tea", "", "café"],
    "records": [{"tags": ["a", "b"], "n": 1}, {"tags": [], "n": 2}, {"tags": ["c"], "n": 3}],
}


@pytest.mark.parametrize("kind", ITEMS)
@pytest.mark.parametrize("move", MOVES)
def test_text_and_records_move_as_numbers_do(device, move, kind):
    def spelled(nested):
        return [spelled(part) for part in nested] if isinstance(nested, list) else ITEMS[kind][nested]

    numbers = [[0, 1], [], [2]]
    x = (gr.constant if kind == "text" else gr.StructuredTensor.from_pyval)(spelled(numbers)).to(device)
    assert as_lists(move(x)) == spelled(as_lists(move(gr.constant(numbers))))


def test_plain_strings_join_in(device):
    x = gr.constant([["a", "b"], []]).to(device)
    assert as_lists(gr.concat([[["<"], ["<"]], x], 1)) == [["<", "a", "b"], ["<"]]
    assert as_lists(gr.concat([x, [[], []]], 0)) == [["a", "b"], [], [], []]
    assert as_lists(gr.where(x == "a", "?", x)) == [["?", "b"], []]
    assert as_lists(x.to_sparse().to_dense("-")) == [["a", "b"], ["-", "-"]]
    with pytest.raises(TypeError):
        gr.concat([x, [[1], [2]]], 1)


@pytest.mark.parametrize("dtype", ["uint8", "complex128", "datetime64[s]"])
def test_any_fixed_width_moves(dtype):
    x = gr.RaggedTensor.from_row_lengths(np.arange(3).astype(dtype), [2, 1])
    moved = gr.concat([x[:, -1:], gr.gather(x, [[0], [0]], batch_dims=1)], 1)[[[True, True], [False, True]],]
    assert moved.dtype == dtype
    assert moved.flat_values.tolist() == x.flat_values[[1, 0, 2]].tolist()


# name -> (the op, of a tensor, a mask of it and some rows; its syncs)
COSTS = {
    "gather": (lambda x, mask, rows: gr.gather(x, rows), 1),
    "gather in rows": (lambda x, mask, rows: gr.gather(x, rows[:1], axis=1), 1),
    "first": (lambda x, mask, rows: x[:, 0], 1),
    "slice": (lambda x, mask, rows: x[:, 1:], 1),
    "mask": (lambda x, mask, rows: x[mask], 1),
    "concat": (lambda x, mask, rows: gr.concat([x, x], 0), 0),
    "concat in rows": (lambda x, mask, rows: gr.concat([x, x], 1), 0),
    "stack": (lambda x, mask, rows: gr.stack([x, x]), 0),
    "tile": (lambda x, mask, rows: gr.tile(x, [1, 3]), 0),
    "reverse": (lambda x, mask, rows: gr.reverse(x, [1]), 0),
    "expand_dims": (lambda x, mask, rows: gr.expand_dims(x, 1), 0),
    "range": (lambda x, mask, rows: gr.range(rows), 1),
}


def operands(lengths, device):
    x = ragged(lengths, device=device)
    return x, x > 0, gr.to_device(np.arange(len(lengths)) % 8, device)


@pytest.mark.parametrize("name", COSTS)
def test_host_syncs(emulator, name):
    (op, syncs), args = COSTS[name], operands([3, 1, 4, 1, 5, 9, 2, 6], "cuda")
    emulator.reset()
    op(*args)
    assert emulator.syncs.total() == syncs


@pytest.mark.parametrize("name", COSTS)
def test_memory_is_the_result_and_a_few_numbers_for_each_row(name):
    lengths = np.full(150_001, 2)
    lengths[-1] = 6_000_000
    op, args = COSTS[name][0], operands(lengths, "cpu")
    op(*args)
    tracemalloc.start()
    try:
        result, (_, peak) = op(*args), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= getattr(result, "flat_values", result).nbytes + 5 * 8 * len(lengths)
