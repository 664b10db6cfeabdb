"""What a cell means: a number, a nominal value, or nothing. Every format ends up here."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from minimr import InputError
from minimr.extend import BadRecord, brief, csv_lines
from minimr.ml.reading.request import Request

Array = NDArray[Any]

NUMBER = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$", re.ASCII)
# "NA" and "none" can be real nominal values, so they count as missing only among numbers.
NO_VALUE = ("", "?")
_SPREADSHEET_ERRORS = "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"
NO_NUMBER = (*NO_VALUE, *_SPREADSHEET_ERRORS, "na", "n/a", "nan", "null", "none", "-", ".", "\\n")
_LARGEST = 1e150  # its square is still a float
_GROUPED = {
    ".": r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$",
    ",": r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$",
}


class Cells(NamedTuple):
    """A batch as its reader leaves it, with some numbers still to be read from their text."""

    numbers: Array  # a row for each numeric column of the request
    text: Callable[[str], pa.Array]  # of a column that the request wants as text
    position: Callable[[int], int]
    unread: pa.Array | None = None
    slots: Array | None = None  # where each of those goes in the flattened numbers; None for all
    decimal: str | None = None
    new_columns: Sequence[str] = ()
    is_sparse: bool = False  # `numbers` is zeros that take no room, and no slot comes twice
    lines: pa.Array | None = None  # the verbatim columns, if the reader has a quick way to them


class Coded(NamedTuple):
    values: pa.Array  # distinct strings
    codes: Array  # for each row, its value's place, or -1

    def under(self, values: pa.Array) -> Array:
        """The codes that the rows have among other values, in any letter case if need be."""
        places = pc.index_in(self.values, values)
        if places.null_count:
            places = pc.coalesce(places, pc.index_in(*map(pc.utf8_lower, (self.values, values))))
        recoded: Array = np.append(places.fill_null(-1).to_numpy(), -1)[self.codes]
        return recoded

    def take(self, rows: Array) -> "Coded":
        return Coded(self.values, self.codes[rows])


@dataclasses.dataclass
class Parsed:
    """A batch in the types that the request asked for. NaN is a missing number."""

    numeric: Sequence[str]
    numbers: Any  # (numeric columns, rows): an array, or SciPy's in CSC form
    nominal: dict[str, Coded]
    label: Coded | None
    lines: pa.Array | None = None
    text_found: dict[str, str] = dataclasses.field(default_factory=dict)  # an example of each
    new_columns: Sequence[str] = ()

    @property
    def num_rows(self) -> int:
        return int(self.numbers.shape[1])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.numbers, np.ndarray)

    def dense(self, most_rows: int) -> Iterator["Parsed"]:
        if not self.is_sparse:
            yield self
            return
        for start in range(0, self.num_rows, most_rows):
            some = self.take(np.arange(start, min(self.num_rows, start + most_rows)))
            yield dataclasses.replace(some, numbers=some.numbers.toarray("F"))

    def take(self, rows: Array) -> "Parsed":
        return dataclasses.replace(
            self,
            numbers=self.numbers[:, rows] if self.is_sparse else self.numbers.take(rows, axis=1),
            nominal={name: column.take(rows) for name, column in self.nominal.items()},
            label=self.label and self.label.take(rows),
            lines=None if self.lines is None else self.lines.take(rows),
        )


def from_table(
    table: pa.RecordBatch,
    places: dict[str, int],
    request: Request,
    position: Callable[[int], int],
    decimal: str | None = None,
) -> Cells:
    """Cells from Arrow columns of any types."""
    rows = table.num_rows

    def column(name: str) -> pa.Array:
        return table.column(places[name])

    def text(name: str) -> pa.Array:
        try:
            return as_text(column(name))
        except pa.ArrowException:
            raise InputError(
                f"the column {name!r} holds {column(name).type}, which is neither numbers nor "
                "text; leave it out with --ignore"
            ) from None

    numbers = np.empty((len(request.numeric), rows))
    unread = {}
    for place, name in enumerate(request.numeric):
        if holds_numbers((cells := column(name)).type):
            numbers[place] = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            unread[place] = cells if cells.type == pa.string() else text(name)
    if not unread:
        return Cells(numbers, text, position)
    is_all = len(unread) == len(numbers)
    slots = None if is_all else np.add.outer(np.array(list(unread)) * rows, np.arange(rows)).ravel()
    return Cells(numbers, text, position, pa.concat_arrays(unread.values()), slots, decimal)


def as_text(cells: pa.Array) -> pa.Array:
    """As a CSV file would most likely have them."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.type == pa.bool_():
        return pc.if_else(cells, "True", "False")
    text = cells.cast(pa.string())
    if pa.types.is_floating(cells.type):
        is_whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**62))
        wholes = pc.if_else(is_whole, cells, None).cast(pa.int64(), safe=False)
        return pc.coalesce(wholes.cast(pa.string()), text)
    if pa.types.is_timestamp(cells.type):
        return pc.replace_substring_regex(text, r"(?: 00:00:00)?\.0+$| 00:00:00$", "")
    return text


def holds_numbers(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def parse(cells: Cells, request: Request, reject: Callable[[BadRecord], None]) -> Parsed:
    """`reject` is given each row that has something else where a number must be."""
    numbers, rows = cells.numbers, cells.numbers.shape[1]
    nominal = {name: _coded(cells.text(name)) for name in request.nominal}
    parsed = Parsed(request.numeric, numbers, nominal, None, cells.lines, {}, cells.new_columns)
    if request.label is not None:
        parsed.label = _coded(cells.text(request.label), request.label_is_number)
    if request.verbatim and cells.lines is None:
        parsed.lines = csv_lines(list(map(cells.text, request.verbatim)))
    bad: dict[int, BadRecord] = {}

    def refuse(slot: int, cell: object, cause: str) -> None:
        name, row = request.numeric[slot // rows], slot % rows
        bad[row] = BadRecord(cells.position(row), {name: cell}, f"the column {name!r} {cause}")

    found = np.empty(0)
    if cells.unread is not None:
        found, strays = _numbers(cells.unread, cells.decimal)
        if cells.is_sparse:
            parsed.numbers = _sparse(found, cells.slots, numbers.shape)
        else:
            numbers.reshape(-1)[slice(None) if cells.slots is None else cells.slots] = found
        slots = strays if cells.slots is None else cells.slots[strays]
        for column, first in zip(*np.unique(slots // max(rows, 1), return_index=True), strict=True):
            if (name := request.numeric[column]) in request.guessed:
                parsed.text_found[name] = cells.unread[strays[first]].as_py().strip()[:100]
                continue
            for stray in np.flatnonzero(slots // rows == column):
                cell = cells.unread[strays[stray]].as_py()
                refuse(slots[stray], cell, f"is numeric, and {brief(cell)} is no number")
    flat, places = (found, cells.slots) if cells.is_sparse else (numbers.reshape(-1), None)
    if flat.size and max(np.fmax.reduce(flat), -np.fmin.reduce(flat)) > _LARGEST:
        for at in np.flatnonzero(np.abs(flat) > _LARGEST):
            cause = f"holds {flat[at]}, and the limit is {_LARGEST:g}"
            refuse(int(at if places is None else places[at]), str(flat[at]), cause)
    for row in sorted(bad):
        reject(bad[row])
    return parsed.take(np.delete(np.arange(rows), list(bad))) if bad else parsed


def _sparse(numbers: Array, slots: Any, shape: tuple[int, ...]) -> Any:
    from scipy.sparse import csc_array

    return csc_array((numbers, np.divmod(slots, shape[1])), shape)


def _numbers(cells: pa.Array, decimal: str | None) -> tuple[Array, Array]:
    """The numbers, and the places of the cells that are neither a number nor missing."""
    cells = pc.ascii_trim_whitespace(cells)
    if decimal:
        bare = pc.replace_substring(cells, "," if decimal == "." else ".", "")
        cells = pc.if_else(pc.match_substring_regex(cells, _GROUPED[decimal]), bare, cells)
        cells = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
    strays = np.empty(0, np.int64)
    try:
        cells[:64].cast(pa.float64())  # failing is slow, so find out on a few
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        readable = rf"(?i){NUMBER.pattern}|^[-+]?inf(inity)?$"
        is_number = pc.match_substring_regex(cells, readable).fill_null(True)
        others = np.flatnonzero(~is_number.to_numpy(zero_copy_only=False))
        is_missing = pc.is_in(pc.ascii_lower(cells.take(others)), pa.array(NO_NUMBER))
        strays = others[~is_missing.to_numpy(zero_copy_only=False)]
        numbers = pc.if_else(is_number, cells, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False), strays


def canonical(values: pa.Array) -> pa.Array:
    """Without spaces around them, and with +1, 1.0 and 1 as one value."""
    trimmed = pc.utf8_normalize(pc.utf8_trim_whitespace(values), "NFC")
    return pc.replace_substring_regex(trimmed, r"^(?:\+|(-))?(\d+)(?:\.0*)?$", r"\1\2")


def _coded(cells: pa.Array, are_numbers: bool = False) -> Coded:
    raw = cells.dictionary_encode()
    values = canonical(raw.dictionary)
    if are_numbers:
        is_missing = pc.is_in(pc.ascii_lower(values), pa.array(NO_NUMBER))
    else:
        is_missing = pc.is_in(values, pa.array((*NO_VALUE, "nan", "NaN")))
    present = pc.if_else(is_missing, None, values).dictionary_encode()
    codes = present.indices.take(raw.indices).fill_null(-1)
    return Coded(present.dictionary, codes.to_numpy())
