"""The real scheduler, with a fake clock, in a seeded world where everything goes wrong."""

import itertools
import random

import pytest

from minimr.runners.scheduler import (
    Failed,
    InputLost,
    Kill,
    Launch,
    Progressed,
    Scheduler,
    Settle,
    StageAdded,
    Succeeded,
    TaskId,
    Tick,
    WorkerJoined,
    WorkerLeft,
)

TIMEOUT = 30


class World:
    """A task's output is a hash of the outputs that it read, and of chance if it is flighty."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.scheduler = Scheduler(retries=1000, timeout=TIMEOUT)
        self.now = 0
        self.numbers = itertools.count()
        self.workers = set()
        self.running = {}  # worker: (task, the outputs that it saw)
        self.hung = set()
        self.attempts = set()
        self.sizes = []
        self.outputs = {}  # task: (digest, the outputs that it saw)
        self.lost = set()
        self.losses_left = 6

    def inputs_of(self, task):
        before = range(self.sizes[task.stage - 1] if task.stage else 0)
        return [self.outputs[TaskId(task.stage - 1, number)][0] for number in before]

    def send(self, event, output=None):
        for command in self.scheduler.handle(event, self.now):
            match command:
                case Launch(worker, task, attempt):
                    assert worker in self.workers
                    assert worker not in self.running
                    assert task not in [other for other, _ in self.running.values()]
                    assert (task, attempt) not in self.attempts
                    self.attempts.add((task, attempt))
                    self.running[worker] = task, self.inputs_of(task)
                case Kill(worker):
                    assert worker in self.hung, "a worker that was making progress was killed"
                    self.doomed.append(worker)
                case Settle(task):
                    assert output is not None, "a task was given up"
                    self.outputs[task] = output
                    self.lost.discard(task)

    def leave(self, worker):
        self.workers.remove(worker)
        self.hung.discard(worker)
        self.running.pop(worker, None)
        self.send(WorkerLeft(worker))

    def finish(self, worker, faulty):
        task, inputs = self.running.pop(worker)
        missing = [lost for lost in sorted(self.lost) if lost.stage == task.stage - 1]
        if missing:
            self.send(InputLost(worker, self.draw.choice(missing).number))
        elif faulty and self.draw.random() < 0.2:
            self.send(Failed(worker, retry=True))
        else:
            chance = self.draw.random() if task.number % 3 == 0 else 0
            digest = hash((task, *inputs, chance))
            self.send(Succeeded(worker, digest), (digest, inputs))

    def step(self, faulty):
        self.now += 1
        self.doomed = []
        if len(self.workers) < 5:
            self.workers.add(worker := next(self.numbers))
            self.send(WorkerJoined(worker))
        for worker in sorted(self.running.keys() - self.hung):
            self.send(Progressed(worker))
            if self.draw.random() < 0.3:
                self.finish(worker, faulty)
        self.send(Tick())
        for worker in self.doomed:
            self.leave(worker)
        fault = self.draw.random() if faulty else 1
        if fault < 0.1 and self.workers:
            self.leave(self.draw.choice(sorted(self.workers)))
        elif fault < 0.15 and self.running:
            self.hung.add(self.draw.choice(sorted(self.running)))
        elif fault < 0.25 and self.outputs and self.losses_left:
            self.losses_left -= 1
            self.lost.add(self.draw.choice(sorted(self.outputs)))


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_jobs_finish_consistently_once_faults_stop(first_seed):
    for seed in range(first_seed, first_seed + 100):
        world = World(seed)
        for _ in range(3):
            world.sizes.append(world.draw.randint(1, 12))
            world.send(StageAdded(world.sizes[-1]))
            while world.scheduler.unsettled:
                world.step(faulty=world.now < 200)
                assert world.now < 1500, f"seed {seed} never finishes"
        assert not world.running
        assert len(world.outputs) == sum(world.sizes)
        for task, (_, inputs) in world.outputs.items():
            assert inputs == world.inputs_of(task), f"seed {seed}: {task} read outdated input"


def one_worker(retries, *stages):
    scheduler = Scheduler(retries, TIMEOUT)
    for event in WorkerJoined(0), *map(StageAdded, stages):
        scheduler.handle(event, 0)
    return lambda event: scheduler.handle(event, 0)


def test_retries_are_bounded():
    handle, task = one_worker(2, 1), TaskId(0, 0)
    assert handle(Failed(0, retry=True)) == [Launch(0, task, 1, last_chance=False)]
    assert handle(Failed(0, retry=True)) == [Launch(0, task, 2, last_chance=True)]
    assert handle(Failed(0, retry=True)) == [Settle(task)]
    assert one_worker(2, 1)(Failed(0, retry=False)) == [Settle(task)]


def test_a_failed_fetch_is_not_charged_to_the_reducer_but_cannot_go_on_for_ever():
    handle, reducer = one_worker(0, 1, 1), TaskId(1, 0)
    for attempt in range(8):
        assert handle(Succeeded(0, digest=1))[-1] == Launch(0, reducer, attempt, False)
        assert handle(InputLost(0, upstream=0)) == [Launch(0, TaskId(0, 0), attempt + 1, False)]
    handle(Succeeded(0, digest=1))
    assert handle(InputLost(0, upstream=0)) == [Settle(reducer)]
