"""Sorting more pairs than fit in memory."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from minimr.reducers import Declared
from minimr.settings import Settings
from minimr.shuffle import folds, ordering, runfile
from minimr.shuffle.pairs import Buffer, Pairs, concat

_MAX_WIDTH = 32  # runs, and so files, open at once


class Sorter:
    """A stable external sort by key. With a reducer, it also folds each key into one state."""

    def __init__(
        self,
        settings: Settings,
        reducer: Declared | None,
        spill_prefix: str,
        on_progress: Callable[[], None],
    ) -> None:
        self._settings, self._reducer, self._on_progress = settings, reducer, on_progress
        self._paths = (Path(f"{spill_prefix}.spill-{n}") for n in itertools.count())
        self._buffer = Buffer(settings.buffer_bytes)
        self._runs: list[Path] = []  # in order of arrival, which is what keeps the sort stable
        self._largest_frame_bytes = 1
        self.spills = 0

    def add(self, pairs: Pairs) -> None:
        self._buffer.add(pairs)
        if self._buffer.full:
            self._spill_buffer()

    def sorted(self) -> Iterator[Pairs]:
        """All that was added, in batches no larger than a frame."""
        if self._runs:
            if self._buffer.nbytes:
                self._spill_buffer()
            self._narrow()
            batches: Iterable[Pairs] = self._merge(self._runs)
        else:
            batches = [self._sort(self._buffer.drain())] if self._buffer.nbytes else []
        for batch in batches:
            yield from batch.pieces(self._settings.frame_bytes)

    def _sort(self, pairs: Pairs) -> Pairs:
        if self._reducer is None:
            return ordering.sort(pairs)
        pairs = folds.fold(self._reducer, pairs)
        return pairs.take(ordering.sort_order(pairs.keys.data))

    def _spill_buffer(self) -> None:
        self._runs.append(self._write([self._sort(self._buffer.drain())]))

    def _write(self, batches: Iterable[Pairs]) -> Path:
        path = next(self._paths)
        with path.open("xb") as file:
            writer = runfile.Writer(file, self._settings.frame_bytes)
            for batch in batches:
                writer.write(batch)
                self._on_progress()
            writer.finish()
        self._largest_frame_bytes = max(self._largest_frame_bytes, writer.largest_frame_bytes)
        self.spills += 1
        return path

    def _narrow(self) -> None:
        """Merge neighbours, and no more of them than it takes, until one merge can finish."""
        affordable = self._settings.buffer_bytes // (2 * self._largest_frame_bytes)
        width = max(2, min(_MAX_WIDTH, affordable))
        first = 0
        while (excess := len(self._runs) - width) > 0:
            if first + 2 > len(self._runs):
                first = 0
            neighbours = slice(first, first + min(width, excess + 1))
            self._runs[neighbours] = [self._write(self._merge(self._runs[neighbours]))]
            first += 1

    def _merge(self, paths: Sequence[Path]) -> Iterator[Pairs]:
        """Each round takes, from every run, the pairs that nothing unread could come before."""
        runs = [_Run(path, self._settings.frame_bytes // 2) for path in paths]
        while runs := [run for run in runs if run.top_up()]:
            limit, first = min((run.last_key(), number) for number, run in enumerate(runs))
            # That first run may hold more of the limit key, and later runs must wait for it.
            # A folded run holds each key once, so then no run need wait.
            heads = [
                run.take_until(limit, inclusive=number <= first or self._reducer is not None)
                for number, run in enumerate(runs)
            ]
            heads = [head for head in heads if len(head)]
            yield heads[0] if len(heads) == 1 else self._sort(concat(heads))
        for path in paths:
            path.unlink()


class _Run:
    """The unmerged front of a sorted file."""

    def __init__(self, path: Path, low_bytes: int) -> None:
        self._frames = runfile.read(path)
        self._low_bytes = low_bytes
        self._front = next(self._frames)

    def top_up(self) -> bool:
        """Read on if little is left, so that rounds stay large. False once the run is spent."""
        if self._front.nbytes <= self._low_bytes and (frame := next(self._frames, None)):
            self._front = concat([self._front, frame]) if len(self._front) else frame
        return len(self._front) > 0

    def last_key(self) -> bytes:
        return bytes(self._front.keys.data[-1].as_py())

    def take_until(self, limit: bytes, inclusive: bool) -> Pairs:
        search = bisect.bisect_right if inclusive else bisect.bisect_left
        rows = search(self._front.keys.data, limit, key=lambda key: key.as_py())
        head, self._front = self._front.slice(0, rows), self._front.slice(rows, len(self._front))
        return head
