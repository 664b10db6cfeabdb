"""What one pass over a table learns of it. The statistics of two parts add up to the whole's."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from minimr import InputError
from minimr.ml.distinct import Distinct
from minimr.ml.moments import Moments, of_dense, of_sparse
from minimr.ml.reading.cells import Array, Parsed
from minimr.ml.reading.request import listed
from minimr.ml.tally import Tally

MAX_CLASSES = 5_000


@dataclasses.dataclass
class Statistics:
    """
    classes     in the order in which they were met, with the number of rows of each
    moments     (classes, numeric columns)
    """

    numeric: Sequence[str]
    classes: Counter[str]
    moments: Moments
    low: Array
    high: Array
    distinct: Distinct
    nominal: dict[str, Tally]

    @classmethod
    def empty(cls, numeric: Sequence[str], nominal: Sequence[str]) -> "Statistics":
        width = len(numeric)
        return cls(
            numeric,
            Counter(),
            Moments(*np.zeros((3, 0, width))),
            np.full(width, np.inf),
            np.full(width, -np.inf),
            Distinct(width),
            {name: Tally() for name in nominal},
        )

    def add_rows(self, batch: Parsed) -> None:
        """Each row must have a label."""
        assert batch.label is not None
        if not batch.num_rows:
            return
        present, sizes = np.unique(codes := batch.label.codes, return_counts=True)
        names = batch.label.values.take(present).to_pylist()
        if batch.is_sparse:
            found = self._add_sparse(batch.numbers.tocoo(), np.searchsorted(present, codes), sizes)
        else:
            found = self._add_dense(batch.numbers, codes, sizes)
        self._add_classes(Counter(dict(zip(names, sizes.tolist(), strict=True))), found)
        for name, tally in self.nominal.items():
            tally.add_rows(batch.nominal[name], batch.label)

    def _add_dense(self, numbers: Array, classes: Array, sizes: Array) -> Moments:
        by_class = numbers.take(np.argsort(classes, kind="stable"), axis=1)
        self._widen(np.fmin.reduce(by_class, axis=1), np.fmax.reduce(by_class, axis=1))
        self.distinct.add_columns(numbers)
        return of_dense(by_class, sizes)

    def _add_sparse(self, numbers: Any, classes: Array, sizes: Array) -> Moments:
        with_zero = np.flatnonzero(np.bincount(numbers.row, None, len(self.low)) < len(classes))
        is_known = ~np.isnan(numbers.data)
        columns = np.append(numbers.row[is_known], with_zero)
        known = np.pad(numbers.data[is_known], (0, len(with_zero)))
        np.minimum.at(self.low, columns, known)
        np.maximum.at(self.high, columns, known)
        self.distinct.add_cells(columns, known)
        return of_sparse(numbers, classes, sizes)

    def __iadd__(self, other: "Statistics") -> "Statistics":
        self._add_classes(other.classes, other.moments)
        self._widen(other.low, other.high)
        self.distinct += other.distinct
        for name, tally in self.nominal.items():
            tally += other.nominal[name]
        return self

    def moments_of(self, classes: Sequence[str], numeric: Sequence[str]) -> Moments:
        """With zeros for a class that was not met."""
        rows = {name: row for row, name in enumerate(self.classes)}
        chosen = np.ix_(np.array([rows.get(name, -1) for name in classes]), self.places(numeric))
        return Moments(*(np.pad(part, ((0, 1), (0, 0)))[chosen] for part in self.moments))

    def places(self, numeric: Sequence[str]) -> Array:
        places = {name: place for place, name in enumerate(self.numeric)}
        return np.array([places[name] for name in numeric], np.int64)

    def _widen(self, low: Array, high: Array) -> None:
        self.low, self.high = np.fmin(self.low, low), np.fmax(self.high, high)

    def _add_classes(self, classes: Counter[str], moments: Moments) -> None:
        self.classes.update(classes)
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"the label has over {MAX_CLASSES:,} classes, such as {listed(list(classes), 5)}; "
                "choose with --label a column of classes, not of ids or measurements"
            )
        if new := len(self.classes) - len(self.moments.known):
            self.moments = Moments(*(np.pad(part, ((0, new), (0, 0))) for part in self.moments))
        row_of = {name: row for row, name in enumerate(self.classes)}
        rows = [row_of[name] for name in classes]
        merged = Moments(*(part[rows] for part in self.moments)).merged(moments)
        for part, update in zip(self.moments, merged, strict=True):
            part[rows] = update
