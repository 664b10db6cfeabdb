"""Deciding what runs where. It takes events and returns commands, and does no I/O.

The rules:

- Stages form a chain. A task runs only while every task of every earlier stage is settled.
- A task is tried until it succeeds or has failed `retries` + 1 times. Then it is settled.
- A task that cannot read an earlier task's output is not charged. The earlier task runs again.
- If a task runs again and its output has another digest, the whole next stage runs again too,
  since its tasks must all have seen the same input.
- A worker gets a task whose input is on its host, if one has yet to start, and else the first.
- An attempt that makes no progress for `timeout` seconds has its worker killed.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

_MAX_LOSSES = 8  # an output that keeps being lost points to a disk that is failing


class TaskId(NamedTuple):
    stage: int
    number: int


class StageAdded(Struct, frozen=True):
    tasks: int
    hosts: Mapping[int, Sequence[str]] = {}  # where each task's input lies, if that is known


class WorkerJoined(Struct, frozen=True):
    worker: int
    host: str = "localhost"


class WorkerLeft(Struct, frozen=True):
    worker: int


class Progressed(Struct, frozen=True):
    worker: int


class Succeeded(Struct, frozen=True):
    worker: int
    digest: int


class Failed(Struct, frozen=True):
    worker: int
    retry: bool


class InputLost(Struct, frozen=True):
    worker: int
    upstream: int  # a task of the stage before the worker's


class Redo(Struct, frozen=True):
    """A settled task's description has changed."""

    task: TaskId


class Tick(Struct, frozen=True):
    pass


Event = (
    StageAdded
    | WorkerJoined
    | WorkerLeft
    | Progressed
    | Succeeded
    | Failed
    | InputLost
    | Redo
    | Tick
)


class Launch(Struct, frozen=True):
    worker: int
    task: TaskId
    attempt: int  # never repeats for a task
    last_chance: bool  # it has failed before, and will not be tried again


class Kill(Struct, frozen=True):
    """The worker is stuck. `WorkerLeft` must follow."""

    worker: int


class Settle(Struct, frozen=True):
    """What the event just reported, good or bad, is the task's result."""

    task: TaskId


Command = Launch | Kill | Settle


class _Task(Struct):
    attempts: int = 0
    failures: int = 0
    losses: int = 0
    digest: int | None = None
    settled_at: int | None = None  # by the count of events


class _Attempt(Struct):
    task: TaskId
    launched_at: int
    progressed: float
    stale: bool = False  # its input has changed since
    killed: bool = False


class Scheduler:
    def __init__(self, retries: int, timeout: float) -> None:
        self._retries, self._timeout = retries, timeout
        self._stages: list[list[_Task]] = []
        self._unsettled: list[int] = []  # for each stage
        self._waiting: list[TaskId] = []  # a heap, so that tasks start in input order
        self._near: dict[str, deque[TaskId]] = defaultdict(deque)  # by host
        self._jumped: set[TaskId] = set()  # started out of turn, and still in the heap
        self._hosts: dict[int, str] = {}
        self._idle: dict[int, None] = {}
        self._running: dict[int, _Attempt] = {}
        self._events = 0

    @property
    def unsettled(self) -> int:
        return sum(self._unsettled)

    def running(self) -> dict[int, TaskId]:
        return {worker: attempt.task for worker, attempt in self._running.items()}

    def task_on(self, worker: int) -> TaskId | None:
        return attempt.task if (attempt := self._running.get(worker)) else None

    def handle(self, event: Event, now: float) -> list[Command]:
        self._events += 1
        return [*self._apply(event, now), *self._launches(now)]

    def _apply(self, event: Event, now: float) -> Iterator[Command]:
        match event:
            case StageAdded(tasks, hosts):
                for number, holders in hosts.items():
                    for host in holders:
                        self._near[host].append(TaskId(len(self._stages), number))
                self._waiting += [TaskId(len(self._stages), number) for number in range(tasks)]
                heapq.heapify(self._waiting)
                self._stages.append([_Task() for _ in range(tasks)])
                self._unsettled.append(tasks)
            case WorkerJoined(worker, host):
                self._idle[worker], self._hosts[worker] = None, host
            case Progressed(worker) if worker in self._running:
                self._running[worker].progressed = now
            case Redo(task):
                self._task(task).failures = 0
                self._reopen(task)
            case Tick():
                for worker, attempt in self._running.items():
                    if now - attempt.progressed > self._timeout and not attempt.killed:
                        attempt.killed = True
                        yield Kill(worker)
            case WorkerLeft(worker):
                self._idle.pop(worker, None)
                self._hosts.pop(worker, None)
                if worker in self._running:
                    yield from self._end(self._running.pop(worker), event)
            case Succeeded(worker) | Failed(worker) | InputLost(worker) if worker in self._running:
                if not (attempt := self._running.pop(worker)).killed:
                    self._idle[worker] = None
                yield from self._end(attempt, event)

    def _end(self, attempt: _Attempt, event: Event) -> Iterator[Command]:
        task = self._task(attempt.task)
        if attempt.stale:
            again = True
        elif isinstance(event, Succeeded):
            again = False
            if task.digest not in (None, event.digest):
                self._invalidate(attempt.task.stage + 1)
            task.digest = event.digest
        elif isinstance(event, InputLost):
            again = self._recover(TaskId(attempt.task.stage - 1, event.upstream), attempt)
        else:
            task.failures += 1
            is_hopeless = isinstance(event, Failed) and not event.retry
            again = task.failures <= self._retries and not is_hopeless
        if again:
            heapq.heappush(self._waiting, attempt.task)
        else:
            task.settled_at = self._events
            self._unsettled[attempt.task.stage] -= 1
            yield Settle(attempt.task)

    def _recover(self, lost: TaskId, reader: _Attempt) -> bool:
        source = self._task(lost)
        # Several readers may report one loss, and some only after it has been made good.
        if source.settled_at is not None and source.settled_at <= reader.launched_at:
            source.losses += 1
            if source.losses > _MAX_LOSSES:
                return False
            self._reopen(lost)
        return True

    def _invalidate(self, stage: int) -> None:
        for number in range(len(self._stages[stage]) if stage < len(self._stages) else 0):
            self._reopen(TaskId(stage, number))
        for attempt in self._running.values():
            attempt.stale |= attempt.task.stage == stage

    def _reopen(self, task: TaskId) -> None:
        if self._task(task).settled_at is not None:
            self._task(task).settled_at = None
            self._unsettled[task.stage] += 1
            heapq.heappush(self._waiting, task)

    def _launches(self, now: float) -> Iterator[Launch]:
        while self._idle and self._waiting and not any(self._unsettled[: self._waiting[0].stage]):
            if (first := self._waiting[0]) in self._jumped:
                self._jumped.remove(heapq.heappop(self._waiting))
                continue
            worker, _ = self._idle.popitem()
            self._jumped.add(chosen := self._nearest(worker, first))
            task = self._task(chosen)
            self._running[worker] = _Attempt(chosen, self._events, now)
            yield Launch(worker, chosen, task.attempts, task.failures >= self._retries > 0)
            task.attempts += 1

    def _nearest(self, worker: int, first: TaskId) -> TaskId:
        near = self._near[self._hosts[worker]]
        while near and self._task(near[0]).attempts:
            near.popleft()
        is_due = near and near[0].stage == first.stage and not self._task(first).attempts
        return near.popleft() if is_due else first

    def _task(self, task: TaskId) -> _Task:
        return self._stages[task.stage][task.number]
