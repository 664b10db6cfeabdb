"""Arrow's byte-string columns, seen from NumPy without a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from minimr.native import Bytes, Int64s, Kernel, UInt64s, word_at

Array = NDArray[Any]

BINARY = pa.large_binary()
STRING = pa.large_string()

_SAVED_NS = 15  # by the kernel, on each word
WORD_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def offsets(column: pa.Array) -> Array:
    """Where each row starts in the column's bytes, and where the last one ends."""
    if not len(column):
        return np.zeros(1, np.int64)
    return np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, column.offset * 8)


def content(column: pa.Array) -> Array:
    """The bytes of all the rows, end to end."""
    bounds = offsets(column)
    return np.frombuffer(column.buffers()[2] or b"", np.uint8)[bounds[0] : bounds[-1]]


def padded(column: pa.Array, spare_bytes: int) -> Array:
    """A copy of its content, with room to read past the last row."""
    return np.concatenate([content(column), np.zeros(spare_bytes, np.uint8)])


def from_offsets(bounds: Array, data: bytes | Array, kind: pa.DataType = BINARY) -> pa.Array:
    return pa.Array.from_buffers(
        kind, len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    )


def repeated(row: bytes, count: int) -> pa.Array:
    return from_offsets(np.arange(count + 1) * len(row), row * count)


def first_bytes(column: pa.Array) -> Array:
    """Each row's first byte, or 0 for an empty row."""
    bounds, data = offsets(column), content(column)
    if not len(data):
        return np.zeros(len(column), np.uint8)
    first: Array = data.take(bounds[:-1] - bounds[0], mode="clip") * (bounds[1:] > bounds[:-1])
    return first


def contains(column: pa.Array, candidates: bytes) -> bool:
    data = content(column).tobytes()
    return any(byte in data for byte in candidates)


def join(parts: Sequence[pa.Array | bytes]) -> pa.Array:
    """Row by row, the parts end to end."""
    columns = [pa.scalar(p, BINARY) if isinstance(p, bytes) else p for p in (*parts, b"")]
    return pc.binary_join_element_wise(*columns)


def to_list(column: pa.Array) -> list[Any]:
    """Python objects from a column of text or bytes; much faster than `to_pylist`."""
    objects: list[Any] = column.to_numpy(zero_copy_only=False).tolist()
    return objects


class Words:
    """Reads rows eight bytes at a time."""

    def __init__(self, column: pa.Array) -> None:
        bounds = offsets(column)
        self.lengths = np.diff(bounds)
        self._bounds, self._data = bounds - bounds[0], padded(column, 8)

    def at(self, offset: int, rows: Array) -> Array:
        """For each row, the little-endian word at `offset`, with zeros past the row's end."""
        words: Array
        if _gather_words.pays(_SAVED_NS * len(rows)):
            words = np.empty(len(rows), np.uint64)
            _gather_words(self._data, self._bounds, rows, len(rows), offset, words)
        else:
            each: Array = np.ndarray(len(self._data) - 7, "<u8", self._data, strides=(1,))
            words = each[np.minimum(self._bounds[rows] + offset, len(each) - 1)]
            words &= WORD_MASKS[np.clip(self.lengths[rows] - offset, 0, 8)]
        return words


@Kernel
def _gather_words(
    data: Bytes, bounds: Int64s, rows: Int64s, count: int, offset: int, words: UInt64s
) -> int:
    for place in range(count):
        end = bounds[rows[place] + 1]
        start = min(end, bounds[rows[place]] + offset)
        words[place] = word_at(data, start) & WORD_MASKS[np.uint64(min(8, end - start))]
    return count
