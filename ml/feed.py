"""Between the engine's batches and a learner's `map_batch`, which takes `Rows`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import minimr
from minimr.ml import survey
from minimr.ml.dealing import Placer, Share
from minimr.ml.reading.cells import Array, Parsed
from minimr.ml.reading.request import listed
from minimr.ml.schema import Rows, Schema

UNLABELLED = "rows with no label, left out"
UNKNOWN_LABEL = "rows with a label not seen in training, left out"
UNSEEN = "values of {!r} not seen in training, taken as missing"
_MAX_CELLS = 1 << 22  # of a batch's features and probabilities


class Selection(NamedTuple):
    """Some of a surveyed table's rows. Each share is of what the one before it leaves."""

    schema: Schema
    before: Array  # (splits, classes): the rows in the earlier splits
    seed: int
    shares: Sequence[Share]


class Feed:
    """A job's `map_batch`, wrapped. As part of the job, it is made anew for each task.

    `labels` is "unread", or says what a label that the schema lacks does: "skip" or "fail".
    """

    def __init__(
        self,
        map_rows: Callable[[str, Rows], Iterable[Any] | None],
        schema: Schema,
        selection: Selection | None,
        labels: str,
    ) -> None:
        self._map_rows, self._schema, self._selection = map_rows, schema, selection
        self._labels = labels
        self._placer: Placer | None = None

    def __call__(self, path: str, batch: Any) -> Iterator[Any]:
        step = max(1, _MAX_CELLS // (len(self._schema.features) + len(self._schema.classes)))
        stored = survey.unpack(batch, is_cached=self._selection is not None)
        for parsed in (dense for some in stored for dense in some.dense(step)):
            rows = self._rows(path, parsed)
            for start in range(0, len(rows), step):
                yield from self._map_rows(path, rows[start : start + step]) or ()

    def _rows(self, path: str, parsed: Parsed) -> Rows:
        batch, places = survey.labelled(parsed), None
        if self._selection:
            batch, places = self._selected(batch, self._selection)
        elif batch is not parsed:
            minimr.task().count(UNLABELLED, parsed.num_rows - batch.num_rows)
        unseen: Counter[str] = Counter()
        y = self._classes(path, batch)
        rows = Rows(self._schema.features_of(batch, unseen), y, places, batch.lines)
        for name, count in unseen.items():
            minimr.task().count(UNSEEN.format(name), count)
        return rows if self._labels == "unread" or (y >= 0).all() else rows[np.flatnonzero(y >= 0)]

    def _selected(self, batch: Parsed, selection: Selection) -> tuple[Parsed, Array]:
        assert batch.label is not None
        if self._placer is None:
            before = selection.before[minimr.task().split]
            self._placer = Placer(selection.schema.class_rows, before, selection.seed)
        places = self._placer.places(selection.schema.classes_of(batch.label))
        kept = np.arange(len(places))
        for share in selection.shares:
            is_in = share.holds(places)
            kept, places = kept[is_in], share.renumber(places[is_in])
        return batch.take(kept) if selection.shares else batch, places

    def _classes(self, path: str, batch: Parsed) -> Array:
        if batch.label is None or self._labels == "unread":
            return np.full(batch.num_rows, -1)
        y = self._schema.classes_of(batch.label)
        if len(unknown := batch.label.codes[y < 0]):
            if self._labels == "fail":
                names = batch.label.values.take(np.unique(unknown)).to_pylist()
                where = "the test set" if self._selection else path
                raise minimr.InputError(
                    f"{where} has labels that were not seen in training: "
                    f"{listed(names)}. The model knows {listed(self._schema.classes)}. Make them "
                    "match, or leave such rows out with --skip-unknown-labels"
                )
            minimr.task().count(UNKNOWN_LABEL, len(unknown))
        return y
