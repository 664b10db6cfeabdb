"""Reading plain decimals straight from delimited text, several times faster than Arrow does.

A decimal of up to 15 digits is a whole number over a power of ten. Both are exact as floats, so
one division rounds as any correct parser would. Every other cell is handed back as text.
"""

import numpy as np
import pyarrow as pa

from minimr.extend import Block, Layout, native
from minimr.ml.reading.cells import Cells
from minimr.ml.reading.request import Request

_SAVED_NS = 6  # on each byte
_U = np.uint64
_TENS = 10 ** np.arange(16)
_POWERS = np.array([_TENS, -_TENS], float)
_ZEROS, _PAST_NINE, _HIGH_BITS = (_U(0x0101_0101_0101_0101 * byte) for byte in (48, 118, 128))
_LF, _CR, _SPACE, _MINUS = b"\n\r -"
_UNWANTED, _NO_BYTE = -1, 256


class Scanner:
    def __init__(
        self, layout: Layout, decimal: str | None, places: dict[str, int], request: Request
    ) -> None:
        self._decimal, self._numeric, self._as_text = decimal, len(request.numeric), request.as_text
        # Under a decimal comma, 1.234 is no plain decimal, and so it is handed back.
        point = _NO_BYTE if decimal == layout.separator else ord(decimal or ".")
        self._marks = ord(layout.separator), point
        wanted = [places[name] for name in (*request.numeric, *request.as_text)]
        self._targets = np.full(len(layout.names), _UNWANTED)
        self._targets[wanted] = np.arange(len(wanted))

    def scan(self, block: Block) -> Cells | None:
        """None unless every line is a whole row, with no quotes; or if Arrow would be sooner."""
        if not _scan.pays(_SAVED_NS * len(block.data)):
            return None
        text = np.frombuffer(block.data.ljust(64), np.uint8)
        rows = int(np.count_nonzero(text == _LF))
        cells = rows * len(self._targets)
        if not block.data.endswith(b"\n") or cells > len(text) or b'"' in block.data:
            return None
        numbers = np.empty((self._numeric, rows))
        # The system backs only as much of these as is written.
        heap, ends = np.empty_like(text), np.empty(cells + 1, np.int32)
        slots = np.empty(cells, np.int64)
        given = text, len(text), rows, *self._marks, self._targets, len(self._targets)
        if (count := _scan(*given, numbers.reshape(-1), self._numeric, heap, ends, slots)) < 0:
            return None
        others = pa.StringArray.from_buffers(count, pa.py_buffer(ends), pa.py_buffer(heap))
        slots = slots[:count]
        is_numeric = slots < numbers.size
        as_text = np.empty((len(self._as_text), rows), np.int64)
        as_text.reshape(-1)[slots[~is_numeric] - numbers.size] = np.flatnonzero(~is_numeric)
        return Cells(
            numbers,
            lambda name: others.take(as_text[self._as_text.index(name)]),
            lambda row: block.positions[row],
            others.filter(is_numeric) if is_numeric.any() else None,
            slots[is_numeric],
            self._decimal,
        )


@native.Kernel
def _scan(
    text: native.Bytes,
    size: int,
    rows: int,
    separator: int,
    point: int,
    targets: native.Int64s,
    width: int,
    numbers: native.Doubles,
    numeric: int,
    heap: native.Bytes,
    ends: native.Int32s,
    slots: native.Int64s,
) -> int:
    """Returns how many cells were copied to `heap`, or -1.

    The ends of cells are found 64 bytes at a time, and digits are read eight at a time, so that
    no cell waits for the one before it. No read passes the last LF.
    """

    def ends_within(base: int) -> np.uint64:
        at = min(base, size - 64)
        found = native.equal_bits(text, at, separator) | native.equal_bits(text, at, _LF)
        return found >> _U(base - at)

    def digits_at(first: int, length: int) -> np.uint64:
        """The value of each byte as a digit, with zeros in front to make eight."""
        at = min(first, size - 8)
        return (native.word_at(text, at) >> _U(8 * (first - at)) ^ _ZEROS) << _U(64 - 8 * length)

    def number_of(digits: np.uint64) -> np.int64:
        twos = digits * _U(10 << 8 | 1) >> _U(8) & _U(0x00FF_00FF_00FF_00FF)
        fours = twos * _U(100 << 16 | 1) >> _U(16) & _U(0x0000_FFFF_0000_FFFF)
        return np.int64(fours * _U(10_000 << 32 | 1) >> _U(32))

    start = base = count = used = ends[0] = 0
    pending = ends_within(0)
    for row in range(rows):
        is_blank = True
        for column in range(width):
            while not pending:
                base += 64
                pending = ends_within(base)
            mark = end = base + native.trailing_zeros(pending)
            pending &= pending - _U(1)
            if (text[mark] == _LF) != (column == width - 1):
                return -1
            if column == width - 1 and end > start and text[end - 1] == _CR:
                end -= 1
            at = start + (text[start] == _SPACE and end > start)
            is_negative = text[at] == _MINUS
            at += is_negative
            places, whole, decimals = end - at, np.int64(0), -1
            is_plain = 0 < places <= 16
            while is_plain and at < end:
                length = shift = min(8, end - at)
                digits = digits_at(at, length)
                at += length
                others = (digits | digits + _PAST_NINE) & _HIGH_BITS
                if others:
                    bit = native.trailing_zeros(others) - 7
                    after = 7 - (bit >> 3)
                    is_plain = decimals < 0 and not others & others - _U(1)
                    is_plain &= text[at - 1 - after] == point
                    before = (_U(1) << _U(bit)) - _U(1)
                    digits = (digits & before) << _U(8) | digits & ~before << _U(8)
                    shift, places, decimals = length - 1, places - 1, end - at + after
                whole = whole * _TENS[_U(shift)] + number_of(digits)
            target = targets[column]
            if is_plain and 0 < places <= 15 and 0 <= target < numeric:
                divisor = _POWERS[np.int64(is_negative), _U(max(0, decimals))]
                numbers[target * rows + row], is_blank = whole / divisor, False
            elif end == start and separator == _SPACE:
                return -1
            else:
                for at in range(start, end):
                    if text[at] == _CR:
                        return -1
                    heap[used + at - start] = text[at]
                    is_blank &= text[at] <= _SPACE
                if target != _UNWANTED:
                    used += end - start
                    slots[count], ends[count + 1] = target * rows + row, used
                    count += 1
            start = mark + 1
        if is_blank:
            return -1
    return count
