"""Working out a delimited file's separator, header and first row from its first bytes."""

import csv
import itertools
import re
from collections import Counter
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
_NUMBER = re.compile(r"[-+]?[\d.,]+")


class Layout(NamedTuple):
    separator: str
    names: list[str]
    body: int  # where the rows start
    titles: int  # how many rows of text lie above the header


class _Row(NamedTuple):
    start: int
    end: int
    cells: list[str]


class _Guess(NamedTuple):
    """How the file reads with one separator."""

    separator: str
    titles: list[_Row]
    table: list[_Row]

    @property
    def merit(self) -> tuple[bool, int, bool, float, bool, int]:
        widths = [len(row.cells) for row in self.table] or [0]
        regular = widths.count(widths[0]) / len(widths)
        is_wide, is_tabbed = widths[0] > 1, self.separator == "\t"
        return is_wide and regular > 0.5, -len(self.titles), is_wide, regular, is_tabbed, widths[0]


def find(source: Source, format: Csv) -> Layout | None:
    """None for a file with nothing in it."""
    head, start = _head(source), source.bom_bytes()
    start += sum(map(len, Lines().records(head[start:])[: format.skip or 0]))
    separators = format.separator or [s for s in _SEPARATORS if s == "," or s.encode() in head]
    may_have_titles = format.skip is None and format.columns is None
    guesses = [
        _guess(mark, _rows(head, start, mark, source.block_codec), may_have_titles)
        for mark in separators
    ]
    best, *others = sorted(guesses, key=lambda guess: guess.merit, reverse=True)
    if not best.table or len(best.table[0].cells) == 1:
        best = guesses[0]
    elif others and others[0].merit == best.merit:
        raise InputError(
            f"{source.chunk.file.name} reads equally well with {best.separator!r} and "
            f"{others[0].separator!r} between cells; choose with --separator"
        )
    if format.columns is not None:
        return Layout(best.separator, _checked(list(format.columns), source), start, 0)
    if not best.table:
        return None
    header = best.table[0]
    line = head[header.start : header.end]
    try:
        line.decode(source.block_codec)
    except UnicodeDecodeError as error:
        raise Refused(BadRecord(header.start, line, not_decodable(error))) from None
    if not QuotedRows(best.separator.encode()).is_closed(line):
        raise Refused(BadRecord(header.start, line, "a quote in the header is never closed"))
    return Layout(best.separator, _checked(header.cells, source), header.end, len(best.titles))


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


def _rows(head: bytes, start: int, separator: str, codec: str) -> list[_Row]:
    rows: list[_Row] = []
    for record in QuotedRows(separator.encode()).records(head[start:]):
        if not is_empty(record, separator):
            text = record.decode(codec, "replace")
            try:
                cells = next(csv.reader([text], delimiter=separator))
            except csv.Error:  # a cell beyond that module's limit, and so not a header's
                cells = ["0"] * QuotedRows(separator.encode()).width(record)
            rows.append(_Row(start, start + len(record), [cell.strip() for cell in cells]))
            if len(rows) == _SAMPLE_ROWS:
                break
        start += len(record)
    return rows


def is_empty(row: bytes, separator: str) -> bool:
    return not row.strip(b" \t\r\n" + separator.encode())


def _guess(separator: str, rows: list[_Row], may_have_titles: bool) -> _Guess:
    """A title is a row with text in its first cell alone, above a row that is all names."""
    titles = list(itertools.takewhile(lambda row: not any(row.cells[1:]), rows))
    table = rows[len(titles) :]
    if may_have_titles and 0 < len(titles) <= _MAX_TITLE_ROWS and len(table) > 1:
        guess = _Guess(separator, titles, table)
        if guess.merit[0] and not any(map(_NUMBER.fullmatch, table[0].cells)):
            return guess
    return _Guess(separator, [], rows)


def _checked(names: list[str], source: Source) -> list[str]:
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"{source.chunk.file.name} has more than one column named {repeated[0]!r}. "
            "If it has no header, name its columns with --columns"
        )
    return names
