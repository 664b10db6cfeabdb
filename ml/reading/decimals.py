"""Reading plain decimals straight from delimited text, several times faster than Arrow does.

A decimal of up to 15 digits is a whole number over a power of ten. Both are exact as floats, so
one division rounds as any correct parser would. Every other cell is handed back as text.
"""

import numba
import numpy as np
import pyarrow as pa

from minimr.extend import Block, Layout
from minimr.ml.reading.cells import Array, Cells
from minimr.ml.reading.request import Request

_POWERS = 10.0 ** np.arange(16)
_LF, _CR, _SPACE, _MINUS, _ZERO, _NINE = b"\n\r -09"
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
        """None unless every line is a whole row, with no quotes."""
        text = np.frombuffer(block.data, np.uint8)
        rows = int(np.count_nonzero(text == _LF))
        cells = rows * len(self._targets)
        if not block.data.endswith(b"\n") or cells > len(text) or b'"' in block.data:
            return None
        numbers = np.empty((self._numeric, rows))
        # The system backs only as much of these as is written.
        heap, ends = np.empty_like(text), np.empty(cells + 1, np.int32)
        slots = np.empty(cells, np.int64)
        if (count := _scan(text, *self._marks, self._targets, numbers, heap, ends, slots)) < 0:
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


def _scan_rows(
    text: Array,
    separator: int,
    point: int,
    targets: Array,
    numbers: Array,
    heap: Array,
    ends: Array,
    slots: Array,
) -> int:
    """Returns how many cells were copied to `heap`, or -1. The last LF stops every loop."""

    def byte(at: int) -> int:
        return text[np.uint64(at)]  # type: ignore[no-any-return]  # unsigned spares a check

    numeric, rows = numbers.shape
    at = count = used = ends[0] = 0
    for row in range(rows):
        is_blank = True
        for column in range(len(targets)):
            start = at
            if byte(at) == _SPACE and separator != _SPACE:
                at += 1
            is_negative = byte(at) == _MINUS
            at += is_negative
            first, whole, decimals = at, 0, 0
            while _ZERO <= byte(at) <= _NINE:
                whole, at = whole * 10 + (byte(at) - _ZERO), at + 1
            digits = at - first
            if byte(at) == point:
                first = at = at + 1
                while _ZERO <= byte(at) <= _NINE:
                    whole, at = whole * 10 + (byte(at) - _ZERO), at + 1
                decimals = at - first
            is_plain = 0 < digits + decimals <= 15
            is_blank &= not is_plain
            while byte(at) != separator and byte(at) != _LF and byte(at) != _CR:
                is_plain, is_blank = False, is_blank and byte(at) <= _SPACE
                at += 1
            target = targets[column]
            if is_plain and 0 <= target < numeric:
                numbers[target, row] = whole / _POWERS[decimals] * (1 - 2 * is_negative)
            elif at == start and separator == _SPACE:
                return -1
            elif target != _UNWANTED:
                for copied in range(start, at):
                    heap[used] = byte(copied)
                    used += 1
                slots[count], ends[count + 1] = target * rows + row, used
                count += 1
            is_last = column == len(targets) - 1
            if is_last and byte(at) == _CR:
                at += 1
            if byte(at) != (_LF if is_last else separator):
                return -1
            at += 1
        if is_blank:
            return -1
    return count


_scan = numba.njit(cache=True, nogil=True, error_model="numpy")(_scan_rows)
