"""Which reducer gets which key."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import xxhash

from minimr.shuffle import binary
from minimr.shuffle.binary import Array, Words
from minimr.shuffle.pairs import Pairs

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LONG_KEY_BYTES = 64  # past this, a call for each key beats a pass for each word
_ROWS_IN_CACHE = 1 << 15


def by_hash(keys: pa.Array, partitions: int) -> Array:
    hashes = [
        stable_hash(keys[start : start + _ROWS_IN_CACHE])
        for start in range(0, len(keys), _ROWS_IN_CACHE)
    ]
    scaled: Array = (np.concatenate(hashes) >> np.uint64(32)) * np.uint64(partitions)
    return scaled >> np.uint64(32)


def stable_hash(keys: pa.Array) -> Array:
    """A hash of each key's bytes that is the same in every process, on every machine."""
    words = Words(keys)
    hashes = _mix(words.lengths.astype(np.uint64) * _MULTIPLIER ^ words.at(0, np.arange(len(keys))))
    is_long = words.lengths > _LONG_KEY_BYTES
    rows = np.flatnonzero((words.lengths > 8) & ~is_long)
    for offset in range(8, _LONG_KEY_BYTES, 8):
        if not len(rows):
            break
        hashes[rows] = _mix(hashes[rows] ^ words.at(offset, rows))
        rows = rows[words.lengths[rows] > offset + 8]
    if is_long.any():
        long_keys = binary.to_list(keys.filter(is_long))
        hashes[is_long] = np.fromiter(map(xxhash.xxh3_64_intdigest, long_keys), np.uint64)
    return _mix(hashes)


def _mix(words: Array) -> Array:
    words *= _MULTIPLIER
    words ^= words >> np.uint64(29)
    return words


def by_range(keys: pa.Array, boundaries: Sequence[bytes]) -> Array:
    """Partition n holds the keys from boundary n - 1 up to, but not including, boundary n."""
    rows = keys.to_numpy(zero_copy_only=False)
    found: Array = np.searchsorted(np.array(boundaries, object), rows, side="right")
    return found


def split(pairs: Pairs, numbers: Array) -> Iterator[tuple[int, Pairs]]:
    """The pairs of each partition that has any, still in their order."""
    numbers = numbers.astype(np.uint16)
    rows = np.argsort(numbers, kind="stable")
    bounds = [0, *np.cumsum(np.bincount(numbers)).tolist()]
    for partition, (start, stop) in enumerate(pairwise(bounds)):
        if stop > start:
            yield partition, pairs.take(rows[start:stop])
