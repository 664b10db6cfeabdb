"""`setup` and `teardown`, around a task's own pairs."""

from collections.abc import Iterable, Iterator

from minimr.shuffle import values
from minimr.shuffle.collect import Freeze, collect
from minimr.shuffle.pairs import Pairs
from minimr.tasks.attempt import Attempt


def around(
    attempt: Attempt, body: Iterable[Pairs], freeze: Freeze = values.freeze
) -> Iterator[Pairs]:
    yield from _call(attempt, "setup", freeze)
    yield from body
    yield from _call(attempt, "teardown", freeze)


def _call(attempt: Attempt, name: str, freeze: Freeze) -> Iterator[Pairs]:
    if hook := getattr(attempt.job, name):
        attempt.doing = name
        attempt.move_to(None)
        yield from collect(hook() or (), attempt.settings.frame_bytes, freeze)
        attempt.doing = attempt.task.phase
