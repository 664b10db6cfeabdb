"""What the readers of all the formats have in common."""

import abc
from collections.abc import Iterator

from minimr.extend import Source
from minimr.ml.reading.cells import Cells
from minimr.ml.reading.request import Dialect, Request


class Reader(abc.ABC):
    """One chunk of a file, of which the head has been read.

    names       its columns; none if it is empty
    label       the column that its format takes for the label
    numeric     the columns that it declares to be numeric
    nominal     those that it declares to be nominal, with their values if it lists them
    row_numbers those that only number its rows
    decimal     once batches are being read, the decimal mark as a `Request` has it
    """

    is_glancing = False  # at a few rows, for which no fast path would pay

    def __init__(self, source: Source, dialect: Dialect, known: Request) -> None:
        self.source, self.dialect, self.known = source, dialect, known
        self.file = source.chunk.file.name
        self.names: list[str] = []
        self.label: str | None = None
        self.numeric: set[str] = set()
        self.nominal: dict[str, list[str]] = {}
        self.row_numbers: set[str] = set()
        self.decimal: str | None = None
        self._read_head()

    @abc.abstractmethod
    def _read_head(self) -> None: ...

    @abc.abstractmethod
    def batches(self, request: Request) -> Iterator[Cells]: ...
