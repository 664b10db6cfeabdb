"""Where records end in a stream of bytes. LF, CRLF and a lone CR all end a line."""

import itertools
import re

from minimr.settings import GB, MB

_LINE_END = rb"(?:\r\n?|\n)"


class Lines:
    """Every line end ends a record."""

    max_record_bytes = GB
    too_long = "the line is longer than the limit of 1 GB"
    _line_end = re.compile(_LINE_END)

    def end_from(self, data: bytes, offset: int) -> int | None:
        """The first record end at or after `offset`, in data that starts with a record.

        None when that takes more data: even a last CR may yet turn out to be a CRLF.
        """
        match = self._find_end(data, offset - 1)
        if match is None or (match.end() == len(data) and data.endswith(b"\r")):
            return None
        return match.end()

    def _find_end(self, data: bytes, start: int) -> re.Match[bytes] | None:
        return self._line_end.search(data, start)

    def records(self, data: bytes) -> list[bytes]:
        """Whole records, each with its line end."""
        return data.splitlines(keepends=True)

    def likely_start(self, data: bytes) -> int:
        """Where the first record starts, in data that starts with a line."""
        return 0


class QuotedRows(Lines):
    """CSV, in which a quote at the start of a cell protects line ends until it is closed."""

    max_record_bytes = 128 * MB
    too_long = "the row is longer than the limit of 128 MB; is a quote never closed?"

    def __init__(self, separator: bytes, width: int = 1) -> None:
        self._separator, mark = separator, re.escape(separator)
        in_quotes = rb'"[^"]*+(?:""[^"]*+)*+"'
        quoted = rb"(?<![^%b\r\n])%b" % (mark, in_quotes)
        literal_quote = rb'(?<=[^%b\r\n])"' % mark
        row = rb'(?:[^"\r\n]++|%b|%b)*+' % (quoted, literal_quote)
        cell = rb'(?:%b|[^"%b\r\n]*+)' % (in_quotes, mark)
        self._quoted = re.compile(quoted)
        # A quote at the very end of the range might be half of a doubled one.
        self._settled = re.compile(rb'(?:[^"]++|%b(?=[^"])|%b)*+' % (quoted, literal_quote))
        self._rest_of_row = re.compile(row + _LINE_END)
        self._record = re.compile(rb"(?s)%b%b|.+" % (row, _LINE_END))
        self._tidy_rows = re.compile(
            rb"(?:%b(?:%b%b){%d}(?:[\r\n]++|\Z)){1,4}+" % (cell, mark, cell, width - 1)
        )

    def _find_end(self, data: bytes, start: int) -> re.Match[bytes] | None:
        if data.find(b'"', 0, start) >= 0 and (settled := self._settled.match(data, 0, start)):
            start = settled.end()
        return self._rest_of_row.match(data, start)

    def records(self, data: bytes) -> list[bytes]:
        return self._record.findall(data) if b'"' in data else super().records(data)

    def is_closed(self, rows: bytes) -> bool:
        return self.end_from(rows + b"\n", len(rows) + 1) is not None

    def width(self, row: bytes) -> int:
        return self._quoted.sub(b"", row).count(self._separator) + 1

    def likely_start(self, data: bytes) -> int:
        """The first line at which well-formed rows begin. A wrong guess costs only time."""
        if b'"' in data:
            line_ends = itertools.islice(self._line_end.finditer(data), 500)
            for start in 0, *(end.end() for end in line_ends):
                rows = self._tidy_rows.match(data, start)
                if rows and self._tidy_rows.match(data, rows.end()):
                    return start
        return 0
