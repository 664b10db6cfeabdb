"""CSV and its kin, with or without a header."""

import re
from collections.abc import Iterator, Sequence

from minimr import InputError
from minimr.extend import Block, DelimitedReader, Layout, sample
from minimr.ml.reading import cells
from minimr.ml.reading.cells import NO_NUMBER, NUMBER, Cells
from minimr.ml.reading.decimals import Scanner
from minimr.ml.reading.reader import Reader
from minimr.ml.reading.request import Request, find, locate

_BLOCK_BYTES = 4 << 20  # no Python object is made for a row, so a batch can be large
_WITH_COMMA = re.compile(r"[-+]?[\d.]*,[\d.,]+(?:[eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?(?:\d*\.\d+|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)")


class Delimited(Reader):
    layout: Layout | None = None  # None if there are no rows
    _sample_rows: Sequence[list[str]] = ()

    def _read_head(self) -> None:
        source, dialect = self.source, self.dialect
        found = sample(source, dialect.separator, dialect.skip_lines, headed=False)
        if not found.table:
            return
        if dialect.separator is None and self._may_be_spaced(found.table[0].cells):
            spaced = sample(source, " ", dialect.skip_lines, headed=False)
            found = spaced if spaced.is_table else found
        rows = [row.cells for row in found.table]
        known, has_header = dialect.columns or self.known.names, dialect.header
        if has_header is None:
            has_header = _has_header(rows, known or [self.known.label or ""])
        self._sample_rows = rows[has_header:]
        if has_header and not dialect.columns:
            self.layout = found.with_header(source)
            self.names = self.layout.names
            self.row_numbers = set(self.names[:1] if rows[0][0] in ("", "Unnamed: 0") else ())
        else:
            self.names = self._in_order(list(known), len(rows[0]))
            self.layout = found.named(source, self.names, has_header)

    def _may_be_spaced(self, first_row: list[str]) -> bool:
        """One column may be all that a prediction needs, and its values may hold spaces."""
        if len(first_row) > 1 or find(self.known.names, first_row):
            return False
        return not (self.known.optional and len(self.known.names) == 2 and self.known.nominal)

    def _in_order(self, names: list[str], width: int) -> list[str]:
        if len(names) == width + 1 and self.known.optional in names:
            names.remove(self.known.optional)
        if names and len(names) != width:
            raise InputError(
                f"the first row of {self.file} has {width} cells, and {len(names)} columns are "
                "expected; give it a header, or name each of its columns with --columns"
            )
        return names or [f"column_{number}" for number in range(1, width + 1)]

    def _decimal_mark(self, numeric: list[int], elsewhere: str | None) -> str | None:
        """None if no number has a comma in it, which spares the search for any."""
        is_settling = self.is_glancing or elsewhere == ","
        if not (is_settling or any("," in "".join(row) for row in self._sample_rows)):
            return None
        found = [row[n] for row in self._sample_rows for n in numeric if n < len(row)]
        unclear = list(filter(_EITHER.fullmatch, found))
        telling = [cell for cell in found if not _EITHER.fullmatch(cell)]
        commas = list(filter(DECIMAL_COMMA.fullmatch, telling))
        has_points = any(map(_DECIMAL_POINT.fullmatch, telling))
        if commas and (has_points or elsewhere == "?"):
            raise unclear_mark(self.file, commas[0])
        if commas:
            return ","
        if has_points:
            return "." if any(map(_WITH_COMMA.fullmatch, found)) else None
        if doubtful := [cell for cell in unclear if "," in cell or elsewhere == ","]:
            raise unclear_mark(self.file, doubtful[0])
        self.decimal = "?" if unclear else None
        return None

    def _blocks(self, reader: DelimitedReader) -> Iterator[Block]:
        return reader.blocks(least_bytes=_BLOCK_BYTES)

    def batches(self, request: Request) -> Iterator[Cells]:
        if self.layout is None:
            return
        places = locate(request, self.names, self.file)
        numeric = [places[name] for name in request.numeric]
        decimal = self.dialect.decimal or self._decimal_mark(numeric, request.decimal)
        self.decimal = "," if decimal == "," else self.decimal
        # Predictions must line up with the rows, even with those that say nothing.
        reader = DelimitedReader(self.source, self.layout, keep_empty=bool(request.optional))
        scanner = None
        if request.numeric and not (request.verbatim or self.is_glancing):
            scanner = Scanner(self.layout, decimal, places, request)
        for block in self._blocks(reader):
            if not (found := scanner and scanner.scan(block)):
                batch = reader.batch(block)
                found = cells.from_table(batch.columns(), places, request, batch.position, decimal)
            yield found


def unclear_mark(file: str, number: str) -> InputError:
    return InputError(
        f"in {file}, the mark in {number!r} may stand for decimals or thousands; give the decimal "
        "mark, as --decimal , or --decimal . (or name its column in --nominal)"
    )


def _is_number(cell: str) -> bool:
    return bool(NUMBER.match(cell) or _WITH_COMMA.fullmatch(cell))


def _has_header(rows: list[list[str]], known: Sequence[str]) -> bool:
    first, below = rows[0], [row for row in rows[1:] if len(row) == len(rows[0])]
    named = list(find(known, first).values())
    words = [place for place in named if not _is_number(first[place])]
    is_value = any(row[place] == first[place] for row in below for place in words[:1])
    if len(named) > len(known) / 2 and (words or len(known) > 2) and not is_value:
        return True
    if len(set(first)) > 3 and first[:-1] == list(map(str, range(len(first) - 1))):
        # As pandas writes a frame whose columns have no names, unless all is whole numbers.
        return any("." in cell for row in below for cell in row) or not _is_number(first[-1])
    columns = [
        [row[n] for row in below if row[n].lower() not in NO_NUMBER] for n in range(len(first))
    ]
    for top, column in zip(first, columns, strict=True):
        is_text = not _is_number(top) and top.lower() not in NO_NUMBER
        if is_text and column and sum(map(_is_number, column)) > 0.9 * len(column):
            return True
    # Nothing but text, then. A name does not come again further down, as a value does.
    recurs = any(top in column for top, column in zip(first, columns, strict=True))
    is_data = "?" in first or any(map(_is_number, first)) or known[-1] == f"column_{len(known)}"
    return not (recurs or is_data)
