"""Giving equal keys equal numbers, in order of first appearance.

Arrow's hash table waits for memory at every key. Ours asks for a slot well before it is needed.
"""

import os

import numpy as np
import pyarrow as pa

from minimr.native import Bytes, Int32s, Int64s, Kernel, UInt64s, prefetch, word_at
from minimr.shuffle import binary
from minimr.shuffle.binary import WORD_MASKS, Array

_SAVED_NS = 35  # by the kernel, on each row
_AHEAD = 256  # keys, hashed before the first of them is looked up
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def number(keys: pa.Array) -> tuple[Array, Array]:
    """Each row's number, and the first row that has each number."""
    if not _number.pays(_SAVED_NS * len(keys)):
        codes = keys.dictionary_encode().indices.to_numpy()
        # A key's first row is where the highest number so far goes up.
        return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    bounds, rows = binary.offsets(keys), len(keys)
    codes, first_rows = np.empty((2, rows), np.int32)
    bits = (rows + rows // 2).bit_length()
    slots, heads = np.zeros(1 << bits, np.int32), np.empty(2 * (rows + 1), np.uint64)
    # Random, so that no input is slow on every try. It has no effect on the result.
    seed = int.from_bytes(os.urandom(7))
    given = binary.padded(keys, 16), bounds, rows, seed, bits
    count = _number(*given, slots, heads, np.empty(3 * _AHEAD, np.uint64), codes, first_rows)
    return codes, first_rows[:count]


@Kernel
def _number(
    data: Bytes,
    bounds: Int64s,
    rows: int,
    seed: int,
    bits: int,
    slots: Int32s,
    heads: UInt64s,
    ahead: UInt64s,
    codes: Int32s,
    first_rows: Int32s,
) -> int:
    """A slot holds a key's number, from 1. Its *head* is its first 15 bytes and its size.

    A short key is all in its head, so most rows are matched without a look at the first one.
    """

    def word(row: int, offset: int) -> np.uint64:
        left = max(0, min(8, bounds[row + 1] - bounds[row] - offset))
        mask = np.uint64(WORD_MASKS[np.uint64(left)])
        return word_at(data, bounds[row] - bounds[0] + offset) & mask

    def mixed(hashed: np.uint64, more: np.uint64) -> np.uint64:
        hashed = (hashed ^ more) * _MULTIPLIER
        return hashed ^ hashed >> _HALF

    count = 0
    for start in range(0, rows, _AHEAD):
        for row in range(start, min(rows, start + _AHEAD)):
            size, place = bounds[row + 1] - bounds[row], 3 * (row - start)
            low, high = word(row, 0), word(row, 8) << np.uint64(8) | np.uint64(min(size, 16))
            hashed = mixed(mixed(np.uint64(seed), low), high)
            for offset in range(15, size, 8):
                hashed = mixed(hashed, word(row, offset))
            hashed = (hashed + np.uint64(size)) * _MULTIPLIER >> np.uint64(64 - bits)
            ahead[place], ahead[place + 1], ahead[place + 2] = low, high, hashed
            prefetch(slots, hashed)
        for row in range(start, min(rows, start + _AHEAD)):
            prefetch(heads, 2 * slots[ahead[3 * (row - start) + 2]])
        for row in range(start, min(rows, start + _AHEAD)):
            size, place = bounds[row + 1] - bounds[row], 3 * (row - start)
            low, high, slot = ahead[place], ahead[place + 1], np.int64(ahead[place + 2])
            while True:
                if not slots[slot]:
                    first_rows[count] = row
                    count += 1
                    slots[slot], heads[2 * count], heads[2 * count + 1] = count, low, high
                code = slots[slot]
                is_same = (heads[2 * code] == low) & (heads[2 * code + 1] == high)
                if is_same and size > 15:
                    first = first_rows[code - 1]
                    is_same = bounds[first + 1] - bounds[first] == size
                    for offset in range(15, size if is_same else 0, 8):
                        is_same &= word(first, offset) == word(row, offset)
                if is_same:
                    break
                slot = (slot + 1) & ((1 << bits) - 1)
            codes[row] = code - 1
    return count
