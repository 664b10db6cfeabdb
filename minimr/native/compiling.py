"""From a kernel's function to an object file. Only this module needs numba."""

from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from minimr.native import primitives

_BYTE, _INT32, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def object_file(
    function: Callable[..., int], items: Sequence[Any], machine: Any, symbol: str
) -> bytes:
    """`items` has the dtype of each array that it takes, and None for each integer."""
    arguments = [types.CPointer(numba.from_dtype(i)) if i else types.int64 for i in items]
    compiled = numba.cfunc(types.int64(*arguments), error_model="numpy")(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = symbol
    # With the kernel as one function, LLVM sees that it never raises, and drops numba's handlers.
    for defined in module.functions:
        if not defined.is_declaration and defined.name != symbol:
            defined.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    for called in module.functions:
        if called.is_declaration and not called.name.startswith("llvm."):
            raise TypeError(f"the kernel {function.__name__} needs {called.name} from numba")
    return bytes(machine.emit_object(module))


def _stands_for(primitive: Callable[..., Any], typer: Callable[..., Any]) -> Callable[..., None]:
    def register(emit: Callable[..., Any]) -> None:
        type_callable(primitive)(lambda context: typer)
        lower_builtin(primitive, types.VarArg(types.Any))(
            lambda context, builder, signature, arguments: emit(builder, *arguments)
        )

    return register


def _load(builder: Any, data: Any, at: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [at]), kind.as_pointer()), align=1)


@_stands_for(primitives.word_at, lambda data, at: types.uint64)
def _word_at(builder: Any, data: Any, at: Any) -> Any:
    return _load(builder, data, at, _WORD)


@_stands_for(primitives.equal_bits, lambda data, at, byte: types.uint64)
def _equal_bits(builder: Any, data: Any, at: Any, byte: Any) -> Any:
    vector = ir.VectorType(_BYTE, 64)
    first = builder.insert_element(vector(None), builder.trunc(byte, _BYTE), _INT32(0))
    each = builder.shuffle_vector(first, first, ir.VectorType(_INT32, 64)(None))
    return builder.bitcast(
        builder.icmp_unsigned("==", _load(builder, data, at, vector), each), _WORD
    )


@_stands_for(primitives.trailing_zeros, lambda word: types.int64)
def _trailing_zeros(builder: Any, word: Any) -> Any:
    return builder.cttz(word, ir.IntType(1)(0))


@_stands_for(primitives.prefetch, lambda array, index: types.none)
def _prefetch(builder: Any, array: Any, index: Any) -> Any:
    address = builder.bitcast(builder.gep(array, [index]), _BYTE.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    for_reading, into_every_level, as_data = _INT32(0), _INT32(3), _INT32(1)
    fetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(fetch, [address, for_reading, into_every_level, as_data])
    return address.type(None)
