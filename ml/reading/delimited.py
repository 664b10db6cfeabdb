"""CSV and its kin, with or without a header."""

import re
from collections.abc import Iterator, Sequence

from minimr import InputError
from minimr.extend import Block, DelimitedReader, Layout, sample
from minimr.ml.reading import cells
from minimr.ml.reading.cells import NO_NUMBER, NUMBER, Cells
from minimr.ml.reading.reader import Reader
from minimr.ml.reading.request import Request, find, locate

# Loading numba takes half a second, which a smaller file would not earn back.
_WORTH_COMPILING_BYTES = 48 << 20

_WITH_COMMA = re.compile(r"[-+]?[\d.]*,[\d.,]+(?:[eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?(?:\d*\.\d+|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)")


class Delimited(Reader):
    layout: Layout | None = None  # None if there are no rows
    _sample_rows: Sequence[list[str]] = ()

    def _read_head(self) -> None:
        source, dialect = self.source, self.dialect
        found = sample(source, dialect.separator, dialect.skip_lines, headed=False)
        if found.table and len(found.table[0].cells) == 1 and dialect.separator is None:
            spaced = sample(source, " ", dialect.skip_lines, headed=False)
            found = spaced if spaced.is_table else found
        if not (rows := [row.cells for row in found.table]):
            return
        known, has_header = dialect.columns or self.known.names, dialect.header
        if has_header is None:
            has_header = _has_header(rows, known or [self.known.label or ""])
        self._sample_rows = rows[has_header:]
        if has_header and not dialect.columns:
            self.layout = found.with_header(source)
            self.names = self.layout.names
        else:
            self.names = self._in_order(list(known), len(rows[0]))
            if (body := found._replace(table=found.table[has_header:])).table:
                self.layout = body.without_header(source, self.names)

    def _in_order(self, names: list[str], width: int) -> list[str]:
        if len(names) == width + 1 and self.known.optional in names:
            names.remove(self.known.optional)
        if names and len(names) != width:
            raise InputError(
                f"the first row of {self.file} has {width} cells, and {len(names)} columns are "
                "expected; give it a header, or name each of its columns with --columns"
            )
        return names or [f"column_{number}" for number in range(1, width + 1)]

    def _decimal_mark(self, numeric: list[int]) -> str | None:
        """None if no number has a comma in it, which spares the search for any."""
        if not any("," in "".join(row) for row in self._sample_rows):
            return None
        found = [row[n] for row in self._sample_rows for n in numeric if n < len(row)]
        if not (commas := [cell for cell in found if _WITH_COMMA.fullmatch(cell)]):
            return None
        telling = [cell for cell in found if not _EITHER.fullmatch(cell)]
        marks = {"," for cell in telling if _DECIMAL_COMMA.fullmatch(cell)}
        marks |= {"." for cell in telling if _DECIMAL_POINT.fullmatch(cell)}
        if len(marks) == 1:
            return marks.pop()
        if not marks and not any(map(_EITHER.fullmatch, commas)):
            return None  # lists, such as 1,2,3
        raise InputError(
            f"in {self.file}, the comma of {commas[0]!r} may mark decimals or thousands; "
            "say which with --decimal , or --decimal ."
        )

    def _blocks(self, reader: DelimitedReader) -> Iterator[Block]:
        return reader.blocks()

    def batches(self, request: Request) -> Iterator[Cells]:
        if self.layout is None:
            return
        places = locate(request, self.names, self.file)
        decimal = self.dialect.decimal or self._decimal_mark([places[n] for n in request.numeric])
        reader, scanner = DelimitedReader(self.source, self.layout), None
        file = self.source.chunk.file
        is_large = file.size * (4 if file.compression else 1) >= _WORTH_COMPILING_BYTES
        if is_large and request.numeric and not (request.verbatim or self.is_glancing):
            from minimr.ml.reading.decimals import Scanner

            scanner = Scanner(self.layout, decimal, places, request)
        for block in self._blocks(reader):
            if not (found := scanner and scanner.scan(block)):
                batch = reader.batch(block)
                found = cells.from_table(batch.columns(), places, request, batch.position, decimal)
            yield found


def _is_number(cell: str) -> bool:
    return bool(NUMBER.match(cell) or _WITH_COMMA.fullmatch(cell))


def _has_header(rows: list[list[str]], known: Sequence[str]) -> bool:
    first, below = rows[0], [row for row in rows[1:] if len(row) == len(rows[0])]
    named = [place for place in find(known, first).values() if not _is_number(first[place])]
    if len(named) > len(known) / 2 and not any(row[named[0]] == first[named[0]] for row in below):
        return True
    if len(first) > 3 and first[:-1] == list(map(str, range(len(first) - 1))):
        return True  # as pandas writes a frame whose columns have no names
    columns = [
        [row[n] for row in below if row[n].lower() not in NO_NUMBER] for n in range(len(first))
    ]
    for top, column in zip(first, columns, strict=True):
        is_text = not _is_number(top) and top.lower() not in NO_NUMBER
        if is_text and column and sum(map(_is_number, column)) > 0.9 * len(column):
            return True
    # Nothing but text, then. A name does not come again further down, as a value does.
    recurs = any(top in column for top, column in zip(first, columns, strict=True))
    return not (recurs or any(map(_is_number, first)))
