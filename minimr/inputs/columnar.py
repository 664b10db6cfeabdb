"""The binary formats, Parquet and pairs. A chunk holds the units that start within it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from minimr import signing
from minimr.errors import InputError
from minimr.inputs import listing
from minimr.inputs.source import Source
from minimr.settings import MB
from minimr.shuffle import runfile, tables
from minimr.shuffle.pairs import Pairs

_MAX_BATCH_ROWS = 16_384


class UpstreamLost(Exception):
    """A file that an earlier task wrote is gone or damaged, so that task must run again."""


def _units(source: Source, starts: Sequence[int], rows: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The number and first row of each row group or frame of this chunk."""
    chunk, first_row = source.chunk, 0
    end = chunk.end or 1 << 62
    for number, start in enumerate(starts):
        if chunk.start <= start < end:
            source.fraction_read = (start - chunk.start) / (min(end, chunk.file.size) - chunk.start)
            yield number, first_row
        first_row += rows[number]


class ParquetBatch:
    def __init__(self, columns: pa.RecordBatch, first_row: int) -> None:
        self._columns, self._first_row = columns, first_row

    def records(self) -> list[dict[str, Any]]:
        return tables.to_dicts(self._columns)

    def columns(self) -> pa.RecordBatch:
        return self._columns

    def position(self, index: int) -> int:
        return self._first_row + index


def read_parquet(source: Source) -> Iterator[ParquetBatch]:
    import pyarrow.parquet

    with listing.reading(source.chunk.file.name):
        file = pyarrow.parquet.ParquetFile(source.file, buffer_size=MB // 4, pre_buffer=False)
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        starts = [group.column(0).data_page_offset for group in groups]
        for number, row in _units(source, starts, [group.num_rows for group in groups]):
            group = groups[number]
            rows = 4 * MB * group.num_rows // max(1, group.total_byte_size)
            size = max(1, min(_MAX_BATCH_ROWS, rows))
            for columns in file.iter_batches(size, [number], use_threads=False):
                yield ParquetBatch(columns, row)
                row += columns.num_rows


class PairsBatch:
    def __init__(self, name: str, pairs: Pairs, first_row: int) -> None:
        self._name, self.pairs, self._first_row = name, pairs, first_row

    def records(self) -> list[tuple[Any, Any]]:
        with listing.reading(self._name):  # a pickle may name a class that is not to be had
            return list(self.pairs)

    def columns(self) -> pa.RecordBatch:
        try:
            return tables.from_pairs(self.pairs)
        except tables.NotTabular as error:
            raise InputError(
                f"the pairs of {self._name} make no table for map_batch: {error}. Use map"
            ) from None

    def position(self, index: int) -> int:
        return self._first_row + index


def read_pairs(source: Source, trusted: bool, partition: int = 0) -> Iterator[PairsBatch]:
    key = None if trusted else signing.user_key()
    name = source.chunk.file.name
    with _recomputable(source), listing.reading(name):
        frames = [f for f in runfile.read_index(source.file) if f.partition == partition]
        for number, row in _units(source, [f.offset for f in frames], [f.rows for f in frames]):
            yield PairsBatch(name, runfile.read_frame(source.file, frames[number], key), row)


@contextlib.contextmanager
def _recomputable(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if source.chunk.upstream is None:
            raise
        raise UpstreamLost(str(error)) from error
