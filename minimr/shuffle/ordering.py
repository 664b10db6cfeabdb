"""Grouping and sorting pairs in memory. Equal keys always keep their order of arrival."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minimr.shuffle.binary import Array, Words
from minimr.shuffle.keys import Keys
from minimr.shuffle.numbering import number
from minimr.shuffle.pairs import Pairs
from minimr.shuffle.radix import sort_words

_RADIX_PASSES = 6
_FEW_ROWS = 2048


class Grouping(NamedTuple):
    distinct: Keys  # in order of first appearance, each in the form that it had there
    codes: Array  # for each row, the number of its key


def group(keys: Keys) -> Grouping:
    codes, first_rows = number(keys.data)
    return Grouping(keys if len(first_rows) == len(codes) else keys.take(first_rows), codes)


def sort(pairs: Pairs) -> Pairs:
    distinct, codes = group(pairs.keys)
    order = sort_order(distinct.data)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    rows = stable_order(ranks[codes])
    if pairs.keys.forms is not None:
        return pairs.take(rows)
    # Repeating the sorted keys reads memory in order, as fetching each row's key would not.
    repeats = np.repeat(order, np.bincount(codes)[order])
    return Pairs(distinct.take(repeats), pairs.values.take(rows))


def stable_order(codes: Array) -> Array:
    """A stable argsort, by the much faster sort of plain numbers."""
    packed = codes.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(codes))
    packed = sort_words(packed.view(np.uint64), 32).view(np.int64)
    packed &= 0xFFFF_FFFF
    return packed


def sort_order(distinct: pa.Array) -> Array:
    """The rows of a column of distinct byte strings, in ascending order.

    Each pass sorts the rows that are still tied by their next few bytes, as plain integers
    that hold the tie's number, those bytes and the row. Arrow's sort, which compares whole
    strings and is several times slower, settles what is left.
    """
    order = np.arange(len(distinct))
    slots, ties, depth = order.copy(), np.zeros(len(order), np.uint64), 0
    words = Words(distinct)
    for _ in range(_RADIX_PASSES):
        if len(slots) < _FEW_ROWS:
            break
        row_bits = len(slots).bit_length()
        size = (64 - row_bits - int(ties[-1]).bit_length()) // 8
        rows = order[slots]
        packed = words.at(depth, rows).byteswap() >> np.uint64(64 - 8 * size)
        packed |= ties << np.uint64(8 * size)
        packed <<= np.uint64(row_bits)
        packed |= np.arange(len(rows), dtype=np.uint64)
        packed = sort_words(packed, row_bits)
        order[slots] = rows[(packed & np.uint64((1 << row_bits) - 1)).view(np.int64)]
        packed >>= np.uint64(row_bits)
        differs = np.concatenate([[True], packed[1:] != packed[:-1], [True]])
        tied = np.flatnonzero(~(differs[:-1] & differs[1:]))
        slots, ties, depth = slots[tied], np.cumsum(differs[tied], dtype=np.uint64), depth + size
    rows = order[slots]
    order[slots] = rows[pc.array_sort_indices(distinct.take(rows)).to_numpy()]
    return order


class Groups(NamedTuple):
    """Each key once, with its values side by side."""

    keys: Keys
    bounds: Array  # where each key's values start, and where the last key's end
    values: pa.Array


def groups_of_sorted(pairs: Pairs) -> Groups:
    data = pairs.keys.data
    changes = pc.not_equal(data[1:], data[:-1]).to_numpy(zero_copy_only=False)
    bounds = np.flatnonzero(np.concatenate([[True], changes, [True]]))
    return Groups(pairs.keys.take(bounds[:-1]), bounds, pairs.values)


def groups_by_arrival(pairs: Pairs, limit_bytes: int) -> Iterator[Groups]:
    """Group without sorting, in pieces of about `limit_bytes`. A key may span pieces."""
    distinct, codes = group(pairs.keys)
    rows = stable_order(codes)
    bounds = np.concatenate([[0], np.cumsum(np.bincount(codes))])
    step = max(1, len(pairs) * limit_bytes // pairs.nbytes)
    for start in range(0, len(pairs), step):
        values = pairs.values.take(rows[start : start + step])
        first, last = np.searchsorted(bounds, [start, start + len(values) - 1], side="right")
        within = np.clip(bounds[first - 1 : last + 1] - start, 0, len(values))
        yield Groups(distinct.slice(first - 1, last), within, values)
