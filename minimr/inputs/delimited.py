"""Reading CSV and other delimited text. Every cell stays a string."""

import codecs
import re
from collections.abc import Iterator
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from minimr.inputs import layout
from minimr.inputs.formats import Csv
from minimr.inputs.framing import Lines, QuotedRows
from minimr.inputs.layout import Layout
from minimr.inputs.source import BadRecord, Block, Source
from minimr.settings import KB, MB
from minimr.shuffle import tables

_ONLY_SPACES = re.compile(rb"(?<![^\r\n]) +(?![^\r\n])")


class CsvBatch:
    def __init__(self, block: Block, columns: pa.RecordBatch) -> None:
        self._block, self._columns = block, columns

    def records(self) -> list[dict[str, str]]:
        return tables.to_dicts(self._columns)

    def columns(self) -> pa.RecordBatch:
        return self._columns

    @cached_property
    def _positions(self) -> list[int]:
        return self._block.keep(lambda _, row: bool(row.strip(b"\r\n"))).positions

    def position(self, index: int) -> int:
        return self._positions[index]


def read(source: Source, format: Csv) -> Iterator[CsvBatch]:
    if (found := layout.find(source, format)) is None:
        return
    reader = DelimitedReader(source, found)
    for block in reader.blocks():
        if (batch := reader.batch(block)).columns().num_rows:
            yield batch


class DelimitedReader:
    """With `keep_empty`, a row of empty cells is a record like any other."""

    def __init__(self, source: Source, found: Layout, keep_empty: bool = False) -> None:
        self._source, self._layout, self._keep_empty = source, found, keep_empty
        self.framing = QuotedRows(found.separator.encode(), len(found.names))
        self._schema = pa.schema([(name, pa.string()) for name in found.names])

    def blocks(self, framing: Lines | None = None, least_bytes: int = MB) -> Iterator[Block]:
        if self._source.chunk.start == 0:
            self._source.skipped_lines += self._layout.titles
        # Each column has a cost for each batch, so wide tables get larger batches.
        block_bytes = min(8 * MB, max(least_bytes, 16 * KB * len(self._layout.names)))
        return self._source.blocks(framing or self.framing, self._layout.body, block_bytes)

    def batch(self, block: Block) -> CsvBatch:
        if self._keep_empty and len(self._layout.names) == 1:  # such a row is a blank line
            rows = (row if row.strip() else b'""\n' for row in self.framing.records(block.data))
            block = Block(b"".join(rows), self.framing, partial(getattr, block, "positions"))
        if (columns := self._parse_if_clean(block)) is None:
            block = block.keep(self._is_row)
            columns = self._parse(block.data)
        return CsvBatch(block, columns)

    def _parse(self, rows: bytes) -> pa.RecordBatch:
        rows = layout.squeezed(rows, self._layout.separator)
        if not rows or rows.startswith(codecs.BOM_UTF8):
            rows = b"\n" + rows  # Arrow refuses the one, and would drop the other from the cell
        table = pyarrow.csv.read_csv(
            pa.BufferReader(rows),
            pyarrow.csv.ReadOptions(
                column_names=self._layout.names, block_size=len(rows) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=self._layout.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=self._schema, check_utf8=False),
        )
        return pa.RecordBatch.from_arrays(
            [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns],
            schema=table.schema,
        )

    def _parse_if_clean(self, block: Block) -> pa.RecordBatch | None:
        """None if the block needs a look at each row."""
        if self._source.at_end and not self.framing.is_closed(block.data):
            return None
        if self._layout.separator == " " and _ONLY_SPACES.search(block.data):
            return None
        try:
            columns = self._parse(block.data)
        except pa.ArrowInvalid:
            return None
        if self._keep_empty:
            return columns
        empty = columns
        for number in range(columns.num_columns):
            is_empty = pc.equal(pc.ascii_trim(empty.column(number), " \t"), "")
            if not is_empty.true_count:
                return columns
            empty = empty.filter(is_empty)
        return None

    def _is_row(self, position: int, row: bytes) -> bool:
        is_blank = not row.strip(b" \r\n")
        if is_blank or (not self._keep_empty and layout.is_empty(row, self._layout.separator)):
            self._source.skipped_lines += bool(row.strip(b"\r\n"))
            return False
        width, expected = (
            self.framing.width(layout.squeezed(row, self._layout.separator)),
            len(self._layout.names),
        )
        if b'"' in row and not self.framing.is_closed(row):
            cause = "a quote is never closed"
        elif width != expected:
            cause = (
                f"the row has {width} cell{'s' * (width != 1)} and the table has {expected}, "
                f"with {self._layout.separator!r} between cells"
            )
        else:
            return True
        self._source.reject(BadRecord(position, row, cause))
        return False
