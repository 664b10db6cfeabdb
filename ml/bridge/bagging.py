"""Training: mappers deal rows into groups, and a reducer fits one member to each group."""

import dataclasses
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

import minimr
from minimr import UsageError, extend
from minimr.ml import bayes
from minimr.ml.bridge import scikit
from minimr.ml.bridge.java import Weka, WekaLibrary
from minimr.ml.bridge.members import Library, OwnBayes
from minimr.ml.bridge.voting import Ensemble, Vote
from minimr.ml.dataset import DataSet
from minimr.ml.dealing import Groups
from minimr.ml.model import check_learnable
from minimr.ml.reading.cells import Array
from minimr.ml.schema import FEW_VALUES, Rows
from minimr.ml.stratification import DEFAULT_GROUP_SIZE

_MAX_REDUCERS = 256
_COPIES_IN_MEMORY = 2  # of a group: as it arrives, and as it is prepared
_HELD_OUT = 0.1  # of the rows, to judge members on


@dataclasses.dataclass(frozen=True)
class Bagging:
    """The learner. `BaggedEnsemble` describes its settings."""

    learner: Any
    group_size: int = DEFAULT_GROUP_SIZE
    vote: Vote = dataclasses.field(default_factory=Vote)
    prune: float = 0.0

    def __post_init__(self) -> None:
        if not (isinstance(self.prune, int | float) and 0 <= self.prune < 1):
            raise UsageError(f"the share of members to prune must be below 1, not {self.prune!r}")
        if not isinstance(self.learner, Weka | bayes.Bayes):
            scikit.check(self.learner, self.vote.voting)

    def train(self, data: DataSet) -> Ensemble:
        check_learnable(data.cache())
        data, held_out = data.split(_HELD_OUT) if self.prune else (data, None)
        groups, (name, library) = Groups(data.class_rows, self.group_size), self._library(data)
        job = _Fitting(name, self.learner, library, groups, data.seed)
        # A fit shows no sign of life, however well it goes.
        with data.run(job, activity="training", task_timeout=None) as result:
            ensemble = Ensemble(name, library, [member for _, member in sorted(result)], self.vote)
        return _pruned(ensemble, held_out, self.prune) if held_out else ensemble

    def _library(self, data: DataSet) -> tuple[str, Library]:
        if isinstance(self.learner, Weka):
            return f"{self.learner.name} {self.learner.options}".strip(), WekaLibrary(data.schema)
        if isinstance(self.learner, bayes.Bayes):
            return bayes.NAME, OwnBayes(data.schema)
        is_described = hasattr(self.learner, "get_params")
        name = " ".join(repr(self.learner).split()) if is_described else type(self.learner).__name__
        return name, scikit.Scikit.for_training(self.learner, data)


class _Fitting(minimr.Job):
    """A row travels as the bytes of its features, class and number of copies."""

    def __init__(self, name: str, learner: Any, library: Library, groups: Groups, seed: int):
        self._name, self._learner, self._library = name, learner, library
        self._groups, self._seed = groups, seed
        self._width = len(library.schema.features) + 2
        self.reducers = min(groups.count, _MAX_REDUCERS)

    def partition(self, group: int, reducers: int) -> int:
        return group % reducers

    def setup(self) -> None:
        columns = sum(min(len(c.values), FEW_VALUES) or 1 for c in self._library.schema.features)
        row_bytes, budget = 8 * _COPIES_IN_MEMORY * (columns + 2), minimr.task().memory
        if (rows := self._groups.rows_each) * row_bytes > budget:
            raise UsageError(
                f"a group of {rows:,} rows needs about {rows * row_bytes / 2**20:,.0f} MB, and a "
                f"worker's budget is {budget / 2**20:,.0f} MB. Lower --group-size to "
                f"{budget // row_bytes * 2 // 3:,} or less, or raise --memory"
            )

    def map_batch(self, path: str, rows: Rows) -> Iterator[tuple[Array, pa.Array]]:
        assert rows.places is not None
        dealt, groups, copies = self._groups.deal(rows.places, rows.y)
        step = max(1, (1 << 20) // self._width)  # copies of rare rows may far outnumber the rows
        for start in range(0, len(dealt), step):
            some = slice(start, start + step)
            table = np.empty((len(dealt[some]), self._width), self._library.dtype)
            table[:, :-2] = rows.x[some] if len(dealt) == len(rows) else rows.x[dealt[some]]
            table[:, -2], table[:, -1] = rows.y[dealt[some]], copies[some]
            ends = np.arange(len(table) + 1, dtype=np.int32) * table.strides[0]
            buffers = [None, pa.py_buffer(ends), pa.py_buffer(table)]
            yield groups[some], pa.Array.from_buffers(pa.binary(), len(table), buffers)

    def reduce(self, group: int, packed: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
        joined = bytearray()
        while some := b"".join(islice(packed, 256)):
            joined += some
        table = np.frombuffer(joined, self._library.dtype).reshape(-1, self._width)
        rows, weights = (
            Rows(table[:, :-2], table[:, -2].astype(np.int64)),
            1 / table[:, -1].astype(float),
        )
        seed = int(np.random.default_rng([self._seed, group]).integers(2**31))
        try:
            member = self._library.fit(
                self._learner, rows, weights if (weights < 1).any() else None, seed
            )
        except minimr.MinimrError:
            raise
        except Exception as error:
            raise minimr.JobError(
                f"{self._name} failed on group {group} of {self._groups.count:,} ({len(rows):,} "
                f"rows), so there is no model: {extend.summary(error)}\n"
                "Change the learner's options (--param) or --group-size; `minimr stratify` with "
                f"the same seed writes each group's rows.\n{extend.user_traceback(error)}"
            ) from None
        yield group, member


def _count_right(path: str, rows: Rows) -> Iterator[tuple[Array, Array]]:
    ensemble = minimr.task().broadcast
    library, prepared = ensemble.library, ensemble.library.prepare(rows.x)
    right = [np.sum(library.classify(member, prepared) == rows.y) for member in ensemble.loaded]
    yield np.arange(len(right)), np.array(right)


def _pruned(ensemble: Ensemble, held_out: DataSet, share: float) -> Ensemble:
    job = minimr.Job(map_batch=_count_right, reduce=minimr.Sum)
    with ensemble.run(held_out, job, labels=True, activity="pruning") as result:
        best_first = sorted(result, key=lambda scored: (-scored[1], scored[0]))
    kept = max(1, round(len(best_first) * (1 - share)))
    # In their first order, since a vote that stops early takes the first members for a sample.
    members = [ensemble.members[number] for number, _ in sorted(best_first[:kept])]
    return Ensemble(ensemble.learner, ensemble.library, members, ensemble.vote)
