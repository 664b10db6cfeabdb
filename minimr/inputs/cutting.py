"""Cutting text into a column of lines, and those into words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minimr.native import Bytes, Int32s, Int64s, Kernel
from minimr.shuffle import binary
from minimr.shuffle.binary import STRING

_LINES_SAVED_NS, _WORDS_SAVED_NS = 1, 5  # by the kernels, on each byte
_LF = ord("\n")
# For each code point up to the last white space, U+3000, and then one for all the others.
_IN_WORD = np.array([not chr(point).isspace() for point in range(0x3002)], np.int64)
_OTHER = len(_IN_WORD) - 1


def split_lines(text: bytes) -> pa.Array:
    """Each must end in LF, which is dropped."""
    data = np.frombuffer(text, np.uint8)
    if not _drop_line_ends.pays(_LINES_SAVED_NS * len(data)):
        ends = np.flatnonzero(data == _LF)
        bounds = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
        return binary.from_offsets(bounds, text.replace(b"\n", b""), pa.string())
    letters, bounds = np.empty_like(data), np.empty(np.count_nonzero(data == _LF) + 1, np.int32)
    _drop_line_ends(data, len(data), letters, bounds)
    return binary.from_offsets(bounds, letters, pa.string())


@Kernel
def _drop_line_ends(data: Bytes, size: int, letters: Bytes, bounds: Int32s) -> int:
    count = bounds[0] = 0
    for at in range(size):
        letters[at - count], bounds[count + 1] = data[at], at - count
        count += int(data[at] == _LF)
    return count


def split_words(text: pa.Array) -> pa.Array:
    """What `str.split()` gives for all the rows, as one column."""
    if not _split.pays(_WORDS_SAVED_NS * text.nbytes):
        # Unlike str.split(), Arrow gives an empty word for white space at either end.
        words = pc.utf8_split_whitespace(text).flatten()
        return words.filter(pc.binary_length(words).cast("bool")).cast(STRING)
    rows = text.drop_null().cast(STRING)
    data = binary.padded(rows, 2)
    letters, ends = np.empty_like(data), np.empty((len(data) + len(rows)) // 2 + 2, np.int64)
    count = _split(data, binary.offsets(rows), len(rows), letters, ends)
    return binary.from_offsets(ends[: count + 1], letters, STRING)


@Kernel
def _split(data: Bytes, bounds: Int64s, rows: int, letters: Bytes, ends: Int64s) -> int:
    """Each byte and each end is written, and then kept or not: a branch would be guessed wrong."""

    def wide_point(at: int) -> int:
        """The code point that starts there, if its first byte is one that white space can have."""
        first, second, third = int(data[at]), int(data[at + 1] & 63), int(data[at + 2] & 63)
        if 0xE1 <= first <= 0xE3:
            return min(_OTHER, (first & 15) << 12 | second << 6 | third)
        return 0x80 | second if first == 0xC2 else _OTHER

    at = used = count = ends[0] = 0
    for row in range(rows):
        stop, was_in_word = bounds[row + 1] - bounds[0], 0
        while at < stop:
            byte = letters[used] = data[at]
            in_word, size = _IN_WORD[byte], 1
            if byte >= 0x80:
                in_word = _IN_WORD[np.uint64(wide_point(at))]
                size = 1 if in_word else 2 + int(byte != 0xC2)
            ends[count + 1] = used
            count += was_in_word & ~in_word
            at, used, was_in_word = at + size, used + in_word, in_word
        ends[count + 1] = used
        count += was_in_word
    return count
