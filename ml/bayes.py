"""Naive Bayes, from one pass's statistics: normal for numbers, counts for nominal values."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from minimr import UsageError
from minimr.ml.dataset import DataSet, opened
from minimr.ml.model import Model, check_learnable
from minimr.ml.moments import Moments
from minimr.ml.reading.cells import Array
from minimr.ml.schema import Schema
from minimr.ml.statistics import Statistics

NAME = "naive-bayes"
_SMALLEST = 1e-300  # stands in for 0 under a logarithm or a division
_CELLS_IN_CACHE = 1 << 15


class Parameters(msgspec.Struct):
    """By class, and then by numeric column; `nominal` is by column, class and value."""

    prior: list[float]
    mean: list[list[float]]
    variance: list[list[float]]
    nominal: list[list[list[float]]]


class BayesModel(Model):
    kind = NAME

    def __init__(self, schema: Schema, parameters: Parameters) -> None:
        super().__init__(schema, NAME)
        shape = len(schema.classes), len(schema.request.numeric)
        self.prior = np.reshape(parameters.prior, shape[0])
        self.mean = np.reshape(parameters.mean, shape)
        self.variance = np.reshape(parameters.variance, shape)
        sizes = [len(column.values) for column in schema.features if column.kind == "nominal"]
        tables = zip(parameters.nominal, sizes, strict=True)
        self.nominal = [np.reshape(table, (shape[0], size)) for table, size in tables]
        # A column that all classes share tells nothing, and a far cell in it would swamp the rest.
        telling = (self.mean != self.mean[0]).any(0) | (self.variance != self.variance[0]).any(0)
        self._telling = np.flatnonzero(schema.is_numeric)[telling]
        mean, variance = self.mean.compress(telling, 1), self.variance.compress(telling, 1)
        self._normals = mean, variance**-0.5, np.log(variance)
        # The last row, of zeros, is for a missing value.
        self._logs = [np.pad(_log(table.T), ((0, 1), (0, 0))) for table in self.nominal]

    def probabilities(self, x: Array) -> Array:
        scores = np.tile(_log(self.prior), (len(x), 1))
        step = max(1, _CELLS_IN_CACHE // max(1, len(self._telling)))
        numbers = x if len(self._telling) == x.shape[1] else x[:, self._telling]
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            scores[rows] += self._log_densities(np.ascontiguousarray(numbers[rows]))
        for codes, logs in zip(x.T[~self.schema.is_numeric], self._logs, strict=True):
            scores += logs[np.where(np.isnan(codes), -1, codes).astype(np.int64)]
        odds: Array = np.exp(scores - scores.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def _log_densities(self, numbers: Array) -> Array:
        is_missing = np.isnan(numbers)
        has_gaps = is_missing.any()
        found, scaled = np.empty((len(numbers), len(self.prior))), np.empty_like(numbers)
        for label, (mean, scale, logs) in enumerate(zip(*self._normals, strict=True)):
            np.subtract(numbers, mean, out=scaled)
            scaled *= scale
            if has_gaps:
                scaled[is_missing] = 0
            constant = np.einsum("ij,j->i", ~is_missing, logs) if has_gaps else logs.sum()
            found[:, label] = np.einsum("ij,ij->i", scaled, scaled) + constant
        densities: Array = np.minimum(found, np.finfo(float).max) / -2
        return densities

    def stored(self) -> tuple[Any, list[bytes]]:
        tables = [table.tolist() for table in self.nominal]
        numeric = self.mean.tolist(), self.variance.tolist()
        return Parameters(self.prior.tolist(), *numeric, tables), []


def _log(probabilities: Array) -> Array:
    logs: Array = np.log(np.maximum(probabilities, _SMALLEST))
    return logs


@dataclasses.dataclass(frozen=True)
class Bayes:
    """The learner. `NaiveBayes` describes its settings."""

    smoothing: str = "floor"
    alpha: float = 1.0
    var_smoothing: float = 1e-9

    def __post_init__(self) -> None:
        if self.smoothing not in ("floor", "sklearn"):
            raise UsageError(f'smoothing must be "floor" or "sklearn", not {self.smoothing!r}')
        for name in "alpha", "var_smoothing":
            value = getattr(self, name)
            if not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
                raise UsageError(f"{name} must be a number of 0 or more, not {value!r}")

    def train(self, data: DataSet) -> BayesModel:
        check_learnable(data)
        return self.from_statistics(data.schema, data.statistics(), data.class_rows)

    def from_statistics(
        self, schema: Schema, found: Statistics, class_weights: Sequence[float]
    ) -> BayesModel:
        moments = found.moments_of(schema.classes, schema.request.numeric)
        pooled, is_known = moments.pooled(), moments.known > 0
        mean = np.where(is_known, moments.mean, pooled.mean)
        variance = np.where(is_known, moments.variance, pooled.variance)
        places = found.places(schema.request.numeric)
        is_constant = ~(found.low[places] < found.high[places])
        prior = np.array(class_weights, float)
        if self.smoothing == "sklearn":
            variance += self.var_smoothing * pooled.variance.max(initial=0)
        else:
            variance = np.maximum(variance, (_precision(found, places, pooled) / 6) ** 2)
            prior += 1
        # Rounding must not make the classes seem to differ on a column that has one value.
        mean[:, is_constant], variance[:, is_constant] = pooled.mean[is_constant], 1
        nominal = [
            self._frequencies(found.nominal[column.name].table(schema.classes, column.values))
            for column in schema.features
            if column.kind == "nominal"
        ]
        numeric = mean.tolist(), np.maximum(variance, _SMALLEST).tolist()
        return BayesModel(schema, Parameters((prior / prior.sum()).tolist(), *numeric, nominal))

    def _frequencies(self, counts: Array) -> list[list[float]]:
        counts += max(self.alpha, _SMALLEST)
        return list((counts / counts.sum(axis=1, keepdims=True)).tolist())


def train_bayes(data: Any, label: str | int | None = None, **options: Any) -> BayesModel:
    """What `NaiveBayes().fit` learns, without loading scikit-learn. `options` are a `DataSet`'s."""
    with opened(data, label=label, **options) as rows:
        return Bayes().train(rows)


def _precision(found: Statistics, places: Array, pooled: Moments) -> Array:
    """The mean gap between a column's distinct numbers. Where they are many, all are distinct."""
    distinct = found.distinct.counts()[places]
    gaps = np.where(distinct > 0, distinct, pooled.known) - 1
    precision: Array = np.maximum(0, found.high[places] - found.low[places]) / np.maximum(gaps, 1)
    return precision
