"""The learners as scikit-learn estimators, which fit on files as well as on arrays."""

import abc
import os
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from minimr import UsageError
from minimr.ml import frames
from minimr.ml.bayes import Bayes
from minimr.ml.bridge.bagging import Bagging
from minimr.ml.bridge.voting import Vote
from minimr.ml.dataset import DataSet, opened
from minimr.ml.evaluation import evaluate
from minimr.ml.model import Learner, Model
from minimr.ml.reading.cells import Array, canonical
from minimr.ml.schema import Column
from minimr.ml.stratification import DEFAULT_GROUP_SIZE


def _is_stored(data: Any) -> bool:
    return isinstance(data, DataSet) or frames.names_files(data)


def _holds_text(frame: Any, label: Column) -> bool:
    names = frames.column_names(frame) or []
    cells: Any = np.asarray(frame[label.name]) if label.name in names else []
    return any(isinstance(cell, str) for cell in cells[:100])


class _Estimator(ClassifierMixin, BaseEstimator, abc.ABC):  # type: ignore[misc]
    @abc.abstractmethod
    def _learner(self) -> Learner: ...

    def train(self, data: DataSet) -> Model:
        """A model, with no change to this estimator."""
        return self._learner().train(data)

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """`X` is an array or data frame, and `y` its labels; or `X` is files, a data frame or a
        `DataSet`, and `y` (or `label`) names the label's column. `options` are a `DataSet`'s.
        """
        learner = self._learner()
        if _is_stored(X) or isinstance(y, str | int) or "label" in options:
            with opened(X, **{"label": y} | options) as data:
                self.model_ = learner.train(data)
            if frames.column_names(X) and _holds_text(X, label := self.model_.schema.label):
                self.model_.classes_ = np.array(label.values, object)
            for stale in "n_features_in_", "feature_names_in_":
                self.__dict__.pop(stale, None)
        else:
            self.model_ = self._fit_arrays(learner, X, y, options)
        self.classes_ = self.model_.classes_
        return self

    def _fit_arrays(self, learner: Learner, X: Any, y: Any, options: dict[str, Any]) -> Model:
        X = self._checked(X, reset=True)
        assert_all_finite(y := column_or_1d(y, warn=True), input_name="y")
        check_consistent_length(X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        names = canonical(pa.array(list(map(str, classes.tolist()))))
        table, label = frames.for_training(X), "label"
        while label in map(str.casefold, table.schema.names):
            label += "_"
        table = table.append_column(label, names.take(codes))
        with DataSet(table, label, classes=names.to_pylist(), **options) as data:
            if len(data.schema.classes) < len(classes):
                raise UsageError("y has labels that are blank, or that differ only in spaces")
            model = learner.train(data)
        model.classes_ = classes
        return model

    def _checked(self, X: Any, reset: bool) -> Any:
        """Text is as welcome as numbers, and columns with names may come in any order."""
        if frames.column_names(X):
            return validate_data(self, X, skip_check_array=True) if reset else X
        has_text = np.asarray(X).dtype.kind in "OU" and any(
            isinstance(cell, str) for cell in np.asarray(X).flat
        )
        checks = {"dtype": None if has_text else "numeric", "ensure_all_finite": "allow-nan"}
        return validate_data(self, X, reset=reset, **checks)

    def predict(self, X: Any, **options: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict(X if _is_stored(X) else self._checked(X, False), **options)

    def predict_proba(self, X: Any, **options: Any) -> Array:
        check_is_fitted(self)
        return self.model_.predict_proba(X if _is_stored(X) else self._checked(X, False), **options)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy. Without `y`, the labels are in `X`."""
        if y is not None:
            return float(super().score(X, y, sample_weight))
        check_is_fitted(self)
        return evaluate(self.model_, X, probabilities=False).accuracy

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        check_is_fitted(self)
        self.model_.save(path, overwrite)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class NaiveBayes(_Estimator):
    """Naive Bayes for numeric and nominal columns with missing cells, in one pass.

    smoothing       "floor" keeps a standard deviation above a sixth of the gap between a column's
                    distinct numbers, and adds a row to each class's prior; "sklearn" does as
                    GaussianNB does
    alpha           added to the count of each nominal value in each class
    var_smoothing   for "sklearn": the share of the largest variance that is added to all

    >>> NaiveBayes().fit("train.csv", label="class").score("test.csv")
    """

    def __init__(self, smoothing: str = "floor", alpha: float = 1.0, var_smoothing: float = 1e-9):
        self.smoothing = smoothing
        self.alpha = alpha
        self.var_smoothing = var_smoothing

    def _learner(self) -> Bayes:
        return Bayes(self.smoothing, self.alpha, self.var_smoothing)


class BaggedEnsemble(_Estimator):
    """One copy of `learner` for each stratified group of about `group_size` rows.

    learner      a scikit-learn classifier or pipeline, a `Weka`, or a `NaiveBayes`
    voting       "hard" counts the members' classes, and "soft" adds their probabilities
    stop_early   stop a row's vote once the other members could not change it
    confidence   or sooner: once they would leave it with this probability, such as 0.99
    prune        the share of members to drop: those that do worst on a held-out tenth of the rows

    >>> BaggedEnsemble(DecisionTreeClassifier()).fit("train/*.csv", label="class")
    """

    def __init__(
        self,
        learner: Any,
        group_size: int = DEFAULT_GROUP_SIZE,
        *,
        voting: str = "hard",
        stop_early: bool = True,
        confidence: float | None = None,
        prune: float = 0.0,
    ) -> None:
        self.learner = learner
        self.group_size = group_size
        self.voting = voting
        self.stop_early = stop_early
        self.confidence = confidence
        self.prune = prune

    def _learner(self) -> Bagging:
        member = self.learner._learner() if isinstance(self.learner, NaiveBayes) else self.learner
        vote = Vote(self.voting, self.confidence, self.stop_early)
        return Bagging(member, self.group_size, vote, self.prune)
