"""What the bridge needs from a library of learners."""

import abc
from typing import Any, ClassVar

import msgspec
import numpy as np

from minimr.ml import bayes
from minimr.ml.reading.cells import Array
from minimr.ml.schema import Rows, Schema
from minimr.ml.statistics import Statistics


class Library(abc.ABC):
    """Trains members, and asks them. `settings` is JSON, and goes into the model's file."""

    name: ClassVar[str]

    def __init__(self, schema: Schema, settings: Any = None) -> None:
        self.schema, self.settings = schema, settings

    @property
    def dtype(self) -> str:
        """The widest numbers that the members can use."""
        return "float64"

    @abc.abstractmethod
    def fit(self, learner: Any, rows: Rows, weights: Array | None, seed: int) -> bytes: ...

    @abc.abstractmethod
    def load(self, member: bytes) -> Any: ...

    def prepare(self, x: Array) -> Any:
        """Rows in the members' own form, made once for all of them."""
        return x

    def take(self, prepared: Any, rows: Array) -> Any:
        return prepared[rows]

    @abc.abstractmethod
    def probabilities(self, member: Any, prepared: Any) -> Array:
        """With a column for each of the schema's classes, whichever of them the member met."""

    def classify(self, member: Any, prepared: Any) -> Array:
        best: Array = self.probabilities(member, prepared).argmax(axis=1)
        return best


class OwnBayes(Library):
    name = bayes.NAME

    def fit(self, learner: bayes.Bayes, rows: Rows, weights: Array | None, seed: int) -> bytes:
        found = Statistics.empty(self.schema.request.numeric, self.schema.request.nominal)
        found.add_rows(self.schema.as_parsed(rows))
        class_weights = np.bincount(rows.y, weights, len(self.schema.classes)).tolist()
        parameters, _ = learner.from_statistics(self.schema, found, class_weights).stored()
        return msgspec.json.encode(parameters)

    def load(self, member: bytes) -> bayes.BayesModel:
        return bayes.BayesModel(self.schema, msgspec.json.decode(member, type=bayes.Parameters))

    def probabilities(self, member: bayes.BayesModel, prepared: Array) -> Array:
        return member.probabilities(prepared)
