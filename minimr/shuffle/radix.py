"""Sorting words whose low bits number their rows, and so are in order already."""

import numpy as np

from minimr.native import Int64s, Kernel, UInt64s
from minimr.shuffle.binary import Array

_SAVED_NS = 15  # by the kernel, on each word
_DIGIT_BITS = 11


def sort_words(words: Array, row_bits: int) -> Array:
    """The words in order. Those that were given are overwritten."""
    if not _distribute.pays(_SAVED_NS * len(words)):
        words.sort()
        return words
    spare, starts = np.empty_like(words), np.empty(1 << _DIGIT_BITS, np.int64)
    for shift in range(row_bits, int(words.max(initial=0)).bit_length(), _DIGIT_BITS):
        _distribute(words, len(words), shift, starts, spare)
        words, spare = spare, words
    return words


@Kernel
def _distribute(words: UInt64s, count: int, shift: int, starts: Int64s, ordered: UInt64s) -> int:
    """A stable sort by one digit."""

    def digit(row: int) -> np.uint64:
        return np.uint64(words[row] >> np.uint64(shift)) & np.uint64((1 << _DIGIT_BITS) - 1)

    for value in range(1 << _DIGIT_BITS):
        starts[value] = 0
    for row in range(count):
        starts[digit(row)] += 1
    before = 0
    for value in range(1 << _DIGIT_BITS):
        starts[value], before = before, before + starts[value]
    for row in range(count):
        ordered[starts[digit(row)]] = words[row]
        starts[digit(row)] += 1
    return count
