"""Predictions as CSV: a line for each row of the input, in the input's order."""

import shutil
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

import minimr
from minimr.extend import csv_lines
from minimr.ml.dataset import DataSet
from minimr.ml.model import Model
from minimr.ml.schema import Rows


def predict_csv(model: Model, data: DataSet, probabilities: bool) -> minimr.Result:
    """The parts of the result hold the lines."""
    return model.run(data, _Predicting(probabilities), output_format="bytes")


def write_csv(result: minimr.Result, model: Model, probabilities: bool, file: IO[bytes]) -> None:
    names = ["prediction", *(f"p({name})" for name in model.schema.classes if probabilities)]
    file.write(csv_lines([pa.array([name]) for name in names])[0].as_py())
    for path in result.parts:
        with open(path, "rb") as part:
            shutil.copyfileobj(part, file)


class _Predicting(minimr.Job):
    def __init__(self, probabilities: bool) -> None:
        self._probabilities = probabilities

    def map_batch(self, path: str, rows: Rows) -> Iterator[tuple[None, pa.Array]]:
        model: Model = minimr.task().broadcast
        if self._probabilities:
            found = model.probabilities(rows.x)
            predicted, columns = model.likeliest(found), list(map(pa.array, found.T))
        else:
            predicted, columns = model.classify(rows.x), []
        classes = pa.array(model.schema.classes).take(predicted)
        yield None, csv_lines([classes, *columns]).cast(pa.binary())
