"""What each column of a table is, and rows in the form in which learners take them."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
from msgspec import Struct

from minimr.ml.reading.cells import NUMBER, Array, Coded, Parsed, canonical
from minimr.ml.reading.request import Request
from minimr.ml.statistics import Statistics
from minimr.ml.tally import MAX_VALUES, Tally

FEW_VALUES = 100  # beyond these, a column's values are listed commonest first


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Literal["numeric", "nominal", "label", "ignored"]
    values: tuple[str, ...] = ()  # a value's code is its place here
    missing: int = 0
    note: str = ""


@dataclasses.dataclass
class Rows:
    """
    x        (rows, features): numbers and the codes of nominal values, with NaN for missing
    y        each row's class, as its place in `schema.classes`; -1 where labels are not read
    places   a shuffle of the data set's rows, from 0, in which each class lies together
    """

    x: Array
    y: Array
    places: Array | None = None
    lines: pa.Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Array) -> "Rows":
        places = None if self.places is None else self.places[rows]
        lines = None if self.lines is None else self.lines.take(np.arange(len(self))[rows])
        return Rows(self.x[rows], self.y[rows], places, lines)


class Schema(Struct, frozen=True, dict=True):
    columns: tuple[Column, ...]
    class_rows: tuple[int, ...]
    decimal_comma: bool = False

    @cached_property
    def label(self) -> Column:
        return next(column for column in self.columns if column.kind == "label")

    @property
    def classes(self) -> tuple[str, ...]:
        return self.label.values

    @property
    def rows(self) -> int:
        return sum(self.class_rows)

    @cached_property
    def features(self) -> list[Column]:
        return [column for column in self.columns if column.kind in ("numeric", "nominal")]

    @cached_property
    def is_numeric(self) -> Array:
        """For each feature."""
        return np.array([column.kind == "numeric" for column in self.features], bool)

    @cached_property
    def request(self) -> Request:
        return Request(
            tuple(column.name for column in self.columns),
            self.label.name,
            tuple(column.name for column in self.features if column.kind == "numeric"),
            tuple(column.name for column in self.features if column.kind == "nominal"),
            label_is_number=all(map(NUMBER.match, self.classes)),
            decimal="," if self.decimal_comma else None,
        )

    @cached_property
    def _values(self) -> dict[str, pa.Array]:
        return {c.name: pa.array(c.values, pa.string()) for c in self.columns if c.values}

    def classes_of(self, label: Coded) -> Array:
        return label.under(self._values[self.label.name])

    def features_of(self, batch: Parsed, unseen: Counter[str] | None = None) -> Array:
        """`unseen` counts, by column, the values that count as missing because they are new."""
        numbers: Array = batch.numbers
        if batch.numeric != self.request.numeric:
            places = {name: place for place, name in enumerate(batch.numeric)}
            numbers = numbers[[places[name] for name in self.request.numeric]]
        if not self.request.nominal:
            return numbers.T
        x = np.empty((len(self.features), batch.num_rows))
        x[self.is_numeric] = numbers
        for place, name in zip(np.flatnonzero(~self.is_numeric), self.request.nominal, strict=True):
            codes = (column := batch.nominal[name]).under(self._values[name])
            x[place] = np.where(codes < 0, np.nan, codes)
            if unseen is not None and (count := np.sum((codes < 0) & (column.codes >= 0))):
                unseen[name] += int(count)
        return x.T

    def as_parsed(self, rows: Rows) -> Parsed:
        codes = np.nan_to_num(rows.x.T[~self.is_numeric], nan=-1).astype(np.int32)
        nominal = zip(self.request.nominal, codes, strict=True)
        return Parsed(
            self.request.numeric,
            rows.x.T[self.is_numeric],
            {name: Coded(self._values[name], column) for name, column in nominal},
            Coded(self._values[self.label.name], rows.y),
        )


def infer(
    request: Request,
    found: Statistics,
    unlabelled: int,
    declared: Mapping[str, Sequence[str]],
    notes: Mapping[str, str],
) -> Schema:
    """`declared` has the columns that must stay nominal, each with any values listed for it."""
    rows = found.classes.total()
    known = dict(zip(found.numeric, found.moments.known.sum(0).tolist(), strict=True))
    values_of = {n: canonical(pa.array(v, pa.string())).to_pylist() for n, v in declared.items()}

    def column(name: str) -> Column:
        listed = values_of.get(name, [])
        if name == request.label:
            classes = [value for value in _ordered(found.classes, listed) if found.classes[value]]
            return Column(name, "label", tuple(classes), unlabelled, _doubts(classes, listed))
        if name in found.nominal:
            return _nominal(name, found.nominal[name], rows, listed, name in declared, notes)
        if known.get(name):
            return Column(name, "numeric", missing=rows - int(known[name]))
        return Column(name, "ignored", note="it is empty" if name in known else notes.get(name, ""))

    columns = tuple(map(column, request.names))
    classes = next(column.values for column in columns if column.kind == "label")
    return Schema(columns, tuple(found.classes[name] for name in classes), request.decimal == ",")


def _nominal(
    name: str, tally: Tally, rows: int, listed: list[str], stays: bool, notes: Mapping[str, str]
) -> Column:
    counts = tally.by_value()
    why = f" ({notes[name]})" if name in notes else ""
    if tally.overflowed:
        return Column(name, "ignored", note=f"ids or free text: over {MAX_VALUES:,} values{why}")
    if not counts:
        return Column(name, "ignored", note="it is empty")
    if not stays and len(counts) > max(FEW_VALUES, counts.total() / 2):
        note = f"ids or free text: {len(counts):,} values in {counts.total():,} cells{why}"
        return Column(name, "ignored", note=note)
    values = _ordered(counts, listed)
    if len(values) > FEW_VALUES:
        values.sort(key=lambda value: -counts[value])
    note = notes.get(name) or _doubts(values, listed)
    return Column(name, "nominal", tuple(values), rows - counts.total(), note)


def _doubts(values: Sequence[str], listed: Sequence[str]) -> str:
    """Whether such values are slips, only the user can say."""
    if listed and (unlisted := set(values).difference(listed)):
        return f"{min(unlisted)!r} is not among its declared values"
    seen: dict[str, str] = {}
    for value in values:
        if (first := seen.setdefault(value.casefold().rstrip("."), value)) != value:
            return f"{first!r} and {value!r} count as different values"
    return ""


def _ordered(found: Counter[str], listed: list[str]) -> list[str]:
    """Those listed come first, and then the rest: by size if all are numbers."""
    rest = sorted(set(found) - set(listed))
    if all(map(NUMBER.match, rest)):
        rest.sort(key=float)
    return [*dict.fromkeys(listed), *rest]
