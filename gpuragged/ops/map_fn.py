"""Any function, on each slice along axis 0."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import optree

from gpuragged import threads
from gpuragged.arrays import as_int
from gpuragged.dispatch import common_device
from gpuragged.ops.levels import is_dense, peel, with_ragged_rows
from gpuragged.ops.operands import as_operand, is_listed_values
from gpuragged.ops.purity import impurity
from gpuragged.ops.slice_calls import SliceFunction, available_cores, fused, one_by_one
from gpuragged.ops.stacking import Declared, common_length, conformed, no_results, stacked
from gpuragged.partition import RowPartition
from gpuragged.specs import RaggedTensorSpec, TensorSpec, as_spec_shape
from gpuragged.structured import StructuredTensor

MANY_SLICES = 1000  # from here on, a call for each slice is worth a warning


class PerformanceWarning(UserWarning):
    """The result is right, but came a much slower way than it could. The message says why."""


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: Any = None,
    fn_output_signature: Any = None,
) -> Any:
    """fn(elems[i]) for each i, stacked. `elems` and the result may be nests of tensors.

    A function that `map_rows` could take, and that has no side effects, runs fused. Any other is called on
    each slice in order, or on `parallel_iterations` threads. `fn_output_signature` gives a dtype or a spec
    for each result; without it, results are ragged where they differ in size or follow ragged slices.

    >>> gr.map_fn(lambda row: row - row.min(), gr.constant([[3, 5], [4]]))
    <RaggedTensor [[0, 2], [0]] int64>
    >>> gr.map_fn(np.arange, np.array([1, 3]), fn_output_signature=gr.RaggedTensorSpec([None], np.int32))
    <RaggedTensor [[0], [0, 1, 2]] int32>
    """
    leaves, structure = optree.tree_flatten(elems, is_leaf=is_listed_values)
    tensors = _sliceable(leaves, [f"elems{path.codify('')}" for path in structure.accessors()])
    workers = 1 if parallel_iterations is None else as_int(parallel_iterations, "parallel_iterations", 1)
    signature = dtype if fn_output_signature is None else fn_output_signature
    specs, expected = optree.tree_flatten(signature)
    names = [f"fn_output_signature{path.codify('')}" for path in expected.accessors()]
    declared = [Declared(_as_spec(spec), name, name, True) for spec, name in zip(specs, names, strict=True)]

    def function(*slices: Any) -> tuple[list[Any], Any]:
        result = fn(structure.unflatten(slices))
        if signature is None:
            return optree.tree_flatten(result, is_leaf=is_listed_values)
        try:
            return expected.flatten_up_to(result), expected
        except ValueError:
            found = optree.tree_structure(result)
            raise ValueError(f"fn_output_signature is {expected}, but fn returned {found}") from None

    outputs, returned = _map(fn, function, tensors, None if signature is None else declared, workers, 0)
    if outputs is None:  # no slice to call it on, so as in TensorFlow the result is taken to be like elems
        return structure.unflatten(tensors)
    if signature is None:
        return returned.unflatten(_ragged_like_slices(output, tensors) for output in outputs)
    return expected.unflatten(outputs)


def map_defun(
    fn: Callable[..., Any],
    elems: list[Any],
    output_dtypes: list[Any],
    output_shapes: list[Any],
    max_intra_op_parallelism: int = 1,
) -> list[Any]:
    """fn(*[x[i] for x in elems]) for each i. Each of the outputs that it returns is stacked, and checked.

    `None` in a shape is taken from the results, which must agree. A function that does not fuse runs on a
    thread pool, with each call held to `max_intra_op_parallelism` threads if that is positive.

    >>> gr.map_defun(lambda m, k: [m.sum() * k], [np.ones((2, 3, 3)), np.array([1, 2])], [np.float64], [()])
    [array([ 9., 18.])]
    """
    for name, value in (("elems", elems), ("output_dtypes", output_dtypes), ("output_shapes", output_shapes)):
        if not isinstance(value, list):
            raise ValueError(f"{name} must be a list, not {type(value).__name__}")
    if len(output_dtypes) != len(output_shapes):
        raise ValueError(
            f"output_dtypes has {len(output_dtypes)} entries, but output_shapes has {len(output_shapes)}"
        )
    tensors = _sliceable(elems, [f"elems[{place}]" for place in range(len(elems))])
    declared = []
    for place, (dtype, shape) in enumerate(zip(output_dtypes, output_shapes, strict=True)):
        spec = TensorSpec(as_spec_shape(shape, f"output_shapes[{place}]"), dtype)
        declared.append(Declared(spec, f"output_shapes[{place}]", f"output_dtypes[{place}]", False))

    def function(*slices: Any) -> tuple[list[Any], None]:
        result = fn(*slices)
        results = list(result) if isinstance(result, list | tuple) else [result]
        if len(results) != len(declared):
            raise ValueError(f"output_dtypes has {len(declared)} entries, but fn returned {len(results)}")
        return results, None

    per_call = max(as_int(max_intra_op_parallelism, "max_intra_op_parallelism"), 0)
    outputs, _ = _map(fn, function, tensors, declared, available_cores() // (per_call or 1), per_call)
    return outputs


def _as_spec(signature: Any) -> TensorSpec | RaggedTensorSpec:
    return signature if isinstance(signature, TensorSpec | RaggedTensorSpec) else TensorSpec(None, signature)


def _sliceable(leaves: Sequence[Any], names: Sequence[str]) -> list[Any]:
    if not leaves:
        raise ValueError("elems must hold at least one tensor")
    device = common_device(*leaves)
    tensors = [as_operand(leaf, device, name) for leaf, name in zip(leaves, names, strict=True)]
    for tensor, name in zip(tensors, names, strict=True):
        if not tensor.ndim:
            raise ValueError(f"{name} is a scalar, which has no slices")
        if len(tensor) != len(tensors[0]):
            raise ValueError(f"{name} has {len(tensor)} slices, but {names[0]} has {len(tensors[0])}")
    return tensors


def _map(
    fn: Callable[..., Any],
    function: SliceFunction,
    tensors: Sequence[Any],
    declared: Sequence[Declared] | None,
    workers: int,
    threads_per_call: int,
) -> tuple[Any, Any]:
    """The stacked results of `function`, which calls `fn`, and their structure."""
    count, device = len(tensors[0]), common_device(*tensors)
    if (reason := impurity(fn)) is None:
        try:
            outputs, structure = fused(function, tensors, declared and [own.spec.dtype for own in declared])
            return (list(map(conformed, outputs, declared)) if declared else outputs), structure
        except MemoryError:
            raise
        except Exception as error:  # if it is a fault of fn's, the calls below raise it, and name the slice
            reason = str(error)
    if not count:
        return None if declared is None else [no_results(own, device) for own in declared], None
    calls = one_by_one(function, tensors, workers, threads_per_call or threads.current.threads)
    structure = calls[0][1]
    for place, (_, own) in enumerate(calls):
        if own != structure:
            raise ValueError(f"fn returned {structure} for slice 0, but {own} for slice {place}")
    columns = list(zip(*(results for results, _ in calls), strict=True))
    if declared is None:
        outputs = [stacked(column, device, None) for column in columns]
    else:
        pairs = zip(columns, declared, strict=True)
        outputs = [conformed(stacked(column, device, own), own) for column, own in pairs]
    if count >= MANY_SLICES:
        message = f"fn was called on {count} slices one by one, since it did not fuse: {reason}"
        warnings.warn(message, PerformanceWarning, stacklevel=3)
    return outputs, structure


def _ragged_like_slices(output: Any, tensors: Sequence[Any]) -> Any:
    """Results that follow ragged slices are ragged, even where they all happen to have one length."""
    if output.ndim < 2 or not is_dense(output):
        return output
    for rows, rank in _ragged_rows(tensors):
        if output.ndim >= rank or common_length(rows) == output.shape[1]:
            return with_ragged_rows(output).with_row_splits_dtype(rows.dtype)
    return output


def _ragged_rows(tensors: Iterable[Any]) -> Iterator[tuple[RowPartition, int]]:
    """The partition and the rank of each tensor, or field of records, whose slices differ in length."""
    for x in tensors:
        if isinstance(x, StructuredTensor) and x.rank == 1:
            yield from _ragged_rows(x.flat_fields.values())
        else:
            yield from ((rows, x.ndim) for rows in peel(x, 1)[0] if rows.uniform is None)
