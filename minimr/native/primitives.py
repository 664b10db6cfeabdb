"""What a processor does in an instruction or two. compiling.py has each as those instructions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def word_at(data: NDArray[np.uint8], at: int) -> np.uint64:
    """Eight bytes, the first of them lowest."""
    return np.frombuffer(data, np.uint64, 1, at)[0]  # type: ignore[no-any-return]


def equal_bits(data: NDArray[np.uint8], at: int, byte: int) -> np.uint64:
    """A bit for each of 64 bytes, the first of them lowest, which is set if it is that byte."""
    return word_at(np.packbits(np.frombuffer(data, np.uint8, 64, at) == byte, None, "little"), 0)


def trailing_zeros(word: np.uint64) -> int:
    bits = int(word) | 1 << 64
    return (bits & -bits).bit_length() - 1


def prefetch(array: NDArray[Any], index: Any) -> None:
    """Have an item brought into the cache, without waiting for it."""
