"""Kernels: small Python loops that run as machine code.

numba compiles a kernel once for each installation, and the code is kept beside the bytecode.
Later processes load it with llvmlite alone, in a tenth of the time that numba takes to start.

A kernel takes arrays and integers, and returns an integer. It sees an array as a bare pointer,
with no length and no check of bounds, and it can neither allocate nor raise. `Kernel.function`
runs it as plain Python, where a stray index does raise, and the tests run it both ways.
"""

from minimr.native.kernel import Bytes, Doubles, Int32s, Int64s, Kernel, UInt64s
from minimr.native.primitives import equal_bits, prefetch, trailing_zeros, word_at

__all__ = [
    "Bytes",
    "Doubles",
    "Int32s",
    "Int64s",
    "Kernel",
    "UInt64s",
    "equal_bits",
    "prefetch",
    "trailing_zeros",
    "word_at",
]
