"""Raw memory for kernels: their argument frame, pointers, atomics and prefetching."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_DATA_OFFSET = object.__basicsize__  # NumPy's ABI puts an array's data pointer first after the object header

OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}  # kernels neither raise nor allocate
inline = njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **OPTIONS
)  # for what they call


def emitter(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], tuple[Any, Any]]:
    """What an intrinsic returns, from a function of (context, builder, *values)."""
    return lambda emit: (
        result(*arguments),
        lambda context, builder, _, values: emit(context, builder, *values),
    )


def call(builder: ir.IRBuilder, name: str, result: ir.Type, args: Sequence[ir.Value]) -> ir.Value:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic
def data_of(_: Any, identity: Any, element: Any) -> Any:
    """A pointer to the elements of the live NumPy array with this id(), which is far quicker to pass."""
    pointer = types.CPointer(element.instance_type)

    @emitter(pointer, types.int64, element)
    def signature(context: Any, builder: Any, identity: Any, _: Any) -> Any:
        field = builder.inttoptr(builder.add(identity, I64(_DATA_OFFSET)), I64.as_pointer())
        return builder.inttoptr(builder.load(field), context.get_value_type(pointer))

    return signature


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    return emitter(pointer, pointer, types.int64)(lambda _, builder, p, n: builder.gep(p, [n]))


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Never faults, wherever it points."""

    @emitter(types.none, pointer, types.int64)
    def signature(_: Any, builder: Any, base: Any, index: Any) -> None:
        place = builder.bitcast(builder.gep(base, [index]), I8.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [place, I32(0), I32(3), I32(1)])

    return signature


@intrinsic
def memcpy(_: Any, target: Any, source: Any, count: Any) -> Any:
    @emitter(types.none, target, source, types.int64)
    def signature(_: Any, builder: Any, to: Any, origin: Any, count: Any) -> None:
        cgutils.raw_memcpy(builder, to, origin, count, target.dtype.bitwidth // 8)

    return signature


@intrinsic
def atomic_add(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    @emitter(types.int64, pointer, types.int64, types.int64)
    def signature(_: Any, builder: Any, base: Any, index: Any, value: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(base, [index]), value, "monotonic")

    return signature


@intrinsic
def call_kernel(_: Any, address: Any, frame: Any, task: Any) -> Any:
    @emitter(types.none, types.int64, types.int64, types.int64)
    def signature(_: Any, builder: Any, address: Any, frame: Any, task: Any) -> None:
        function = ir.FunctionType(ir.VoidType(), [I64, I64])
        builder.call(builder.inttoptr(address, function.as_pointer()), [frame, task])

    return signature
