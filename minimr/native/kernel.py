"""Keeping a kernel's machine code, and calling it."""

import contextlib
import ctypes
import inspect
import logging
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import platformdirs
import xxhash
from numpy.typing import NDArray

Bytes = Annotated[NDArray[Any], np.dtype(np.uint8)]
Int32s = Annotated[NDArray[Any], np.dtype(np.int32)]
Int64s = Annotated[NDArray[Any], np.dtype(np.int64)]
UInt64s = Annotated[NDArray[Any], np.dtype(np.uint64)]
Doubles = Annotated[NDArray[Any], np.dtype(np.float64)]

_LOADING_NS = 30_000_000
_SYMBOL = "minimr_kernel"
_DIGEST_BYTES = 16

log = logging.getLogger("minimr")


class Kernel:
    """Decorates a function whose parameters are each annotated with `int` or an array above."""

    def __init__(self, function: Callable[..., int]) -> None:
        self.function, self._file = function, Path(inspect.getfile(function))
        # Now, since an upgrade may replace the file before the kernel is compiled.
        self._source: bytes = function.__globals__["__loader__"].get_data(str(self._file))
        kinds = [kind for name, kind in function.__annotations__.items() if name != "return"]
        self._items = [None if kind is int else kind.__metadata__[0] for kind in kinds]
        self._forgone_ns = 0

    def pays(self, saved_ns: int) -> bool:
        """Whether to use it for some work, and not a slower way to the very same result.

        It pays once this process would have saved what loading costs, so small jobs never wait.
        """
        self._forgone_ns += saved_ns
        return self._forgone_ns >= _LOADING_NS and self._is_usable

    @cached_property
    def _is_usable(self) -> bool:
        try:
            return bool(self._compiled)
        except Exception as error:  # as under NUMBA_DISABLE_JIT, which a job's own code may need
            cause = str(error).strip().partition("\n")[0]
            log.warning("minimr goes on more slowly, since numba could not compile: %s", cause)
            return False

    def __call__(self, *arguments: Any) -> int:
        return int(self._compiled(*arguments))

    @cached_property
    def _compiled(self) -> Any:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_default_triple().create_target_machine(*processor, 3, jit=True)
        code = self._code(machine, f"{machine.triple} {processor}")
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)  # owns the code
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        kinds = [np.ctypeslib.ndpointer(i, flags="C") if i else ctypes.c_int64 for i in self._items]
        return ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(self._engine.get_function_address(_SYMBOL))

    def _code(self, machine: Any, processor: str) -> bytes:
        built_for = xxhash.xxh32_hexdigest(processor.encode())
        name = f"{self._file.stem}.{self.function.__name__}.{built_for}"
        # The second is for an installation that this user cannot write in.
        folders = (
            self._file.with_name("__pycache__"),
            platformdirs.user_cache_path("minimr-kernels"),
        )
        for folder in folders:
            with contextlib.suppress(OSError):
                kept = (folder / name).read_bytes()
                if kept == self._sealed(code := kept[_DIGEST_BYTES:]):
                    return code
        from minimr.native.compiling import object_file

        code = object_file(self.function, self._items, machine, _SYMBOL)
        for folder in folders:
            with contextlib.suppress(OSError):
                folder.mkdir(0o755, parents=True, exist_ok=True)
                (folder / name).write_bytes(self._sealed(code))
                break
        return code

    def _sealed(self, code: bytes) -> bytes:
        """With a digest, which fails if the code is damaged or its source has changed."""
        compiler = Path(__file__).with_name("compiling.py").read_bytes()
        return xxhash.xxh3_128_digest(self._source + compiler + code) + code
