"""LIBSVM's sparse format: a label, then index:value for each cell that is not 0.

A column is named by its index, and the table has those that occur.
"""

import functools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minimr.extend import BadRecord, Block, Lines, csv_lines
from minimr.ml.reading.cells import Array, Cells
from minimr.ml.reading.reader import Reader
from minimr.ml.reading.request import Request, locate

LABEL = "label"
_ROW = r"[^\s\v:,]+(?:[ \t]+\d{1,18}:[^\s\v:]+)*"
_MAX_BATCH_CELLS = 1 << 22


def is_libsvm(head: bytes) -> bool:
    """A row of zeros is a label alone, so look at the first row that has more."""
    rows = (line.partition(b"#")[0].split() for line in head.splitlines())
    pairs = next((row[1:4] for row in rows if len(row) > 1), [b""])
    return all(re.fullmatch(rb"(qid|\d+):[-+.\deE]+", pair) for pair in pairs)


class Libsvm(Reader):
    def _read_head(self) -> None:
        self.names, self.label = [LABEL], LABEL

    def batches(self, request: Request) -> Iterator[Cells]:
        splitter = _splitter(request, self.file)
        # Only these columns are ever held in full.
        step = max(1, _MAX_BATCH_CELLS // max(1, len(request.as_text)))
        for block in self.source.blocks(Lines(), self.source.bom_bytes(), 1 << 20):
            lines, kept = self._rows(block)
            for start in range(0, len(lines), step):
                rows = slice(start, start + step)
                yield splitter.cells(lines[rows], block, kept[rows])

    def _rows(self, block: Block) -> tuple[pa.Array, Array]:
        """The block's sound rows, and which of its lines they are."""
        raw = lines = pa.array(block.data.splitlines(), pa.string())
        if b"#" in block.data or b"qid:" in block.data:
            lines = pc.replace_substring_regex(lines, r"#.*|\sqid:\d+", "")
        lines = pc.ascii_trim_whitespace(lines)
        is_row = pc.match_substring_regex(lines, f"^{_ROW}$").to_numpy(zero_copy_only=False)
        for line in np.flatnonzero(~is_row & (pc.binary_length(lines).to_numpy() > 0)):
            cause = "expected one label, and then index:value pairs"
            self.source.reject(BadRecord(block.positions[line], raw[line].as_py(), cause))
        return lines.filter(is_row), np.flatnonzero(is_row)


@functools.lru_cache(1)  # each split asks again, and there may be very many columns
def _splitter(request: Request, file: str) -> "_Splitter":
    columns = [name for name in (*request.numeric, *request.as_text) if name != request.label]
    locate(request, [LABEL, *filter(str.isdecimal, columns)], file)
    return _Splitter(request)


class _Splitter:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._numeric, self._known, self._verbatim = (
            pa.array([int(name) if name.isdecimal() else -1 for name in names], pa.int64())
            for names in (request.numeric, request.names, request.verbatim)
        )

    def cells(self, text_rows: pa.Array, block: Block, lines: Array) -> Cells:
        tokens = pc.ascii_split_whitespace(pc.replace_substring(text_rows, ":", " "))
        starts, words = tokens.offsets.to_numpy(), tokens.flatten()
        rows = np.repeat(np.arange(len(tokens)), np.diff(starts) // 2)
        places = 2 * np.arange(len(rows)) + rows + 1  # each row has a label, and then pairs
        labels, indices = words.take(starts[:-1]), words.take(places).cast(pa.int64())
        values = words.take(places + 1)

        def text(name: str) -> pa.Array:
            if name == self._request.label:
                return labels
            given = np.flatnonzero(indices.to_numpy() == int(name))
            sources = np.full(len(tokens), len(given))
            sources[rows[given]] = np.arange(len(given))
            return pa.concat_arrays([values.take(given), pa.array(["0"])]).take(sources)

        given, columns = _in_order(rows, indices, self._numeric)
        others = indices.filter(pc.invert(pc.is_in(indices, self._known))).unique()
        return Cells(
            np.broadcast_to(0.0, (len(self._numeric), len(tokens))),
            text,
            lambda row: block.positions[lines[row]],
            values.take(given),
            columns * len(tokens) + rows[given],
            new_columns=others.cast(pa.string()).to_pylist(),
            is_sparse=True,
            lines=self._as_csv(labels, rows, indices, values) if len(self._verbatim) else None,
        )

    def _as_csv(
        self, labels: pa.Array, rows: Array, indices: pa.Array, values: pa.Array
    ) -> pa.Array:
        """Each line is its label, and then each cell with the zeros that follow it."""
        given, columns = _in_order(rows, indices, self._verbatim)
        starts = np.searchsorted(rows[given], np.arange(len(labels) + 1))
        sources = np.insert(len(labels) + given, starts[:-1], np.arange(len(labels)))
        columns = np.insert(columns, starts[:-1], 0)
        zeros = (np.roll(columns, -1) - columns - 1) % len(self._verbatim)
        cells = pc.binary_slice(
            csv_lines([pa.concat_arrays([labels, values]).take(sources)]), 0, -1
        )
        gap, comma, nothing, end = pa.array([b",0", b",", b"", b"\n"], cells.type)
        cells = pc.binary_join_element_wise(cells, pc.binary_repeat(gap, zeros), nothing)
        by_row = pa.LargeListArray.from_arrays(starts + np.arange(len(starts)), cells)
        return pc.binary_join_element_wise(pc.binary_join(by_row, comma), end, nothing)


def _in_order(rows: Array, indices: pa.Array, wanted: pa.Array) -> tuple[Array, Array]:
    """The wanted pairs by row and column, and their columns. Of a repeated index, the last."""
    columns = pc.index_in(indices, wanted).fill_null(-1).to_numpy().astype(np.int64)
    given = np.flatnonzero(columns >= 0)
    places = rows[given] * len(wanted) + columns[given]
    order = np.argsort(places, kind="stable")
    given = given[order[np.diff(places[order], append=-1) != 0]]
    return given, columns[given]
