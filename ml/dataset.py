"""A labelled table of any size, and the way to run jobs over its rows."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

import minimr
from minimr import UsageError, extend
from minimr.ml.dealing import Share
from minimr.ml.feed import Feed, Selection
from minimr.ml.guess import Choice, Roles
from minimr.ml.reading.request import Dialect
from minimr.ml.schema import Rows, Schema
from minimr.ml.statistics import Statistics
from minimr.ml.survey import Survey
from minimr.ml.table import Table


class DataSet:
    """Files of CSV, ARFF, LIBSVM or Parquet; or an array or data frame.

    >>> with DataSet("visits/*.csv", label="bought", ignore=["id"]) as data:
    ...     train, test = data.split(0.2)

    A column is chosen by its name, or by its position from 1. Nothing is read until it is needed.
    Other keywords are those of `minimr.run`. docs/data.md describes them all.
    """

    def __init__(
        self,
        source: Any,
        label: Choice | None = None,
        *,
        ignore: Sequence[Choice] = (),
        numeric: Sequence[Choice] = (),
        nominal: Sequence[Choice] = (),
        classes: Sequence[Any] = (),
        columns: Sequence[str] | None = None,
        format: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
        skip_lines: int | None = None,
        decimal: str | None = None,
        **engine: Any,
    ) -> None:
        names = None if columns is None else tuple(columns)
        dialect = Dialect(format and format.lower(), separator, header, skip_lines, names, decimal)
        ignore, numeric, nominal = map(_several, (ignore, numeric, nominal))
        roles = Roles(label, ignore, numeric, nominal, list(map(str, classes)))
        self.table = Table(source, dialect, roles, engine)
        self.shares: tuple[Share, ...] = ()
        self._verbatim = False

    @property
    def schema(self) -> Schema:
        """Of the whole table, even for a part of it."""
        return self.table.surveyed(self._verbatim).schema

    @property
    def class_rows(self) -> list[int]:
        """How many rows of each of `schema.classes` there are."""
        bounds = np.cumsum([0, *self.schema.class_rows])
        for share in self.shares:
            bounds = share.renumber(bounds)
        return list(np.diff(bounds).tolist())

    @property
    def seed(self) -> int:
        return int(self.table.engine.get("seed", 0))

    def statistics(self) -> Statistics:
        """Those of a whole table come with its schema, at no further cost."""
        if not self.shares:
            return self.table.surveyed().survey.statistics
        with self.run(_Counting(self.schema), activity="counting") as result:
            ((_, found),) = result
        statistics: Statistics = found.statistics
        return statistics

    def cache(self) -> Self:
        """Keep parsed columns in scratch. To parse only once, say so before asking for `schema`."""
        self.table.wants_cache = True
        return self

    def split(self, test: float) -> tuple[Self, Self]:
        """A training set and a stratified test set, which has this share of the rows."""
        share = Fraction(test).limit_denominator(100_000) if 0 < test < 1 else Fraction(0)
        if not 0 < share < 1:
            raise UsageError(f"the share of rows to hold out must be between 0 and 1, not {test!r}")
        return self._sides(Share(share.numerator, share.denominator, share.denominator // 2))

    def folds(self, count: int) -> list[tuple[Self, Self]]:
        """For each of `count` stratified folds: all the other rows, and the fold."""
        rows = sum(self.cache().class_rows)
        if not (isinstance(count, int | np.integer) and 2 <= count <= rows):
            raise UsageError(f"there can be from 2 to {rows:,} folds, not {count!r}")
        return [self._sides(Share(1, count, count - 1 - fold)) for fold in range(count)]

    def _sides(self, share: Share) -> tuple[Self, Self]:
        sides = copy.copy(self.cache()), copy.copy(self)
        for side, rest in zip(sides, (True, False), strict=True):
            side.shares = (*self.shares, share._replace(rest=rest))
            if not sum(side.class_rows):
                raise UsageError(f"{sum(self.class_rows):,} rows are too few to split that way")
        return sides

    def verbatim(self) -> Self:
        """The same rows with no features, and with their cells as `Rows.lines` of CSV."""
        same = copy.copy(self.cache())
        same._verbatim = True
        return same

    def run(
        self,
        job: Any,
        output: Any = None,
        *,
        schema: Schema | None = None,
        labels: bool = True,
        skip_unknown_labels: bool = False,
        activity: str = "running",
        **options: Any,
    ) -> minimr.Result:
        """Run a job or chain whose first `map_batch(path, rows)` takes `Rows`.

        With a model's `schema`, rows are matched to that and this table's own is not needed;
        without `labels`, it need not have any. `options` go to `minimr.run`.
        """
        if not labels and self.table.engine.get("skip_bad"):
            raise UsageError("predictions would not line up with the rows if any were skipped")
        first, *later = extend.steps_of(job)
        if not callable(first.map_batch):
            raise UsageError("a job over a data set needs a map_batch(path, rows)")
        source: Any
        if schema is None or self.shares:
            source, selection = self.cache().table.surveyed(self._verbatim).cache, self._selection()
            if schema and schema.request != self.schema.request:
                raise UsageError("a part of a table suits only a model with that table's columns")
        else:
            source, selection = schema.request, None
            if labels:
                source = self.table.with_own_label(source)
            else:
                source = replace(source, label=None, optional=source.label)
        first = copy.copy(first)
        policy = "unread" if not labels else "skip" if skip_unknown_labels else "fail"
        first.map_batch = Feed(first.map_batch, schema or self.schema, selection, policy)
        chain = minimr.Chain(first, *later)
        return self.table.run(chain, source, activity, output=output, **options)

    def _selection(self) -> Selection:
        by_split, schema = self.table.surveyed(self._verbatim).survey.by_split, self.schema
        counts = np.array([[by_split[n][c] for c in schema.classes] for n in range(len(by_split))])
        return Selection(schema, counts.cumsum(0) - counts, self.seed, self.shares)

    def close(self) -> None:
        """End the workers and remove the cache, for every part of the table."""
        self.table.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _several(choices: Any) -> Any:
    return [choices] if isinstance(choices, str | int) else choices


class _Counting(minimr.Job):
    reduce = minimr.Sum
    reducers = 1

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._statistics = Statistics.empty(schema.request.numeric, schema.request.nominal)

    def map_batch(self, path: str, rows: Rows) -> None:
        self._statistics.add_rows(self._schema.as_parsed(rows))

    def teardown(self) -> Iterator[tuple[None, Survey]]:
        yield None, Survey(self._statistics)


def opened(data: Any, **options: Any) -> contextlib.AbstractContextManager[DataSet]:
    """A context for a data set, which closes it only if it was made here."""
    if not isinstance(data, DataSet):
        return DataSet(data, **options)
    if given := [name for name, value in options.items() if value is not None]:
        raise UsageError(f"give {given[0]} to the DataSet, when it is made")
    return contextlib.nullcontext(data)
