"""Datasets against plain Python, element by element."""

import collections
import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuragged as gr
from gpuragged.data import CsvDataset, Dataset, experimental
from tests.data_helpers import outcomes, plain

ROWS = [[1, 2, 3], [], [4], [5, 6], [7, 8]]


def in_blocks(values, size):
    """The same elements, moved in columnar blocks of `size`, or one at a time for 0."""
    dataset = Dataset.from_tensor_slices(np.array(values, np.int64))
    return dataset.batch(size).unbatch() if size else dataset.map(lambda value: value)


def failing_at(bad, stop):
    return Dataset.range(stop).map(lambda n: int("x") if n in bad else n)


numbers = st.lists(st.integers(0, 9), max_size=40)
block_sizes = st.integers(0, 9)


@given(numbers, block_sizes, st.integers(1, 7), st.integers(0, 7))
def test_stages_agree_with_python_however_the_blocks_are_cut(values, block, n, k):
    dataset = in_blocks(values, block)
    batches = [values[start : start + n] for start in range(0, len(values), n)]
    assert plain(dataset.batch(n)) == batches
    assert plain(dataset.batch(n, drop_remainder=True)) == batches[: len(values) // n]
    assert plain(dataset.skip(k).take(n)) == values[k : k + n]
    assert plain(dataset.shard(n, k % n)) == values[k % n :: n]
    assert plain(dataset.repeat(k)) == values * k
    assert plain(dataset.unique()) == list(dict.fromkeys(values))
    assert plain(dataset.filter(lambda value: value > k)) == [value for value in values if value > k]
    assert plain(dataset.enumerate(k)) == list(enumerate(values, k))
    assert plain(Dataset.zip(dataset, in_blocks(values[k:], n))) == list(
        zip(values, values[k:], strict=False)
    )


@given(st.integers(0, 60), st.integers(1, 20), block_sizes)
def test_shuffle_draws_from_a_sliding_buffer_whatever_the_blocks(count, size, block):
    found = plain(in_blocks(range(count), block).shuffle(size, seed=1))
    assert sorted(found) == list(range(count))
    assert all(value < position + size for position, value in enumerate(found))
    assert found == plain(Dataset.range(count).shuffle(size, seed=1))


def test_shuffle_is_uniform_and_changes_with_each_pass_unless_told():
    orders = collections.Counter(map(tuple, plain(Dataset.range(3).shuffle(3, seed=0).batch(3).repeat(600))))
    assert len(orders) == 6 and min(orders.values()) > 70
    fixed = Dataset.range(50).shuffle(10, reshuffle_each_iteration=False)
    assert plain(fixed) == plain(fixed) != list(range(50))


@given(
    st.lists(numbers, min_size=1, max_size=3),
    st.lists(st.integers(0, 5), max_size=80),
    block_sizes,
    st.booleans(),
)
def test_choose_follows_the_selector(inputs, choices, block, stop):
    choices = [choice % len(inputs) for choice in choices]
    queues, expected = [collections.deque(values) for values in inputs], []
    for choice in choices:
        if queues[choice]:
            expected.append(queues[choice].popleft())
        elif stop:
            break
    datasets = [in_blocks(values, block + index) for index, values in enumerate(inputs)]
    assert plain(Dataset.choose_from_datasets(datasets, in_blocks(choices, 25), stop)) == expected


def test_a_selector_out_of_range_raises_even_under_ignore_errors():
    chosen = Dataset.choose_from_datasets([Dataset.range(9)], in_blocks([0, 1, -1, 0], 4)).ignore_errors()
    assert [type(each) for each in outcomes(chosen)] == [int, IndexError, IndexError, int]


def test_sampling_follows_the_weights_and_the_seed():
    coins = [Dataset.from_tensor_slices(np.full(500, side)).repeat() for side in (0, 1)]
    for weights in ([3, 1], Dataset.from_tensor_slices([[0.75, 0.25]] * 4000)):
        sampled = Dataset.sample_from_datasets(coins, weights, seed=3).take(4000)
        assert 900 < sum(plain(sampled)) < 1100
        assert plain(sampled) == plain(sampled)


def test_sampling_ends_when_the_weighted_inputs_have():
    inputs = [Dataset.range(3), Dataset.range(10, 12)]
    assert plain(Dataset.sample_from_datasets(inputs, [1, 0])) == [0, 1, 2]
    assert plain(Dataset.sample_from_datasets(inputs, [1, 1e-300])) == [0, 1, 2, 10, 11]
    assert plain(Dataset.sample_from_datasets(inputs, [1, 1e-300], stop_on_empty_dataset=True)) == [0, 1, 2]


def test_nests_keep_their_structure_through_every_kind_of_block():
    Pair = collections.namedtuple("Pair", "ids word")
    words = list("abcde")
    dataset = Dataset.from_tensor_slices({"z": Pair(gr.constant(ROWS), words), "a": np.eye(5)})
    for each in (dataset, Dataset.zip(dataset, Dataset.range(5).map(int)).filter(lambda *_: True)):
        batch = next(iter(each.batch(5)))
        batch = batch if each is dataset else batch[0]
        assert list(batch) == ["z", "a"] and isinstance(batch["z"].word, gr.Text)
        assert plain(batch) == {"z": (ROWS, words), "a": np.eye(5).tolist()}


def test_records_pass_through_whole_and_one_by_one():
    records = [{"id": index, "hits": row} for index, row in enumerate(ROWS)]
    dataset = Dataset.from_tensor_slices(gr.StructuredTensor.from_pyval(records))
    assert plain(dataset) == records
    assert (
        plain(dataset.batch(3))
        == plain(dataset.map(lambda each: each).batch(3))
        == [records[:3], records[3:]]
    )
    assert sorted(plain(dataset.shuffle(2)), key=lambda record: record["id"]) == records


def test_ragged_batches_are_ragged_even_where_the_lengths_agree():
    dataset = Dataset.from_generator(lambda: [[1, 2], [3, 4], [], [5]]).ragged_batch(
        2, row_splits_dtype=np.int32
    )
    assert [(batch.to_list(), batch.dtype, batch.row_splits.dtype) for batch in dataset] == [
        ([[1, 2], [3, 4]], np.int64, np.int32),
        ([[], [5]], np.int64, np.int32),
    ]
    assert isinstance(next(iter(Dataset.from_tensor_slices(np.eye(2)).ragged_batch(2))), np.ndarray)
    assert plain(Dataset.from_tensor_slices(["a b", ""]).map(str.split).ragged_batch(2)) == [[["a", "b"], []]]


def test_batch_refuses_different_shapes_and_padding_never_cuts():
    rows = Dataset.from_generator(lambda: ({"ids": row} for row in ROWS))
    with pytest.raises(ValueError, match=r"element\['ids'\].*ragged_batch"):
        list(rows.batch(2).ignore_errors())
    with pytest.raises(ValueError, match="3 items on axis 0, but padded_shapes allows 2"):
        list(rows.padded_batch(2, {"ids": [2]}))


def test_elements_never_share_memory_with_the_source():
    source, buffer = np.zeros((2, 2)), np.zeros(1)

    def refill():
        for buffer[0] in range(2):
            yield buffer

    for batch in Dataset.from_tensor_slices(source).batch(2):
        batch += 1
    assert not source.any()
    assert plain(Dataset.from_generator(refill).batch(2)) == [[[0], [1]]]


def test_unique_is_exact_and_takes_a_key():
    big = [2**53, 2**53 + 1, -1, -2, 2**53]
    assert plain(Dataset.from_tensor_slices(big).unique()) == big[:4]
    words = ["a", "a\0", "", "A", "a", ""]
    assert plain(Dataset.from_tensor_slices(words).apply(experimental.unique())) == words[:4]
    assert plain(Dataset.from_tensor_slices(([1, 1, 2], [7, 8, 9])).unique(key=0)) == [(1, 7), (2, 9)]
    for floats in (lambda: Dataset.from_tensor_slices([0.5]), lambda: Dataset.range(1).map(float)):
        with pytest.raises(TypeError, match="integers or text"):
            list(floats().unique())


@pytest.mark.parametrize("calls", [None, 3])
def test_an_iterator_goes_on_after_an_error_and_loses_nothing(calls):
    dataset = Dataset.range(5).map(lambda n: 6 // int(n - 1), calls).prefetch(1).batch(3)
    error, *batches = outcomes(dataset)
    assert isinstance(error, ZeroDivisionError) and batches == [[-6, 6, 3], [2]]


def test_ignore_errors_counts_each_pass_and_keeps_the_first_causes():
    clean = failing_at(range(1, 15), 16).ignore_errors()
    for _ in range(2):
        assert plain(clean.batch(9)) == [[0, 15]]
        assert (clean.dropped.count, len(clean.dropped.causes)) == (14, 10)
    assert clean.dropped.causes[0].startswith("ValueError: invalid literal")


@pytest.mark.parametrize("bug", [NameError, TypeError, AttributeError, KeyError, MemoryError, OSError])
def test_ignore_errors_does_not_hide_a_bug(bug):
    def broken(_):
        raise bug

    with pytest.raises(bug):
        list(Dataset.range(3).map(broken).ignore_errors())


def test_ignore_errors_does_not_hide_the_lost_rest_of_a_generator():
    with pytest.raises(ValueError, match="invalid literal"):
        list(Dataset.from_generator(lambda: (int(cell) for cell in "1x3")).ignore_errors())


def test_stop_iteration_in_a_function_does_not_end_the_loop_quietly():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Dataset.range(3).map(lambda _: next(iter(()))))


def test_zip_stays_in_step_or_raises():
    features, labels = failing_at({1}, 4), failing_at({2}, 4)
    assert plain(Dataset.zip(features, labels).ignore_errors()) == [(0, 0), (3, 3)]
    with pytest.raises(ValueError, match="invalid literal"):
        list(Dataset.zip(features.batch(2), labels.batch(2)).ignore_errors())


def test_endless_repeat_of_nothing_ends():
    assert plain(Dataset.range(0).repeat()) == plain(failing_at({0}, 1).repeat().ignore_errors()) == []


def test_only_what_is_asked_for_is_computed():
    seen = []
    dataset = Dataset.range(10**15).filter(lambda n: seen.append(n) is None).take(3)
    assert plain(dataset) == seen == [0, 1, 2]


def test_columnar_stages_make_no_python_call_per_record(tmp_path):
    path = tmp_path / "ids.csv"
    path.write_text("".join(f"{n},word{n}\n" for n in range(50_000)))
    records = CsvDataset(path, [0, ""])
    dataset = Dataset.sample_from_datasets([records, records]).unique(key=1).shuffle(1000).batch(8192)
    list(dataset)  # compiles the kernels
    calls = itertools.count()
    sys.setprofile(lambda frame, event, _: event == "call" and next(calls))
    try:
        total = sum(len(ids) for ids, _ in dataset)
    finally:
        sys.setprofile(None)
    assert total == 50_000 and next(calls) < total // 2


def test_element_spec():
    dataset = Dataset.from_tensor_slices((np.zeros((5, 3), np.float32), gr.constant(ROWS)))
    assert dataset.batch(2, drop_remainder=True).element_spec == (
        gr.TensorSpec((2, 3), np.float32),
        gr.RaggedTensorSpec((2, None), np.int64, ragged_rank=1),
    )
    assert dataset.batch(2).unbatch().element_spec == dataset.element_spec
    shuffled = [Dataset.range(9).shuffle(9, seed=1).map(np.arange) for _ in range(2)]
    assert shuffled[0].element_spec == gr.TensorSpec((None,), np.int64)
    assert plain(shuffled[0]) == plain(shuffled[1])


def test_a_signature_converts_and_checks():
    signature = {"ids": gr.TensorSpec([2], np.int8)}
    found = outcomes(
        Dataset.from_generator(
            lambda: ({"ids": row} for row in ([1, 2], [3], [300, 0])), output_signature=signature
        )
    )
    assert found[0] == {"ids": [1, 2]} and "shape (1,)" in str(found[1]) and "300" in str(found[2])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Dataset.range(3).batch(0), "batch_size"),
        (lambda: Dataset.range(3).shard(2, 2), "index"),
        (lambda: Dataset.range(3).take(-2), "count"),
        (lambda: Dataset.range(3).map(3), "callable"),
        (lambda: Dataset.range(300, output_type=np.int8), "does not fit"),
        (lambda: Dataset.from_tensor_slices(([1], [1, 2])), r"element\[1\] has 2"),
        (lambda: Dataset.from_tensor_slices(3), "scalar"),
        (lambda: Dataset.zip(Dataset.range(1), 2), "datasets"),
        (lambda: Dataset.range(1).concatenate(Dataset.from_tensors("a")), "different"),
        (lambda: Dataset.sample_from_datasets([Dataset.range(1)], [-1]), "weights"),
        (lambda: list(Dataset.from_generator(lambda: (-1, np.uint64(1))).batch(2)), "no integer dtype"),
        (lambda: list(Dataset.range(1).filter(lambda n: n)), "one bool"),
    ],
)
def test_bad_arguments_get_a_clear_error(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_pipeline_pickles():
    dataset = Dataset.range(9).shuffle(4).map(np.arange, 2).ignore_errors().padded_batch(2).prefetch(1)
    assert plain(pickle.loads(pickle.dumps(dataset))) == plain(dataset)


def test_progress_counts_elements(capsys):
    assert plain(Dataset.range(7).progress("rows", total=7)) == list(range(7))
    assert "7/7" in capsys.readouterr().err


def test_importing_loads_no_heavy_package():
    heavy = {"dask", "distributed", "pyarrow", "torch", "tqdm"}
    code = f"import sys, gpuragged.data; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
