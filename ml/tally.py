"""How often each value of a nominal column occurs in each class, while the values are few."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from minimr.ml.reading.cells import Array, Coded

MAX_VALUES = 10_000
_CLASS_BITS = 32


class Tally:
    """Only the pairs that occur are held, each as one integer: its value's and class's numbers."""

    def __init__(self) -> None:
        self._values: dict[str, int] = {}
        self._classes: dict[str, int] = {}
        self._pairs, self._counts = np.empty((2, 0), np.int64)
        self.overflowed = False

    def add_rows(self, column: Coded, label: Coded) -> None:
        if self.overflowed:
            return
        values, classes = column.values.to_pylist(), label.values.to_pylist()
        cells = (column.codes.astype(np.int64) * len(classes) + label.codes)[column.codes >= 0]
        if len(values) * len(classes) <= len(cells):
            counts = np.bincount(cells)
            counts = counts[cells := np.flatnonzero(counts)]
        else:
            cells, counts = np.unique(cells, return_counts=True)
        self._add(values, classes, *np.divmod(cells, len(classes)), counts)

    def add_table(self, classes: Sequence[str], values: Sequence[str], table: Array) -> None:
        of_class, of_value = np.nonzero(table)
        self._add(values, classes, of_value, of_class, table[of_class, of_value])

    def __iadd__(self, other: "Tally") -> "Tally":
        self.overflowed |= other.overflowed
        self._add(list(other._values), list(other._classes), *other._sides(), other._counts)
        return self

    def by_value(self) -> Counter[str]:
        totals = np.bincount(self._sides()[0], self._counts).astype(np.int64)
        return Counter(dict(zip(self._values, totals.tolist(), strict=True)))

    def table(self, classes: Sequence[str], values: Sequence[str]) -> Array:
        """(classes, values), which must include all that were met."""
        of_value, of_class = self._sides()
        table = np.zeros((len(classes), len(values)))
        rows, columns = _places(self._classes, classes), _places(self._values, values)
        table[rows[of_class], columns[of_value]] = self._counts
        return table

    def _sides(self) -> tuple[Array, Array]:
        return self._pairs >> _CLASS_BITS, self._pairs & (1 << _CLASS_BITS) - 1

    def _add(
        self,
        values: Sequence[str],
        classes: Sequence[str],
        of_value: Array,
        of_class: Array,
        counts: Array,
    ) -> None:
        of_value = _renumbered(of_value, values, self._values)
        if self.overflowed or len(self._values) > MAX_VALUES:
            vars(self).update(vars(Tally()), overflowed=True)
            return
        more = of_value << _CLASS_BITS | _renumbered(of_class, classes, self._classes)
        pairs = np.concatenate([self._pairs, more])
        order = np.argsort(pairs, kind="stable")
        starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        self._pairs = pairs[order[starts]]
        self._counts = np.add.reduceat(np.concatenate([self._counts, counts])[order], starts)


def _renumbered(codes: Array, names: Sequence[str], numbers: dict[str, int]) -> Array:
    """From places in `names` to `numbers`, which gains those of them that it lacks."""
    used, new = np.flatnonzero(np.bincount(codes)), np.empty(len(names), np.int64)
    new[used] = [numbers.setdefault(names[code], len(numbers)) for code in used.tolist()]
    return new[codes]


def _places(names: Collection[str], among: Sequence[str]) -> Array:
    places = {name: place for place, name in enumerate(among)}
    return np.array([places[name] for name in names], np.int64)
