"""Members in the style of scikit-learn: anything with `fit(X, y)` and `predict(X)`.

scikit-learn takes a second to load, and a driver that only passes a model on does not need it.
"""

import pickle
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pyarrow as pa

from minimr import UsageError
from minimr.extend import brief
from minimr.ml.bridge.members import Library
from minimr.ml.dataset import DataSet
from minimr.ml.reading.cells import Array, canonical
from minimr.ml.schema import FEW_VALUES, Rows

# These turn every input into 32-bit floats, which is better done once than by each member.
_SINGLE_PRECISION = ("sklearn.tree.", "sklearn.ensemble._forest")


def check(learner: Any, voting: str) -> None:
    if isinstance(learner, type) or not (hasattr(learner, "fit") and hasattr(learner, "predict")):
        raise UsageError(
            f"a learner must be an object with fit and predict, such as DecisionTreeClassifier(), "
            f"not {brief(learner)}"
        )
    name, tags = type(learner).__name__, _tags(learner)
    if tags and tags.estimator_type not in ("classifier", None):
        raise UsageError(f"{name} is a {tags.estimator_type}; choose a classifier")
    if voting == "soft" and not hasattr(learner, "predict_proba"):
        raise UsageError(f"{name} gives no probabilities, so it needs hard voting")


def _tags(learner: Any) -> Any:
    from sklearn.utils import get_tags

    return get_tags(learner) if hasattr(learner, "__sklearn_tags__") else None


def _unchecked() -> Any:
    """Rows were checked as they were read, and need not be again by each member."""
    import sklearn

    return sklearn.config_context(assume_finite=True)


class _Member(NamedTuple):
    learner: Any
    classes: Array  # those that it met
    by_leaf: Array | None  # a tree's answers: its `predict` spends longer on checks than on rows


class Scikit(Library):
    name = "scikit-learn"

    @classmethod
    def for_training(cls, learner: Any, data: DataSet) -> "Scikit":
        schema, tags, fill = data.schema, _tags(learner), None
        if not (tags and tags.input_tags.allow_nan):
            moments = data.statistics().moments_of(schema.classes, schema.request.numeric)
            fill = moments.pooled().mean.tolist()
        is_single = type(learner).__module__.startswith(_SINGLE_PRECISION)
        return cls(schema, {"fill": fill, "dtype": "float32" if is_single else "float64"})

    @property
    def dtype(self) -> str:
        return str(self.settings["dtype"])

    def prepare(self, x: Array, order: Any = "C") -> Array:
        """The numeric columns, and then a column of 0 and 1 for each nominal value."""
        is_numeric, fill = self.schema.is_numeric, self.settings["fill"]
        numbers = x if is_numeric.all() else x[:, is_numeric]
        if fill is not None and (is_missing := np.isnan(numbers)).any():
            numbers = np.where(is_missing, fill, numbers)
        sizes = [min(len(c.values), FEW_VALUES) for c in self.schema.features if c.values]
        start = numbers.shape[1]
        prepared = np.zeros((len(x), start + sum(sizes)), self.dtype, order)
        prepared[:, :start] = numbers
        for codes, size in zip(x.T[~is_numeric], sizes, strict=True):
            rows = np.flatnonzero(codes < size)
            prepared[rows, start + codes[rows].astype(np.int64)] = 1
            start += size
        return prepared

    def fit(self, learner: Any, rows: Rows, weights: Array | None, seed: int) -> bytes:
        from sklearn.base import clone
        from sklearn.pipeline import Pipeline
        from sklearn.utils.validation import has_fit_parameter

        member = clone(learner, safe=False)
        for name, value in member.get_params().items() if hasattr(member, "get_params") else ():
            if name.endswith("random_state") and value is None:
                member.set_params(**{name: seed})
            elif name.endswith("class_weight") and isinstance(value, dict):
                member.set_params(**{name: {self._code(k): weight for k, weight in value.items()}})
        last, prefix = member, ""
        while isinstance(last, Pipeline):
            prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
        is_weighted = weights is not None and has_fit_parameter(last, "sample_weight")
        # A tree searches one column at a time.
        x = self.prepare(rows.x, "F" if self.dtype == "float32" else "C")
        member.fit(x, rows.y, **({f"{prefix}sample_weight": weights} if is_weighted else {}))
        return bytes(cloudpickle.dumps((member, np.unique(rows.y))))

    def _code(self, label: Any) -> int:
        if (name := canonical(pa.array([str(label)]))[0].as_py()) not in self.schema.classes:
            raise UsageError(f"class_weight names {label!r}, which is not one of the classes")
        return self.schema.classes.index(name)

    def load(self, member: bytes) -> _Member:
        from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

        learner, classes = pickle.loads(member)
        if type(learner) not in (DecisionTreeClassifier, ExtraTreeClassifier):
            return _Member(learner, getattr(learner, "classes_", classes), None)
        return _Member(learner, classes, classes[learner.tree_.value[:, 0].argmax(axis=1)])

    def classify(self, member: _Member, prepared: Array) -> Array:
        if member.by_leaf is not None:
            found: Array = member.by_leaf[member.learner.tree_.apply(prepared)]
            return found
        with _unchecked():
            return np.asarray(member.learner.predict(prepared), np.int64).reshape(len(prepared))

    def probabilities(self, member: _Member, prepared: Array) -> Array:
        found = np.zeros((len(prepared), len(self.schema.classes)))
        with _unchecked():
            found[:, member.classes] = member.learner.predict_proba(prepared)
        return found
