"""The distinct numbers of each column, while they are few: they tell how finely it is measured."""

from collections.abc import Sequence

import numpy as np

from minimr.ml.reading.cells import Array

MAX_DISTINCT = 500


class Distinct:
    """A column's number is held as `column + number * 1j`, which sorts by both."""

    def __init__(self, width: int) -> None:
        self._cells, self._has_many = np.empty(0, complex), np.zeros(width, bool)
        self._waiting: list[Array] = []  # until there are enough to be worth a merge

    @classmethod
    def of(cls, columns: Sequence[Array | None]) -> "Distinct":
        found = cls(len(columns))
        found._has_many[:] = [numbers is None for numbers in columns]
        found._waiting = [
            n + numbers * 1j for n, numbers in enumerate(columns) if numbers is not None
        ]
        return found

    def __getitem__(self, column: int) -> Array | None:
        """None if there are over MAX_DISTINCT."""
        self._merge()
        start, stop = np.searchsorted(self._cells, [column - 0.5, column + 0.5])
        return None if self._has_many[column] else self._cells[start:stop].imag

    def counts(self) -> Array:
        """0 where there are too many."""
        self._merge()
        return np.bincount(self._cells.real.astype(np.int64), minlength=len(self._has_many))

    def add_columns(self, numbers: Array) -> None:
        """`numbers` is (columns, rows)."""
        # A measured column shows itself in its first rows, even rounded, and is spared the rest.
        columns = np.flatnonzero(~self._has_many)
        with np.errstate(over="ignore"):
            first = np.sort(numbers[columns, : MAX_DISTINCT + 20].astype(np.float32))
        self._has_many[columns] = (first[:, 1:] > first[:, :-1]).sum(axis=1) >= MAX_DISTINCT
        ordered = np.sort(numbers[columns := np.flatnonzero(~self._has_many)])
        is_new = np.ones(ordered.shape, bool)
        is_new[:, 1:] = ordered[:, 1:] > ordered[:, :-1]
        self.add_cells(np.repeat(columns, is_new.sum(axis=1)), ordered[is_new])

    def add_cells(self, columns: Array, numbers: Array) -> None:
        self._add((columns + numbers * 1j)[~np.isnan(numbers)])

    def __iadd__(self, other: "Distinct") -> "Distinct":
        self._has_many |= other._has_many
        for cells in other._cells, *other._waiting:
            self._add(cells)
        return self

    def _add(self, more: Array) -> None:
        self._waiting.append(more[~self._has_many[more.real.astype(np.int64)]])
        if sum(map(len, self._waiting)) > len(self._cells):
            self._merge()

    def _merge(self) -> None:
        if not self._waiting:
            return
        cells, self._waiting = np.concatenate([self._cells, *self._waiting]), []
        cells.sort(kind="stable")  # the kind that merges what is in order already
        self._cells = np.concatenate([cells[:1], cells[1:][cells[1:] != cells[:-1]]])
        self._has_many |= self.counts() > MAX_DISTINCT
        self._cells = self._cells[~self._has_many[self._cells.real.astype(np.int64)]]
