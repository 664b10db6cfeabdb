"""Word count, on the same public interface as any user's job.

Arrow is imported where it is used, so that the driver need not wait for it.
"""

import heapq
from collections.abc import Iterator
from typing import Any

import minimr


def _each_word(path: str, batch: Any) -> Iterator[tuple[Any, int]]:
    import pyarrow as pa

    from minimr.extend import split_words

    for column in batch.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            yield split_words(column), 1


COUNT = minimr.Job(map_batch=_each_word, reduce=minimr.Sum)


class Top(minimr.Job):
    """The commonest words, and among equals, the first in sorted order."""

    reducers = 1

    def __init__(self, count: int) -> None:
        self.count = count

    def map_batch(self, path: str, counts: Any) -> Iterator[tuple[None, tuple[Any, Any]]]:
        import pyarrow.compute as pc

        order = [("value", "descending"), ("key", "ascending")]
        best = counts.take(pc.select_k_unstable(counts, self.count, order))
        yield None, (pc.negate(best["value"]), best["key"])

    def reduce(self, _: None, ranked: Iterator[tuple[int, str]]) -> Iterator[tuple[str, int]]:
        for negated_count, word in heapq.nsmallest(self.count, ranked):
            yield word, -negated_count
