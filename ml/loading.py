"""Models from their files, and learners from their names."""

import importlib
import os
import pickle
from typing import Any

import msgspec
import numpy as np

from minimr import UsageError, extend
from minimr.ml import bayes, modelfile
from minimr.ml.bridge.java import Weka
from minimr.ml.bridge.voting import Ensemble
from minimr.ml.model import Model


def load(path: str | os.PathLike[str], trust: bool = False) -> Model:
    """A saved model. Without `trust`, one that could run code loads only for whoever saved it."""
    manifest, parts = modelfile.read(path, trust)
    model: Model
    with extend.reading(os.fspath(path)):
        if manifest.kind == bayes.BayesModel.kind:
            parameters = msgspec.convert(manifest.state, bayes.Parameters)
            model = bayes.BayesModel(manifest.schema, parameters)
        elif manifest.kind == Ensemble.kind:
            model = Ensemble.restored(manifest.learner, manifest.schema, manifest.state, parts)
        else:
            (pickled,) = parts
            model = pickle.loads(pickled)
    is_text = any(isinstance(name, str) for name in manifest.classes)
    model.classes_ = np.array(manifest.classes, object if is_text else None)
    return model


def learner_named(name: str, params: dict[str, Any]) -> Any:
    """`name` is naive-bayes, or a class with the module that holds it."""
    if name.startswith("weka."):
        return Weka(name, _weka_options(params))
    module, _, attribute = name.rpartition(".")
    if not module and name.lower() != bayes.NAME:
        raise UsageError(
            f"there is no learner {name!r}; give {bayes.NAME} or a dotted class name, such as "
            "sklearn.tree.DecisionTreeClassifier or weka.classifiers.trees.J48"
        )
    try:
        maker = getattr(importlib.import_module(module), attribute) if module else bayes.Bayes
        return maker(**params)
    except Exception as error:
        raise UsageError(f"cannot make the learner {name}: {extend.summary(error)}") from None


def _weka_options(params: dict[str, Any]) -> str:
    """C=0.1 is -C 0.1, U=true is -U, and options="..." stands as it is."""
    words = []
    for name, value in params.items():
        if name != "options" and value is not False:
            words.append(f"-{name.lstrip('-')}")
            words += [] if value is True else [msgspec.json.encode(str(value)).decode()]
    return " ".join([*words, str(params.get("options", ""))]).strip()
