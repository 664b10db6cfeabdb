"""Calling a Python reducer or combiner once for each key."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

from minimr.context import Cursor
from minimr.errors import JobError
from minimr.shuffle import keys, values
from minimr.shuffle.collect import collect
from minimr.shuffle.ordering import Groups
from minimr.shuffle.pairs import Pairs
from minimr.tasks.attempt import Attempt, UserFunction


class _Stretch(NamedTuple):
    """Some whole keys of a batch; or its first or last key, which may go on in the next."""

    label: object  # equal for the stretches of one key
    keys: list[Any]
    bounds: list[int]
    values: list[Any]


def call_per_key(
    attempt: Attempt, function: UserFunction, batches: Iterable[Groups]
) -> Iterator[Pairs]:
    function = attempt.traced(function)

    def calls() -> Iterator[Iterable[Any]]:
        for _, stretches in groupby(_stretches(attempt, batches), attrgetter("label")):
            _, some_keys, bounds, batch_values = next(stretches)
            attempt.move_to(cursor := Cursor(some_keys))
            if len(some_keys) > 1:
                for key, start, stop in zip(cursor, bounds, bounds[1:], strict=False):
                    yield function(key, iter(batch_values[start:stop])) or ()
            else:
                lease = _Lease(batch_values[bounds[0] : bounds[1]], stretches)  # noqa: B031
                yield function(some_keys[0], chain.from_iterable(lease)) or ()
                lease.expired = True
        attempt.move_to(None)

    return collect(chain.from_iterable(calls()), attempt.settings.frame_bytes)


def _stretches(attempt: Attempt, batches: Iterable[Groups]) -> Iterator[_Stretch]:
    for distinct, bounds, column in batches:
        attempt.beat()
        found, rows, objects = keys.decode(distinct), bounds.tolist(), values.decode(column)
        yield _Stretch(distinct.data[0].as_py(), found[:1], rows[:2], objects)
        if len(found) > 2:
            yield _Stretch(object(), found[1:-1], rows[1:-1], objects)
        if len(found) > 1:
            yield _Stretch(distinct.data[-1].as_py(), found[-1:], rows[-2:], objects)


class _Lease:
    """One key's values, a batch at a time, for as long as that key is being reduced."""

    def __init__(self, first: list[Any], rest: Iterator[_Stretch]) -> None:
        self._first, self._rest = first, rest
        self.expired = False

    def __iter__(self) -> Iterator[list[Any]]:
        yield self._first
        while not self.expired:
            if (stretch := next(self._rest, None)) is None:
                return
            yield stretch.values[stretch.bounds[0] : stretch.bounds[1]]
        raise JobError(
            "a key's values were read after its reducer had finished; keep list(values) instead"
        )
