"""Writing a table again with its rows dealt into stratified groups, folds or a test set."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import minimr
from minimr import UsageError
from minimr.extend import check_output, csv_lines
from minimr.ml.dataset import DataSet, opened
from minimr.ml.dealing import Groups
from minimr.ml.reading.cells import Array
from minimr.ml.schema import Rows

DEFAULT_GROUP_SIZE = 10_000
_MAX_PARTS = 64


class Stratified(NamedTuple):
    hands: int  # groups or folds; 2 for a test set
    rows: int
    copies: int
    unlabelled: int  # rows left out


def stratify(
    data: Any,
    output: str | os.PathLike[str],
    *,
    group_size: int | None = None,
    folds: int | None = None,
    test: float | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Stratified:
    """Write a folder of CSV, sorted by a new first column. `options` are a `DataSet`'s.

    That column is `group` or `fold`, from 0; or with `test`, it is `split`, and "train" or "test".
    """
    if sum(choice is not None for choice in (group_size, folds, test)) > 1:
        raise UsageError("give only one of a group size, folds and a test share")
    with opened(data, **options) as given:
        check_output(output, overwrite, given.table.files)
        source = given.verbatim()
        job: _Dealing
        if test is not None:
            job = _TestSet(source, test)
        elif folds is not None:
            job = _Folds(source, folds)
        else:
            job = _Grouping(source, DEFAULT_GROUP_SIZE if group_size is None else group_size)
        source.run(job, output, output_format="bytes", overwrite=overwrite, activity="dealing")
        return Stratified(
            job.hands, sum(source.class_rows), job.copies, source.schema.label.missing
        )


class _Dealing(minimr.Job):
    """Each part has a header, and then a range of the hands."""

    copies = 0

    def __init__(self, data: DataSet, column: str, names: list[str] | range) -> None:
        columns = data.table.surveyed(verbatim=True).request.verbatim
        while column.casefold() in map(str.casefold, columns):
            column += "_"
        self._header = csv_lines([pa.array([name]) for name in (column, *columns)])[0].as_py()
        self._prefixes = pa.array([f"{name}," for name in names], pa.large_binary())
        self.hands, self.reducers = len(names), min(len(names), _MAX_PARTS)

    def deal(self, places: Array, y: Array) -> tuple[Array, Array]:
        """Rows, and the hand of each."""
        raise NotImplementedError

    def partition(self, hand: int, parts: int) -> int:
        return hand * parts // self.hands if hand >= 0 else -1 - hand

    def setup(self) -> Iterator[tuple[int, bytes]]:
        if minimr.task().split == 0:  # under keys that sort first
            yield from ((-1 - part, self._header) for part in range(self.reducers or 0))

    def map_batch(self, path: str, rows: Rows) -> Iterator[tuple[Array, pa.Array]]:
        assert rows.places is not None and rows.lines is not None
        dealt, hands = self.deal(rows.places, rows.y)
        nothing = pa.scalar(b"", pa.large_binary())
        lines = pc.binary_join_element_wise(
            self._prefixes.take(hands), rows.lines.take(dealt), nothing
        )
        yield hands, lines.cast(pa.binary())


class _Grouping(_Dealing):
    def __init__(self, data: DataSet, size: int) -> None:
        self._groups = Groups(data.class_rows, size)
        self.copies = self._groups.copies
        super().__init__(data, "group", range(self._groups.count))

    def deal(self, places: Array, y: Array) -> tuple[Array, Array]:
        return self._groups.deal(places, y)[:2]


class _Folds(_Dealing):
    def __init__(self, data: DataSet, count: int) -> None:
        super().__init__(data, "fold", range(len(data.folds(count))))

    def deal(self, places: Array, y: Array) -> tuple[Array, Array]:
        return np.arange(len(y)), places % self.hands


class _TestSet(_Dealing):
    def __init__(self, data: DataSet, test: float) -> None:
        self._share = data.split(test)[1].shares[-1]
        super().__init__(data, "split", ["train", "test"])

    def deal(self, places: Array, y: Array) -> tuple[Array, Array]:
        return np.arange(len(y)), self._share.holds(places).astype(np.int64)
