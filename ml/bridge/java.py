"""Members from Weka, run in a JVM inside each worker."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from minimr import UsageError
from minimr.ml.bridge.members import Library
from minimr.ml.reading.cells import Array
from minimr.ml.schema import Rows

_JVM_FLAGS = (
    "-Djava.awt.headless=true",
    "-Dweka.packageManager.loadPackages=false",
    "-XX:+UseSerialGC",  # a worker has one core
    "-XX:-UsePerfData",  # or a killed worker leaves a file in the temporary folder
    # Weka would look for native libraries, and warn at length that there are none.
    *(
        f"-Dcom.github.fommil.netlib.{n}=com.github.fommil.netlib.F2j{n}"
        for n in ("ARPACK", "BLAS", "LAPACK")
    ),
)


@dataclasses.dataclass(frozen=True)
class Weka:
    """One of Weka's classifiers, with options as on Weka's command line.

    >>> Weka("weka.classifiers.trees.J48", "-C 0.1 -M 5")
    """

    name: str
    options: str = ""


def _weka_home() -> Path:
    """Weka would make these in the user's home, and complain if another worker was first."""
    home = platformdirs.user_cache_path("minimr-weka")
    for folder in "native", "packages", "props", "repCache":
        (home / folder).mkdir(parents=True, exist_ok=True)
    return home


@functools.cache
def _jpype() -> Any:
    """With its JVM running."""
    try:
        import jpype
        from weka.core import jvm
    except ImportError:
        raise UsageError("Weka needs an extra: pip install 'minimr[weka]'") from None
    try:
        if not jpype.isJVMStarted():
            jars: list[str] = []
            jvm.add_bundled_jars(jars)
            jars += filter(None, os.environ.get("CLASSPATH", "").split(os.pathsep))
            flags = *_JVM_FLAGS, f"-DWEKA_HOME={_weka_home()}"
            jpype.startJVM(*flags, classpath=jars, convertStrings=True, interrupt=False)
    except (ValueError, OSError, RuntimeError) as error:
        raise UsageError(
            f"Weka needs a Java runtime; install one, or set JAVA_HOME ({error})"
        ) from None
    return jpype


def _java(name: str) -> Any:
    return _jpype().JClass(name)


class WekaLibrary(Library):
    name = "weka"

    def fit(self, learner: Weka, rows: Rows, weights: Array | None, seed: int) -> bytes:
        try:
            options = _java("weka.core.Utils").splitOptions(learner.options)
            member = _java("weka.classifiers.AbstractClassifier").forName(learner.name, options)
            _java("weka.core.Utils").checkForRemainingOptions(options)
        except _jpype().JException as error:
            cause = str(error.getMessage()).strip().partition("\n")[0]
            cause = "there is no such class" if cause == learner.name else cause
            raise UsageError(f"Weka cannot make {learner.name}: {cause}") from None
        if not isinstance(member, _java("weka.core.WeightedInstancesHandler")):
            weights = None
        member.buildClassifier(self._instances(rows.x, rows.y, weights))
        stream = _java("java.io.ByteArrayOutputStream")()
        _java("weka.core.SerializationHelper").write(stream, member)
        return bytes(stream.toByteArray())

    def load(self, member: bytes) -> Any:
        stream = _java("java.io.ByteArrayInputStream")(member)
        return _java("weka.core.SerializationHelper").read(stream)

    def prepare(self, x: Array) -> Any:
        return self._instances(x, np.full(len(x), np.nan), None)

    def take(self, prepared: Any, rows: Array) -> Any:
        some = _java("weka.core.Instances")(prepared, len(rows))
        add, instance = some.add, prepared.instance
        for row in rows.tolist():
            add(instance(row))
        return some

    def probabilities(self, member: Any, prepared: Any) -> Array:
        if isinstance(member, _java("weka.core.BatchPredictor")):
            return np.array(member.distributionsForInstances(prepared))
        return np.array([member.distributionForInstance(row) for row in prepared])

    def _instances(self, x: Array, y: Array, weights: Array | None) -> Any:
        attribute, as_list = _java("weka.core.Attribute"), _java("java.util.ArrayList")
        attributes = [
            attribute(column.name, as_list(column.values))
            if column.values
            else attribute(column.name)
            for column in (*self.schema.features, self.schema.label)
        ]
        instances = _java("weka.core.Instances")("minimr", as_list(attributes), len(x))
        instances.setClassIndex(len(attributes) - 1)
        table = _jpype().JArray.of(np.ascontiguousarray(np.column_stack([x, y])))
        add, instance = instances.add, _java("weka.core.DenseInstance")
        row_weights = [1.0] * len(x) if weights is None else weights.tolist()
        for weight, row in zip(row_weights, table, strict=True):
            add(instance(weight, row))
        return instances
