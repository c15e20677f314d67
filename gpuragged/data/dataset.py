"""The public face of a pipeline. Each method checks its arguments and adds one stage."""

from __future__ import annotations

import builtins
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import optree

from gpuragged.arrays import as_index_dtype, as_int
from gpuragged.data import batching, buffer, elementwise, leaves, mixing, ordering, sharing, sources, specs
from gpuragged.data.arguments import function, tuned
from gpuragged.data.blocks import slices_of
from gpuragged.data.errors import Dropped
from gpuragged.data.graph import Seeds, Stage, Tally
from gpuragged.data.iterator import DatasetIterator
from gpuragged.data.pool import ThreadPool
from gpuragged.dispatch import best_device, common_device, resolve_device
from gpuragged.dtypes import as_dtype, python_numbers_as

BAD_RECORD_ERRORS = (ValueError, ArithmeticError, IndexError)


class Dataset:
    """A sequence of elements, each a tensor or a nest of tuples and dicts. Each loop is a new pass.

    >>> [batch.tolist() for batch in Dataset.range(7).filter(lambda n: n != 3).batch(4)]
    [[0, 1, 2, 4], [5, 6]]
    """

    _number_dtypes: tuple[Any, Any] = (np.int64, np.float64)  # of Python's ints and floats

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        sharing.register_with_torch(Dataset)

    @classmethod
    def _of(cls, stage: Stage) -> Self:
        dataset = object.__new__(cls)
        Dataset.__init__(dataset, stage)
        return dataset

    @classmethod
    def _numbers(cls) -> contextlib.AbstractContextManager[None]:
        return python_numbers_as(*cls._number_dtypes)

    def _then(self, name: str, work: Callable[..., Any], describe: Any = specs.same, **traits: Any) -> Self:
        return self._of(Stage(name, work, (self._stage,), describe, **traits))

    # Sources

    @classmethod
    def from_tensor_slices(cls, tensors: Any) -> Self:
        """The items along the first axis of a tensor, or of each tensor in a nest. A list is a tensor.

        >>> list(Dataset.from_tensor_slices(gr.constant([[1, 2], [], [3]])))
        [array([1, 2]), array([], dtype=int64), array([3])]
        """
        with cls._numbers():
            whole = slices_of(leaves.as_nest(tensors), "from_tensor_slices")
        spec, device = (
            optree.tree_map(specs.of_item, whole.nest()),
            partial(str, common_device(*whole.columns)),
        )
        return cls._of(
            Stage("from_tensor_slices", partial(sources.slices, whole), (), specs.fixed(spec), device=device)
        )

    @classmethod
    def from_tensors(cls, tensors: Any) -> Self:
        """One element."""
        with cls._numbers():
            element = leaves.as_nest(tensors)
        spec = optree.tree_map(specs.of, element)
        device = partial(str, common_device(*optree.tree_leaves(element)))
        return cls._of(
            Stage("from_tensors", partial(sources.single, element), (), specs.fixed(spec), device=device)
        )

    @classmethod
    def from_generator(
        cls,
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
    ) -> Self:
        """What `generator(*args)` yields, converted to and checked against the signature, if one is given.

        >>> spec = gr.TensorSpec([None], np.int8)
        >>> list(Dataset.from_generator(lambda: ([1], [2, 3]), output_signature=spec))
        [array([1], dtype=int8), array([2, 3], dtype=int8)]
        """
        conform = specs.Conformer(
            specs.signature(output_signature, output_types, output_shapes), cls._number_dtypes
        )
        work = partial(
            sources.generated, function("generator", generator), () if args is None else tuple(args), conform
        )
        return cls._of(Stage("from_generator", work, describe=conform.describe))

    @classmethod
    def range(cls, *args: int, output_type: Any = np.int64) -> Self:
        """The numbers of Python's `range(*args)`."""
        values, dtype = (
            builtins.range(*(as_int(arg, "range's argument") for arg in args)),
            as_dtype(output_type),
        )
        if values:
            leaves.as_leaf([values[0], values[-1]], dtype)  # raises unless they fit
        return cls._of(
            Stage("range", partial(sources.numbers, values, dtype), (), specs.fixed(specs.scalar(dtype)))
        )

    # Several inputs

    @classmethod
    def zip(cls, *args: Any, datasets: Any = None) -> Self:
        """A nest of datasets as one dataset of nests, as long as the shortest."""
        if bool(args) == (datasets is not None):
            raise TypeError("give zip its datasets either by position or as datasets=")
        nest = datasets if not args else args[0] if len(args) == 1 else args
        parts, structure = optree.tree_flatten(specs.tupled(nest))
        work, describe = partial(mixing.zip_inputs, structure), partial(specs.zipped, structure)
        return cls._of(Stage("zip", work, _stages(parts), describe))

    @classmethod
    def choose_from_datasets(
        cls, datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Self:
        """For each index in `choice_dataset`, the next element of that dataset.

        >>> words = [Dataset.from_tensors(word).repeat() for word in ("tick", "tock")]
        >>> list(Dataset.choose_from_datasets(words, Dataset.from_tensor_slices([0, 0, 1])))
        ['tick', 'tick', 'tock']
        """
        work = partial(mixing.choose, stop_on_empty_dataset)
        return cls._mixed("choose_from_datasets", work, _stages([choice_dataset]), _stages(datasets))

    @classmethod
    def sample_from_datasets(
        cls,
        datasets: Sequence[Dataset],
        weights: Any = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Self:
        """Each element from a dataset drawn by `weights`: a number for each, or a dataset of such lists.

        With a seed, every pass draws the same, unless `rerandomize_each_iteration` is true.
        """
        stages = _stages(datasets)
        seeds = Seeds(
            seed, seed is None if rerandomize_each_iteration is None else rerandomize_each_iteration
        )
        if isinstance(weights, Dataset):
            work = partial(mixing.sample_by_stream, seeds, stop_on_empty_dataset)
            return cls._mixed("sample_from_datasets", work, (weights._stage,), stages)
        shares = mixing.checked_weights([1] * len(stages) if weights is None else weights, (len(stages),))
        return cls._mixed(
            "sample_from_datasets", partial(mixing.sample, shares, seeds, stop_on_empty_dataset), (), stages
        )

    @classmethod
    def _mixed(cls, name: str, work: Any, selector: tuple[Stage, ...], stages: tuple[Stage, ...]) -> Self:
        stage = Stage(name, work, (*selector, *stages), partial(specs.common, len(selector)))
        specs.known(stage)  # raises where the inputs disagree
        return cls._of(stage)

    def concatenate(self, dataset: Dataset) -> Self:
        """These elements, then those of `dataset`."""
        first, second = _stages([self, dataset])
        earlier = first.inputs if first.work is mixing.concatenate else (first,)  # a long chain stays shallow
        return self._mixed("concatenate", mixing.concatenate, (), (*earlier, second))

    def enumerate(self, start: int = 0) -> Self:
        """Pairs of a running number and an element."""
        return self.zip(Dataset.range(start, np.iinfo(np.int64).max), self)

    # Element by element

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        *,
        output_signature: Any = None,
    ) -> Self:
        """Calls an ordinary Python function on each element; a tuple is spread over its arguments.

        Results stay in order, whatever `deterministic` says. To pay one call for many records, batch first.
        """
        conform = specs.Conformer(
            specs.signature(output_signature), self._number_dtypes, lists_are_tuples=True
        )
        work: Any = partial(elementwise.map_each, function("map_func", map_func), conform)
        if num_parallel_calls is not None:
            calls = tuned("num_parallel_calls", num_parallel_calls, os.cpu_count() or 1)
            work = partial(elementwise.map_parallel, map_func, conform, calls)
        return self._then("map", work, conform.describe, group=1)

    def filter(self, predicate: Callable[..., Any]) -> Self:
        """The elements for which `predicate` is true."""
        return self._then(
            "filter", partial(elementwise.filter_each, function("predicate", predicate)), group=1
        )

    def ignore_errors(
        self,
        log_warning: bool = False,
        *,
        errors: type[Exception] | tuple[type[Exception], ...] = BAD_RECORD_ERRORS,
    ) -> Self:
        """Drops each element that failed with one of `errors`, and counts it in `dropped`.

        A bug, such as a `NameError`, still raises; so does a missing or damaged file.

        >>> numbers = Dataset.from_tensor_slices(["1", "x", "3"]).map(int).ignore_errors()
        >>> list(numbers.batch(4)), numbers.dropped.count
        ([array([1, 3])], 1)
        """
        kinds, tally = errors if isinstance(errors, tuple) else (errors,), Tally()
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise TypeError(f"errors must be an exception class or a tuple of them, not {errors!r}")
        work = partial(elementwise.ignore_errors, kinds, log_warning, tally)
        return self._then("ignore_errors", work, group=1, tally=tally)

    def unique(self, key: int | str | None = None) -> Self:
        """The first occurrence of each integer or string; with `key`, of each value of `element[key]`.

        >>> list(Dataset.from_tensor_slices(["b", "a", "b"]).unique())
        ['b', 'a']
        """
        specs.require_exact(specs.known(self._stage), key)
        return self._then("unique", partial(ordering.unique, key))

    # Batches

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> Self:
        """Stacks `batch_size` elements of one shape. Rows of a ragged tensor make a ragged tensor again."""
        return self._batched("batch", batch_size, drop_remainder, batching.Dense())

    def ragged_batch(
        self, batch_size: int, drop_remainder: bool = False, row_splits_dtype: Any = np.int64
    ) -> Self:
        """As `batch`, but arrays whose length is not known to be fixed become the rows of a ragged tensor.

        >>> [batch.to_list() for batch in Dataset.range(3).map(np.arange).ragged_batch(3)]
        [[[], [0], [0, 1]]]
        """
        return self._batched(
            "ragged_batch", batch_size, drop_remainder, batching.Ragged(as_index_dtype(row_splits_dtype))
        )

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> Self:
        """As `batch`, but pads to `padded_shapes`, or to the longest where a size is None. It never cuts.

        >>> [batch.tolist() for batch in Dataset.range(3).map(np.arange).padded_batch(3, padding_values=-1)]
        [[[-1, -1], [0, -1], [0, 1]]]
        """
        return self._batched(
            "padded_batch", batch_size, drop_remainder, batching.Padded(padded_shapes, padding_values)
        )

    def _batched(self, name: str, batch_size: int, drop_remainder: bool, style: batching.Dense) -> Self:
        size = as_int(batch_size, "batch_size", 1)
        work = partial(batching.batch, size, drop_remainder, style)
        describe = partial(style.describe, size if drop_remainder else None)
        if drop_remainder:
            return self._then(f"{name}(drop_remainder=True)", work, describe)
        return self._then(name, work, describe, group=size)

    def unbatch(self) -> Self:
        """The items along the first axis of each element."""
        return self._then("unbatch", batching.unbatch, specs.unbatched, group=1)

    # Order and number

    def shuffle(
        self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool | None = True
    ) -> Self:
        """Draws each element at random from a buffer of the next `buffer_size`."""
        seeds = Seeds(seed, reshuffle_each_iteration is None or reshuffle_each_iteration)
        return self._then("shuffle", partial(ordering.shuffle, as_int(buffer_size, "buffer_size", 1), seeds))

    def repeat(self, count: int | None = None) -> Self:
        """`count` passes; without end for None or -1, unless a pass is empty."""
        return self._then("repeat", partial(ordering.repeat, None if count is None else _count(count)))

    def take(self, count: int) -> Self:
        """The first `count` elements; all for -1."""
        return self if _count(count) is None else self._then("take", partial(ordering.take, _count(count)))

    def skip(self, count: int) -> Self:
        """All but the first `count` elements; none for -1."""
        return (
            self.take(0)
            if _count(count) is None
            else self._then("skip", partial(ordering.skip, _count(count)))
        )

    def shard(self, num_shards: int, index: int) -> Self:
        """Every `num_shards`-th element, from the one at `index`."""
        shards, first = as_int(num_shards, "num_shards", 1), as_int(index, "index", 0)
        if first >= shards:
            raise ValueError(f"index must be less than num_shards, {shards}, not {first}")
        return self._then("shard", partial(ordering.shard, shards, first, 1))

    # Threads and devices

    def prefetch(self, buffer_size: int | None) -> Self:
        """Runs all that is upstream on a thread of its own, up to `buffer_size` elements or blocks ahead."""
        size = tuned("buffer_size", buffer_size, 2, least=0)
        return self._then("prefetch", partial(buffer.prefetch, size, None), group=1) if size else self

    def prefetch_to_device(self, device: Any = None, buffer_size: int | None = None) -> Self:
        """As `prefetch`, and moves the elements to `device`. None is the iterating process's best one."""
        find = best_device if device is None else partial(resolve_device, device)
        if device is not None:
            find()
        work = partial(buffer.prefetch, tuned("buffer_size", buffer_size, 2), find)
        return self._then("prefetch_to_device", work, group=1, device=find)

    def with_thread_pool(self, pool: ThreadPool) -> Self:
        """Does the work of all that is upstream on the threads of `pool`."""
        if not isinstance(pool, ThreadPool):
            raise TypeError(f"pool must be a ThreadPool, not {type(pool).__name__}")
        return self._then("with_thread_pool", partial(elementwise.on_pool, pool), group=1)

    def progress(self, desc: str | None = None, total: int | None = None, **options: Any) -> Self:
        """Shows a bar that counts the elements passing this point. The options are tqdm's."""
        return self._then(
            "progress", partial(elementwise.progress, {"desc": desc, "total": total, **options}), group=1
        )

    def apply(self, transformation_func: Callable[[Self], Dataset]) -> Dataset:
        """`transformation_func(self)`."""
        result = transformation_func(self)
        if not isinstance(result, Dataset):
            raise TypeError(f"transformation_func must return a Dataset, not {type(result).__name__}")
        return result

    # Results

    def __iter__(self) -> DatasetIterator:
        if worker := sharing.torch_worker(self):
            share = sharing.by_element(self._stage, worker.num_workers, worker.id)
            return DatasetIterator(
                share, salt=worker.seed - worker.id
            )  # the same in all of one epoch's workers
        return DatasetIterator(self._stage)

    def as_numpy_iterator(self) -> Iterator[Any]:
        """The elements, on the host."""
        return map(partial(optree.tree_map, leaves.on_host), self)

    def write_parquet(
        self, folder: str | os.PathLike, client: Any = None, *, overwrite: bool = False
    ) -> list[str]:
        """Writes a row for each element to `folder`/part-N.parquet, and returns the paths.

        With a `dask.distributed` client, each input file's share of the pipeline runs on a worker.
        """
        from gpuragged.data.writing import write_parquet

        return write_parquet(self._stage, os.path.join(os.getcwd(), folder), client, overwrite)

    @property
    def element_spec(self) -> Any:
        """A spec for each tensor. After a function with no signature, this computes one element."""
        return specs.found(self._stage)

    @property
    def dropped(self) -> Dropped:
        """What `ignore_errors` dropped in the latest pass."""
        return self._stage.dropped()

    def __repr__(self) -> str:
        return f"<Dataset {_chain(self._stage)}>"


def _chain(stage: Stage) -> str:
    if len(stage.inputs) == 1:
        return f"{_chain(stage.inputs[0])} | {stage.name}"
    return f"{stage.name}({', '.join(map(_chain, stage.inputs))})" if stage.inputs else stage.name


def _stages(datasets: Iterable[Any]) -> tuple[Stage, ...]:
    listed = [] if isinstance(datasets, Dataset) else list(datasets)
    if not listed or not all(isinstance(dataset, Dataset) for dataset in listed):
        raise TypeError("expected a list of one or more datasets")
    return tuple(dataset._stage for dataset in listed)


def _count(count: int) -> Any:
    number = as_int(count, "count", -1)
    return None if number == -1 else number
