"""How good predictions are, from counts that add up across batches and folds."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minimr.ml.reading.cells import Array

_Z_95 = 1.959963984540054
_CURVE_POINTS = 1_000


class Ranking:
    """For each class, a histogram of its scores among the rows out of it, and among those in it.

    A score is asinh of the log odds, which tells apart probabilities very near 0 or 1.
    """

    def __init__(self, classes: int) -> None:
        self._steps = max(64, min(4096, (1 << 16) // classes))  # to a unit of score
        self.counts = np.zeros((classes, 2, 12 * self._steps), np.int64)

    def add(self, probabilities: Array, y: Array) -> None:
        with np.errstate(divide="ignore"):
            log_odds = np.log(probabilities) - np.log1p(-np.minimum(probabilities, 1))
        scores = np.arcsinh(np.clip(log_odds, -750, 40)) + 7.5  # from 0 to 12
        histograms = np.tile(2 * np.arange(len(self.counts)), (len(y), 1))
        histograms[np.arange(len(y)), y] += 1
        bins = histograms * self.counts.shape[2] + np.rint(scores * self._steps).astype(np.int64)
        np.add.at(self.counts.reshape(-1), bins.ravel(), 1)

    def curve(self, label: int) -> "Curve | None":
        """None unless there are rows both in the class and out of it."""
        if not self.counts[label].any(axis=1).all():
            return None
        totals = np.pad(self.counts[label, :, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
        false, true = totals / totals[:, -1:]
        kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _CURVE_POINTS)))
        return Curve(float(np.trapezoid(true, false)), false[kept], true[kept])


class Curve(NamedTuple):
    """The ROC curve of one class against the rest."""

    area: float
    false_positive_rate: Array
    true_positive_rate: Array


class ClassScores(NamedTuple):
    name: str
    rows: int
    precision: float
    recall: float
    f1: float
    auc: float | None


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """
    confusion   rows by actual class, and columns by predicted class
    majority    the class with the most training rows
    notes       counts of the rows left out, and of the values not seen in training
    """

    classes: Sequence[str]
    confusion: Array
    majority: int
    log_loss: float | None
    curves: Sequence[Curve | None]
    notes: dict[str, int | float]
    fold_accuracies: Sequence[float] = ()

    @property
    def rows(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return int(self.confusion.trace()) / self.rows

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        pull, right = _Z_95**2 / self.rows, self.accuracy
        half = math.sqrt(pull * right * (1 - right) + pull**2 / 4) / (1 + pull)
        middle = (right + pull / 2) / (1 + pull)
        return max(0, middle - half), min(1, middle + half)

    @property
    def baseline(self) -> float:
        """The accuracy of always predicting the majority class."""
        return int(self.confusion[self.majority].sum()) / self.rows

    @property
    def kappa(self) -> float | None:
        actual, predicted = (self.confusion.sum(axis) / self.rows for axis in (1, 0))
        chance = float(actual @ predicted)
        return None if chance == 1 else (self.accuracy - chance) / (1 - chance)

    @property
    def auc(self) -> float | None:
        """The mean over the classes that have one."""
        areas = [curve.area for curve in self.curves if curve]
        return sum(areas) / len(areas) if areas else None

    @property
    def by_class(self) -> list[ClassScores]:
        """A ratio with nothing below the line is 0."""
        right, actual, said = (
            self.confusion.diagonal(),
            self.confusion.sum(1),
            self.confusion.sum(0),
        )
        ratios = (right / np.maximum(below, 0.5) for below in (said, actual, (said + actual) / 2))
        areas = [curve.area if curve else None for curve in self.curves]
        columns = self.classes, actual.tolist(), *(ratio.tolist() for ratio in ratios), areas
        return [ClassScores(*scores) for scores in zip(*columns, strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        names = "rows", "accuracy", "interval", "baseline", "kappa", "log_loss", "auc"
        return {name: getattr(self, name) for name in names} | {
            "classes": [scores._asdict() for scores in self.by_class],
            "confusion": self.confusion.tolist(),
            "fold_accuracies": list(self.fold_accuracies),
            "notes": self.notes,
        }
