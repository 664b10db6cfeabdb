"""The two halves of any way of learning: a learner trains on a data set, and leaves a model."""

import abc
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Protocol

import cloudpickle
import numpy as np
from msgspec.structs import replace

import minimr
from minimr import InputError, UsageError, extend
from minimr.ml import frames, modelfile
from minimr.ml.dataset import DataSet, opened
from minimr.ml.feed import UNSEEN
from minimr.ml.reading.cells import Array
from minimr.ml.schema import Rows, Schema


class Model(abc.ABC):
    """A subclass supplies `probabilities`. In it and the like, `x` is as in `Rows`."""

    kind: ClassVar[str] = "pickle"

    def __init__(self, schema: Schema, learner: str | None = None) -> None:
        self.schema, self.learner = schema, learner or type(self).__name__
        self.classes_ = _typed(schema.classes)

    @abc.abstractmethod
    def probabilities(self, x: Array) -> Array:
        """(rows, classes), in the order of `schema.classes`."""

    def classify(self, x: Array) -> Array:
        """Each row's class, as its place in `schema.classes`."""
        return self.likeliest(self.probabilities(x))

    def likeliest(self, probabilities: Array) -> Array:
        """A tie goes to the class with the most training rows, and then to the first."""
        order = np.argsort(-np.array(self.schema.class_rows), kind="stable")
        best: Array = order[probabilities[:, order].argmax(axis=1)]
        return best

    def predict(self, data: Any, **options: Any) -> Array:
        """One of `classes_` for each row of an array, a data frame, or files."""
        predicted: Array = self.classes_[self._apply("classify", data, options).astype(np.int64)]
        return predicted

    def predict_proba(self, data: Any, **options: Any) -> Array:
        return self._apply("probabilities", data, options).reshape(-1, len(self.classes_))

    def _apply(self, method: str, data: Any, options: dict[str, Any]) -> Array:
        if isinstance(data, DataSet) or frames.names_files(data):
            with opened(data, **options) as rows, self.run(rows, _Applying(method)) as result:
                found, notes = [batch for _, batch in result], result.counters
        else:
            request = replace(self.schema.request, label=None, optional=self.schema.label.name)
            x = self.schema.features_of(frames.parse(data, request), unseen := Counter[str]())
            found = [getattr(self, method)(x)] if len(x) else []
            notes = {UNSEEN.format(name): count for name, count in unseen.items()}
        for note, count in notes.items():
            warnings.warn(f"{count:,} {note}", stacklevel=3)
        return np.concatenate(found or [np.empty(0)])

    def run(self, data: DataSet, job: minimr.Job, **options: Any) -> minimr.Result:
        """Run a job over rows that match this model, which is its `task().broadcast`."""
        options = {"labels": False, "activity": "predicting", "task_timeout": None, **options}
        return data.run(job, schema=self.schema, broadcast=self, **options)

    def save(
        self, path: str | os.PathLike[str] | extend.OutputFile, overwrite: bool = False
    ) -> None:
        output = path if isinstance(path, extend.OutputFile) else extend.OutputFile(path, overwrite)
        state, parts = self.stored()
        fields = self.kind, self.learner, self.schema, self.classes_.tolist(), state, len(parts)
        modelfile.write(output, modelfile.Manifest(modelfile.VERSION, *fields), parts)

    def stored(self) -> tuple[Any, list[bytes]]:
        """What goes into the file: as JSON, and as parts that must be signed."""
        return None, [cloudpickle.dumps(self)]


def _typed(classes: Sequence[str]) -> Array:
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes):
        return np.array(list(map(int, classes)))
    if sorted(name.lower() for name in classes) == ["false", "true"]:
        return np.array([name.lower() == "true" for name in classes])
    return np.array(classes, object)


class Learner(Protocol):
    def train(self, data: DataSet) -> Model: ...


class _Applying(minimr.Job):
    def __init__(self, method: str) -> None:
        self._method = method

    def map_batch(self, path: str, rows: Rows) -> Iterator[tuple[None, list[Array]]]:
        yield None, [getattr(minimr.task().broadcast, self._method)(rows.x)]


def check_learnable(data: DataSet) -> None:
    schema, name = data.schema, data.table.name
    if len(schema.classes) == 1:
        raise UsageError(
            f"{name} has one class, {schema.classes[0]!r}, in the label {schema.label.name!r}, "
            "so there is nothing to learn; is --label right?"
        )
    if not schema.features:
        why = "".join(f"; {c.name!r} is left out as {c.note}" for c in schema.columns[:5] if c.note)
        raise InputError(f"{name} has no column to learn from, besides the label{why}")
