"""The count, mean and spread of each column's numbers in each class."""

from typing import Any, NamedTuple

import numpy as np

from minimr.ml.reading.cells import Array


class Moments(NamedTuple):
    """Arrays of one shape. Unlike sums of squares, these keep their digits far from zero."""

    known: Array  # how many numbers there are
    mean: Array
    squares: Array  # the sum of squared distances from the mean

    def merged(self, other: "Moments") -> "Moments":
        known, gap = self.known + other.known, other.mean - self.mean
        share = other.known / np.maximum(known, 1)
        squares = self.squares + other.squares + gap * gap * self.known * share
        return Moments(known, self.mean + gap * share, squares)

    def pooled(self) -> "Moments":
        """Over all the classes."""
        known = self.known.sum(0)
        mean = (self.known * self.mean).sum(0) / np.maximum(known, 1)
        return Moments(known, mean, (self.squares + self.known * (self.mean - mean) ** 2).sum(0))

    @property
    def variance(self) -> Array:
        variance: Array = self.squares / np.maximum(self.known, 1)
        return variance


def of_dense(by_class: Array, sizes: Array) -> Moments:
    """`by_class` is (columns, rows), with each class's rows together. It is overwritten."""
    starts = np.cumsum(sizes) - sizes
    sums, known = np.add.reduceat(by_class, starts, axis=1), np.tile(sizes, (len(by_class), 1))
    if has_gaps := np.isnan(sums).any():
        is_missing = np.isnan(by_class)
        by_class[is_missing] = 0
        known -= np.add.reduceat(is_missing, starts, axis=1, dtype=np.int64)
        sums = np.add.reduceat(by_class, starts, axis=1)
    mean = sums / np.maximum(known, 1)
    by_class -= np.repeat(mean, sizes, axis=1)
    if has_gaps:
        by_class[is_missing] = 0
    by_class *= by_class
    return Moments(known.T, mean.T, np.add.reduceat(by_class, starts, axis=1).T)


def of_sparse(numbers: Any, classes: Array, sizes: Array) -> Moments:
    """`numbers` is (columns, rows) in SciPy's COO form, and `classes` has each row's."""
    shape = len(sizes), numbers.shape[0]
    cells, is_missing = classes[numbers.col] * shape[1] + numbers.row, np.isnan(numbers.data)

    def total(of: Array) -> Array:
        return np.bincount(cells, np.where(is_missing, 0, of), shape[0] * shape[1]).reshape(shape)

    zeros = sizes[:, None] - np.bincount(cells, None, shape[0] * shape[1]).reshape(shape)
    known = zeros + total(np.ones(1))
    mean = total(numbers.data) / np.maximum(known, 1)
    squares = total((numbers.data - mean.reshape(-1)[cells]) ** 2)
    return Moments(known, mean, squares + zeros * mean**2)
