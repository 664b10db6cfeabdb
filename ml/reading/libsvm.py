"""LIBSVM's sparse format: a label, then index:value for each cell that is not 0.

A column is named by its index, and the table has those that occur.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minimr.extend import BadRecord, Block, Lines
from minimr.ml.reading.cells import Array, Cells
from minimr.ml.reading.reader import Reader
from minimr.ml.reading.request import Request, locate

LABEL = "label"
_ROW = r"[^\s:,]+(?:[ \t]+\d{1,18}:[^\s:]+)*"
_MAX_BATCH_CELLS = 1 << 22


def is_libsvm(head: bytes) -> bool:
    """A row of zeros is a label alone, so look at the first row that has more."""
    rows = (line.partition(b"#")[0].split() for line in head.splitlines()[:100])
    pairs = next((row[1:4] for row in rows if len(row) > 1), [b""])
    return all(re.fullmatch(rb"(qid|\d+):[-+.\deE]+", pair) for pair in pairs)


class Libsvm(Reader):
    def _read_head(self) -> None:
        self.names, self.label = [LABEL], LABEL

    def batches(self, request: Request) -> Iterator[Cells]:
        columns = [name for name in (*request.numeric, *request.as_text) if name != request.label]
        locate(request, [LABEL, *filter(str.isdecimal, columns)], self.file)
        step = max(1, _MAX_BATCH_CELLS // max(1, len(columns)))
        for block in self.source.blocks(Lines(), self.source.bom_bytes(), 1 << 20):
            lines, kept = self._rows(block)
            for start in range(0, len(lines), step):
                rows = slice(start, start + step)
                yield _cells(pc.ascii_split_whitespace(lines[rows]), request, block, kept[rows])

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


def _cells(tokens: pa.Array, request: Request, block: Block, lines: Array) -> Cells:
    pairs = pc.list_slice(tokens, 1)
    rows = pc.list_parent_indices(pairs).to_numpy()
    halves = pc.split_pattern(pairs.flatten(), ":")
    indices, values = pc.list_element(halves, 0).cast(pa.int64()), pc.list_element(halves, 1)

    def text(name: str) -> pa.Array:
        if name == request.label:
            return pc.list_element(tokens, 0)
        given = np.flatnonzero(indices.to_numpy() == int(name))
        sources = np.full(len(tokens), len(given))
        sources[rows[given]] = np.arange(len(given))
        return pa.concat_arrays([values.take(given), pa.array(["0"])]).take(sources)

    numeric = pa.array(list(map(int, request.numeric)), pa.int64())
    columns = pc.index_in(indices, numeric).fill_null(-1).to_numpy().astype(np.int64)
    is_wanted = columns >= 0
    others = set(map(str, indices.filter(~is_wanted).unique().to_pylist()))
    return Cells(
        np.zeros((len(numeric), len(tokens))),
        text,
        lambda row: block.positions[lines[row]],
        values.filter(is_wanted),
        (columns * len(tokens) + rows)[is_wanted],
        new_columns=sorted(others.difference(request.names)) if others else (),
    )
