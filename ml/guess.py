"""Deciding what to ask the readers for, before the whole table has been seen."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from minimr import InputError, UsageError
from minimr.ml.reading import cells
from minimr.ml.reading.delimited import DECIMAL_COMMA, unclear_mark
from minimr.ml.reading.libsvm import Libsvm
from minimr.ml.reading.reader import Reader
from minimr.ml.reading.request import MAX_COLUMNS, Request, column_named, listed

Choice = str | int  # a column's name, or its position from 1


class Roles(NamedTuple):
    """What the user says of the columns."""

    label: Choice | None = None
    ignore: Sequence[Choice] = ()
    numeric: Sequence[Choice] = ()
    nominal: Sequence[Choice] = ()
    classes: Sequence[str] = ()  # the label's values, if their order matters


class Guess:
    """What the columns are taken to be. Any that may be numeric is, until text turns up in it."""

    def __init__(self, reader: Reader, roles: Roles, verbatim: bool) -> None:
        self._reader, self._names, self._verbatim = reader, list(reader.names), verbatim
        if roles.label is None and reader.label is None:
            raise UsageError(
                f"say which column is the label, with --label: one of {listed(self._names)}"
            )
        self._label = self._column(reader.label if roles.label is None else roles.label, "--label")
        self._ignored, self._numeric, nominal = (
            {self._column(choice, f"--{role}") for choice in getattr(roles, role)}
            for role in ("ignore", "numeric", "nominal")
        )
        if both := (self._numeric & nominal) | ({self._label} & (self._ignored | self._numeric)):
            raise UsageError(f"the column {both.pop()!r} is given two roles")
        row_numbers = reader.row_numbers - self._numeric - nominal - {self._label}
        self._ignored |= row_numbers
        self._numeric |= reader.numeric - nominal
        self._nominal = (nominal | reader.nominal.keys()) - self._numeric
        self.declared: dict[str, list[str]] = {name: [] for name in nominal}
        self.declared |= {name: values for name, values in reader.nominal.items() if values}
        if roles.classes:
            self.declared[self._label] = list(roles.classes)
        self.notes = dict.fromkeys(row_numbers, "it is a data frame's index")
        self._label_is_number = False

    def _column(self, choice: Any, option: str) -> str:
        if isinstance(self._reader, Libsvm) and option != "--label" and str(choice).isdecimal():
            return str(int(choice))  # a name, though it may be yet to turn up
        return column_named(choice, self._names, option)

    def glance(self) -> None:
        """Learn from the first few rows, so that the pass over them all need seldom be repeated."""
        self._reader.is_glancing, request = True, self.request()
        if (batch := next(self._reader.batches(request), None)) is None:
            return
        found = cells.parse(batch, request, lambda bad: None)
        self.learn(found.text_found, set(found.new_columns))
        # Text among numbers is worth a note, and text among text is not.
        for name in found.text_found:
            if np.isnan(found.numbers[request.numeric.index(name)]).mean() > 0.5:
                del self.notes[name]
        assert found.label is not None
        labels = [v for v in found.label.values.to_pylist() if v.lower() not in cells.NO_NUMBER]
        self._label_is_number = len(labels) > 1 and all(map(cells.NUMBER.match, labels))

    def learn(self, text_found: dict[str, str], new_columns: set[str]) -> bool:
        """Returns whether any of this is news."""
        if not self._reader.dialect.decimal:
            for text in filter(DECIMAL_COMMA.fullmatch, text_found.values()):
                raise unclear_mark(self._reader.file, text)
        self._nominal |= text_found.keys()
        self.notes |= {name: f"{text!r} is no number" for name, text in text_found.items()}
        if new_columns:
            self._names[1:] = sorted({*self._names[1:], *new_columns}, key=int)
        return bool(text_found or new_columns)

    def request(self) -> Request:
        if len(self._names) > MAX_COLUMNS:
            raise InputError(f"{self._reader.file} has over the limit of {MAX_COLUMNS:,} columns")
        names = tuple(self._names)
        kept = [name for name in names if name not in self._ignored]
        common = Request(
            names, self._label, label_is_number=self._label_is_number, decimal=self._reader.decimal
        )
        if self._verbatim:
            return replace(common, verbatim=tuple(kept))
        kept.remove(self._label)
        numeric = tuple(name for name in kept if name not in self._nominal)
        nominal = tuple(name for name in kept if name in self._nominal)
        declared = set(numeric) if isinstance(self._reader, Libsvm) else self._numeric
        return replace(
            common, numeric=numeric, nominal=nominal, guessed=frozenset(numeric) - declared
        )
