"""Learning from labelled tables that are larger than memory. docs/learning.md is its guide.

>>> model = NaiveBayes().fit("train/*.csv", label="class")
>>> evaluate(model, "test.csv").accuracy
"""

from typing import TYPE_CHECKING, Any

from minimr.ml.bayes import train_bayes
from minimr.ml.bridge.java import Weka
from minimr.ml.dataset import DataSet
from minimr.ml.evaluation import cross_validate, evaluate
from minimr.ml.loading import load
from minimr.ml.metrics import Evaluation
from minimr.ml.model import Learner, Model
from minimr.ml.modelfile import inspect
from minimr.ml.plots import Plot
from minimr.ml.schema import Column, Rows, Schema
from minimr.ml.stratification import stratify

if TYPE_CHECKING:
    from minimr.ml.estimators import BaggedEnsemble, NaiveBayes

__all__ = [
    "BaggedEnsemble",
    "Column",
    "DataSet",
    "Evaluation",
    "Learner",
    "Model",
    "NaiveBayes",
    "Plot",
    "Rows",
    "Schema",
    "Weka",
    "cross_validate",
    "evaluate",
    "inspect",
    "load",
    "stratify",
    "train_bayes",
]


def __getattr__(name: str) -> Any:
    if name not in ("BaggedEnsemble", "NaiveBayes"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from minimr.ml import estimators  # scikit-learn takes a second to load

    return getattr(estimators, name)
