"""Judging a model on test rows, or a learner by cross-validation."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

import minimr
from minimr.extend import brief
from minimr.ml.dataset import DataSet, opened
from minimr.ml.metrics import Evaluation, Ranking
from minimr.ml.model import Learner, Model
from minimr.ml.reading.cells import Array
from minimr.ml.schema import Rows, Schema

_EPSILON = np.finfo(float).eps  # the least probability that log loss counts, as in scikit-learn


def evaluate(
    model: Any,
    data: Any,
    *,
    probabilities: bool = True,
    skip_unknown_labels: bool = False,
    **options: Any,
) -> Evaluation:
    """Test a model, or a fitted estimator, on labelled data. `options` are a `DataSet`'s.

    Without `probabilities` there is no log loss or AUC, and a vote can stop early.
    """
    if not isinstance(model := getattr(model, "model_", model), Model):
        raise minimr.UsageError(f"expected a model or a fitted estimator, not {brief(model)}")
    with opened(data, **options) as test:
        totals = _Totals(model.schema, probabilities)
        totals.add(model, test, skip_unknown_labels)
        return totals.evaluation()


def cross_validate(
    learner: Learner, data: Any, folds: int = 10, *, probabilities: bool = True, **options: Any
) -> Evaluation:
    """Each row is tested once, by a model that was trained on the other folds."""
    if not hasattr(learner, "train"):
        raise minimr.UsageError(
            f"{brief(learner)} cannot train on files; put it in a BaggedEnsemble"
        )
    with opened(data, **options) as whole:
        totals = _Totals(whole.cache().schema, probabilities)
        accuracies = [totals.add(learner.train(rest), fold) for rest, fold in whole.folds(folds)]
        return totals.evaluation(accuracies)


class _Scoring(minimr.Job):
    reduce = minimr.Sum

    def __init__(self, probabilities: bool) -> None:
        self._probabilities = probabilities

    def map_batch(self, path: str, rows: Rows) -> Iterator[tuple[Any, Any]]:
        model: Model = minimr.task().broadcast
        if self._probabilities:
            found = model.probabilities(rows.x)
            predicted, of_actual = model.likeliest(found), found[np.arange(len(rows)), rows.y]
            yield "loss", -np.log(np.clip(of_actual, _EPSILON, 1 - _EPSILON)).sum()
            self._ranking.add(found, rows.y)
        else:
            predicted = model.classify(rows.x)
        classes = len(model.schema.classes)
        cells, counts = np.unique(rows.y * classes + predicted, return_counts=True)
        yield np.divmod(cells, classes), counts

    def setup(self) -> None:
        self._ranking = Ranking(len(minimr.task().broadcast.schema.classes))

    def teardown(self) -> Iterator[tuple[int, Array]]:
        if self._probabilities:
            yield from enumerate(self._ranking.counts)


class _Totals:
    def __init__(self, schema: Schema, probabilities: bool) -> None:
        self._schema, self._probabilities = schema, probabilities
        self._confusion = np.zeros((len(schema.classes),) * 2, np.int64)
        self._loss = 0.0
        self._ranking = Ranking(len(schema.classes))
        self._notes: Counter[str] = Counter()

    def add(self, model: Model, test: DataSet, skip_unknown_labels: bool = False) -> float:
        """Returns the accuracy on these rows."""
        job, confusion = _Scoring(self._probabilities), np.zeros_like(self._confusion)
        options = {"labels": True, "skip_unknown_labels": skip_unknown_labels}
        with model.run(test, job, activity="evaluating", **options) as result:
            for key, value in result:
                if key == "loss":
                    self._loss += value
                elif isinstance(key, tuple):
                    confusion[key] = value
                else:
                    self._ranking.counts[key] += value
        self._notes.update(result.counters)
        if not confusion.any():
            why = "".join(f"; {count:,} {note}" for note, count in self._notes.items())
            raise minimr.InputError(f"{test.table.name} has no rows to test on{why}")
        self._confusion += confusion
        return float(confusion.trace() / confusion.sum())

    def evaluation(self, fold_accuracies: list[float] | None = None) -> Evaluation:
        classes = self._schema.classes
        return Evaluation(
            classes,
            self._confusion,
            int(np.argmax(self._schema.class_rows)),
            self._loss / int(self._confusion.sum()) if self._probabilities else None,
            list(map(self._ranking.curve, range(len(classes)))),
            dict(self._notes),
            fold_accuracies or (),
        )
