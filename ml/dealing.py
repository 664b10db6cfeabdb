"""Dealing rows into groups, folds and test sets, with no task seeing more than its own split.

The rows of each class are shuffled, and the classes are laid end to end. That gives each row a
*place*, which follows from its class and from how many rows of that class precede it in the
input. Dealing places in turn then gives every hand its share of every class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minimr import UsageError
from minimr.ml.reading.cells import Array

_ROUNDS = 6
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Placer:
    """Places the rows of one split. `before` counts each class's rows in the earlier splits."""

    def __init__(self, class_rows: Sequence[int], before: Array, seed: int) -> None:
        self._sizes, self._seen = np.array(class_rows), np.array(before)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._half_bits = np.array([((n - 1).bit_length() + 1) // 2 for n in class_rows], np.uint64)
        self._keys = np.random.default_rng(seed).integers(0, 1 << 63, (_ROUNDS, len(before)), "u8")

    def places(self, y: Array) -> Array:
        counts, order = np.bincount(y, minlength=len(self._seen)), np.argsort(y, kind="stable")
        ranks = np.empty(len(y), np.int64)
        ranks[order] = np.arange(len(y)) + np.repeat(self._seen - counts.cumsum() + counts, counts)
        self._seen += counts
        # A shuffle of the next power of four, applied until it lands within the class.
        outside = np.arange(len(y))
        while len(outside):
            ranks[outside] = self._feistel(ranks[outside], y[outside])
            outside = outside[ranks[outside] >= self._sizes[y[outside]]]
        places: Array = self._starts[y] + ranks
        return places

    def _feistel(self, ranks: Array, y: Array) -> Array:
        bits = self._half_bits[y]
        mask = (np.uint64(1) << bits) - np.uint64(1)
        left, right = ranks.astype(np.uint64) >> bits, ranks.astype(np.uint64) & mask
        for keys in self._keys:
            mixed = (right + keys[y]) * _MULTIPLIER
            mixed = (mixed ^ mixed >> np.uint64(32)) * _MULTIPLIER >> np.uint64(32)
            left, right = right, left ^ (mixed & mask)
        shuffled: Array = left << bits | right
        return shuffled


class Share(NamedTuple):
    """`taken` of every `of` places, evenly spread; or, with `rest`, all the others."""

    taken: int
    of: int
    phase: int = 0
    rest: bool = False

    def renumber(self, places: Array) -> Array:
        """How many places of the share lie before each of these."""
        taken = (places * self.taken + self.phase) // self.of
        renumbered: Array = places - taken if self.rest else taken
        return renumbered

    def holds(self, places: Array) -> Array:
        holds: Array = self.renumber(places + 1) > self.renumber(places)
        return holds


class Groups:
    """Stratified groups of about `size` rows. A class too small to reach them all is copied."""

    def __init__(self, class_rows: Sequence[int], size: int) -> None:
        if not (isinstance(size, int | np.integer) and size >= 1):
            raise UsageError(f"the group size must be a whole number of 1 or more, not {size!r}")
        self._sizes, rows = np.array(class_rows), sum(class_rows)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.count = max(1, round(rows / size))
        classes = int(np.count_nonzero(self._sizes))
        if self.count > 1 and classes > size:
            raise UsageError(
                f"the label has {classes:,} classes, and a group of {size:,} rows cannot hold one "
                "of each; raise --group-size, or check that --label names a column of classes"
            )
        self.copies = int(np.maximum(0, self.count - self._sizes[self._sizes > 0]).sum())
        self.rows_each = -(-(rows + self.copies) // self.count)

    def deal(self, places: Array, y: Array) -> tuple[Array, Array, Array]:
        """For each copy of a row: the row, its group, and how many copies it has."""
        sizes = self._sizes[y]
        copies = np.maximum(1, -((places - self._starts[y] - self.count) // sizes))
        rows = np.repeat(np.arange(len(y)), copies)
        laps = np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]
        return rows, (places[rows] + laps * sizes[rows]) % self.count, copies[rows]
