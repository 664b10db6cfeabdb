"""The distinct numbers of each column, while they are few: they tell how finely it is measured."""

from collections.abc import Sequence

import numpy as np

from minimr.ml.reading.cells import Array

MAX_DISTINCT = 500
_HASH_BITS = 46  # which leaves room for the most columns that a table may have


def hashes_of(numbers: Array) -> Array:
    """Two of a column's 500 numbers share one in about two columns of a billion."""
    mixed = (numbers + 0.0).view(np.uint64)  # -0.0 is 0.0
    for _ in range(3):
        mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15
    hashes: Array = (mixed >> 64 - _HASH_BITS).view(np.int64)
    return hashes


class Distinct:
    """Each is held as one integer: its column, and then its hash."""

    def __init__(self, width: int) -> None:
        self._cells, self._has_many = np.empty(0, np.int64), np.zeros(width, bool)
        self._waiting: list[Array] = []  # until there are enough to be worth a merge

    @classmethod
    def counting(cls, counts: Sequence[float]) -> "Distinct":
        """With so many numbers in each column, whichever they are."""
        found = cls(len(counts))
        for column, count in enumerate(counts):
            made_up = np.arange(min(count, MAX_DISTINCT + 1), dtype=np.int64)
            found._waiting.append(column << _HASH_BITS | made_up)
        return found

    def hashes(self, column: int) -> Array | None:
        """None if there are over MAX_DISTINCT."""
        self._merge()
        start, stop = np.searchsorted(self._cells, np.array([column, column + 1]) << _HASH_BITS)
        return None if self._has_many[column] else self._cells[start:stop] % (1 << _HASH_BITS)

    def counts(self) -> Array:
        """0 where there are too many."""
        self._merge()
        return np.bincount(self._cells >> _HASH_BITS, minlength=len(self._has_many))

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
        cells = columns << _HASH_BITS | hashes_of(numbers)
        self._add(np.sort(cells[~np.isnan(numbers)]))

    def __iadd__(self, other: "Distinct") -> "Distinct":
        self._has_many |= other._has_many
        for cells in other._cells, *other._waiting:
            self._add(cells)
        return self

    def _add(self, more: Array) -> None:
        self._waiting.append(more[~self._has_many[more >> _HASH_BITS]])
        if sum(map(len, self._waiting)) > len(self._cells):
            self._merge()

    def _merge(self) -> None:
        if not self._waiting:
            return
        cells, self._waiting = np.concatenate([self._cells, *self._waiting]), []
        cells.sort(kind="stable")  # the kind that merges what is in order already
        self._cells = np.concatenate([cells[:1], cells[1:][cells[1:] != cells[:-1]]])
        self._has_many |= self.counts() > MAX_DISTINCT
        self._cells = self._cells[~self._has_many[self._cells >> _HASH_BITS]]
