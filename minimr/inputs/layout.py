"""Working out a delimited file's separator, header and first row from its first bytes."""

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from minimr.errors import InputError
from minimr.inputs.formats import Csv
from minimr.inputs.framing import Lines, QuotedRows
from minimr.inputs.source import BadRecord, Refused, Source, not_decodable
from minimr.settings import KB, MB

_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 50
_MAX_TITLE_ROWS = 10
_MAX_HEAD_BYTES = 16 * MB
_SPARE_SPACE = re.compile(rb" (?:[ \r\n]|\Z)|(?<![^\r\n]) ")
_QUOTED_OR_SPARE_SPACES = re.compile(
    rb'((?<![^ \r\n])"(?:[^"]|"")*+")|(?<![^ \r\n]) +| +(?![^\r\n])'
)
_NUMBER = re.compile(r"[-+]?[\d.,]+")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    body: int  # where the rows start
    titles: int  # how many rows of text lie above the header


class _Row(NamedTuple):
    start: int
    line: bytes
    cells: list[str]


class Sample(NamedTuple):
    """How the start of a file reads with one separator."""

    separator: str
    start: int
    titles: list[_Row]
    table: list[_Row]

    def with_header(self, source: Source) -> Layout:
        start, line, names = self.table[0]
        try:
            line.decode(source.block_codec)
        except UnicodeDecodeError as error:
            raise Refused(BadRecord(start, line, not_decodable(error))) from None
        if not QuotedRows(self.separator.encode()).is_closed(line):
            raise Refused(BadRecord(start, line, "a quote in the header is never closed"))
        return Layout(self.separator, _checked(names, source), start + len(line), len(self.titles))

    def named(self, source: Source, names: Sequence[str], has_header: bool = False) -> Layout:
        above = self.titles + self.table[:has_header]
        start = above[-1].start + len(above[-1].line) if above else self.start
        return Layout(self.separator, _checked(list(names), source), start, len(self.titles))

    @property
    def is_table(self) -> bool:
        """Whether most rows have the same number of cells, and more than one."""
        return self.merit[0]

    @property
    def merit(self) -> tuple[bool, int, bool, float, bool, int]:
        widths = [len(row.cells) for row in self.table] or [0]
        regular = widths.count(widths[0]) / len(widths)
        is_wide, is_tabbed = widths[0] > 1, self.separator == "\t"
        return is_wide and regular > 0.5, -len(self.titles), is_wide, regular, is_tabbed, widths[0]


def find(source: Source, format: Csv) -> Layout | None:
    """None for a file with nothing in it."""
    if format.columns is None:
        found = sample(source, format.separator, format.skip)
        return found.with_header(source) if found.table else None
    found = sample(source, format.separator, format.skip or 0)
    return found.named(source, format.columns)


def sample(source: Source, separator: str | None, skip: int | None, headed: bool = True) -> Sample:
    """`skip` is the number of title lines, and `headed` says that a header follows them."""
    head, start = _head(source), source.bom_bytes()
    start += sum(map(len, Lines().records(head[start:])[:skip] if skip else []))
    guesses = [
        _guess(Sample(mark, start, [], _rows(head, start, mark, source.block_codec)), skip, headed)
        for mark in separator or [s for s in _SEPARATORS if s == "," or s.encode() in head]
    ]
    best, *others = sorted(guesses, key=lambda guess: guess.merit, reverse=True)
    if not best.table or len(best.table[0].cells) == 1:
        return guesses[0]
    if others and others[0].merit == best.merit:
        raise InputError(
            f"{source.chunk.file.name} reads equally well with {best.separator!r} and "
            f"{others[0].separator!r} between cells; choose with --separator"
        )
    return best


def _head(source: Source) -> bytes:
    """The file's first lines, and enough of them to show a pattern."""
    size = 64 * KB
    while len(head := source.head(size)) == size:
        lines = Lines().records(head)[:-1]
        if sum(not line.isspace() for line in lines) > 2 * _MAX_TITLE_ROWS:
            return b"".join(lines)
        if size == _MAX_HEAD_BYTES:
            if not head[: sum(map(len, lines))].strip():
                raise InputError(f"{source.chunk.file.name} has no header in its first 16 MB")
            return b"".join(lines)
        size *= 4
    return head


@functools.lru_cache(maxsize=len(_SEPARATORS))  # each split of a file asks again
def _rows(head: bytes, start: int, separator: str, codec: str) -> list[_Row]:
    rows: list[_Row] = []
    for record in QuotedRows(separator.encode()).records(head[start:]):
        if not is_empty(record, separator):
            text = squeezed(record, separator).decode(codec, "replace")
            try:
                cells = next(csv.reader([text], delimiter=separator))
            except csv.Error:  # a cell beyond that module's limit, and so not a header's
                cells = ["0"] * QuotedRows(separator.encode()).width(record)
            rows.append(_Row(start, record, [cell.strip() for cell in cells]))
            if len(rows) == _SAMPLE_ROWS:
                break
        start += len(record)
    return rows


def squeezed(rows: bytes, separator: str) -> bytes:
    """Where spaces separate cells, a run of them is one, and those that end a line are none."""
    if separator != " " or not _SPARE_SPACE.search(rows):
        return rows
    return _QUOTED_OR_SPARE_SPACES.sub(rb"\1", rows)


def is_empty(row: bytes, separator: str) -> bool:
    return not row.strip(b" \t\r\n" + separator.encode())


def _guess(plain: Sample, skip: int | None, headed: bool) -> Sample:
    """A title is a row with text in its first cell alone, at the top of a regular table."""
    titles = list(itertools.takewhile(lambda row: not any(row.cells[1:]), plain.table))
    table = plain.table[len(titles) :]
    if skip is None and 0 < len(titles) <= _MAX_TITLE_ROWS and len(table) > 1:
        guess = plain._replace(titles=titles, table=table)
        # A row as wide as the table may be data with empty cells, unless names come after it.
        is_narrow = not headed and all(len(row.cells) == 1 for row in titles)
        if guess.is_table and (is_narrow or not any(map(_NUMBER.fullmatch, table[0].cells))):
            return guess
    return plain


def _checked(names: list[str], source: Source) -> list[str]:
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"{source.chunk.file.name} has more than one column named {repeated[0]!r}. "
            "If it has no header, name its columns with --columns"
        )
    return names
