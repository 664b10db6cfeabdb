"""The pass that finds a table's schema, its statistics, and the classes in each split."""

import dataclasses
import pickle
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

import minimr
from minimr.ml.reading.cells import Parsed
from minimr.ml.reading.request import Request
from minimr.ml.statistics import Statistics


@dataclasses.dataclass
class Survey:
    """`text_found` and `new_columns` mean that the request was wrong, and the rest is void."""

    statistics: Statistics
    by_split: dict[int, Counter[str]] = dataclasses.field(default_factory=dict)
    unlabelled: int = 0
    text_found: dict[str, str] = dataclasses.field(default_factory=dict)
    new_columns: set[str] = dataclasses.field(default_factory=set)

    def __add__(self, later: "Survey") -> "Survey":
        """For `minimr.Sum`, which owns both."""
        self.statistics += later.statistics
        self.by_split |= later.by_split
        self.unlabelled += later.unlabelled
        self.text_found = later.text_found | self.text_found
        self.new_columns |= later.new_columns
        return self


class Surveying(minimr.Job):
    reduce = minimr.Sum
    reducers = 1

    def __init__(self, request: Request, is_cached: bool) -> None:
        self._is_cached = is_cached
        self._survey = Survey(Statistics.empty(request.numeric, request.nominal))

    def map_batch(self, path: str, batch: Any) -> None:
        for parsed in unpack(batch, self._is_cached):
            self._add(parsed)

    def _add(self, batch: Parsed) -> None:
        survey = self._survey
        survey.text_found = batch.text_found | survey.text_found
        survey.new_columns.update(batch.new_columns)
        if not (survey.text_found or survey.new_columns):
            survey.statistics.add_rows(kept := labelled(batch))
            survey.unlabelled += batch.num_rows - kept.num_rows

    def teardown(self) -> Iterator[tuple[None, Survey]]:
        self._survey.by_split[minimr.task().split] = self._survey.statistics.classes.copy()
        yield None, self._survey


def labelled(batch: Parsed) -> Parsed:
    if batch.label is None or (has_label := batch.label.codes >= 0).all():
        return batch
    return batch.take(np.flatnonzero(has_label))


def cache(path: str, batch: Parsed) -> Iterator[tuple[None, bytes]]:
    """A `map_batch` whose result saves parsing again."""
    yield None, pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)


def unpack(batch: Any, is_cached: bool) -> Iterator[Parsed]:
    """Only our own cache is ever unpickled, whatever an input may look like."""
    if is_cached:
        yield from (pickle.loads(value.as_buffer()) for value in batch["value"])
    elif isinstance(batch, Parsed):
        yield batch
    else:
        raise minimr.InputError("a pairs file is not a table; use CSV, ARFF, LIBSVM or Parquet")
