"""The real scheduler, on simulated hosts with a simulated clock."""

import heapq
import itertools
import random
import time
from collections import Counter
from typing import NamedTuple

from minimr.runners import events
from minimr.runners.scheduler import Scheduler

_TICK_S = 0.1


class Simulated(NamedTuple):
    seconds: float  # on the simulated clock
    launches: int
    deciding_s: float  # real time within the scheduler
    distances: Counter


def simulate(hosts, workers, stages, copies=3, seed=0):
    """`stages` has each one's task count and mean seconds. The first reads from the store."""
    draw, racks = random.Random(seed), {f"host{n}": f"rack{n // 20}" for n in range(hosts)}
    scheduler, names = Scheduler(3, 600, racks), list(racks)
    agenda, order = [], itertools.count()
    now = deciding_s = launches = 0

    def tell(event):
        nonlocal deciding_s, launches
        started = time.perf_counter()
        commands = scheduler.handle(event, now)
        deciding_s += time.perf_counter() - started
        for command in commands:
            if isinstance(command, events.Launch):
                launches += 1
                tasks, seconds = stages[command.task.stage]
                if tasks > 1:  # they vary about their mean, which one alone cannot
                    seconds *= draw.lognormvariate(-0.02, 0.2)
                later(seconds, events.Succeeded(command.worker, 0))
            elif isinstance(command, events.Kill):
                later(0, events.WorkerLeft(command.worker))
                later(0.5, events.WorkerJoined(-next(order), names[command.worker % hosts]))

    def later(seconds, event):
        heapq.heappush(agenda, (now + seconds, next(order), event))

    for worker in range(hosts * workers):
        tell(events.WorkerJoined(worker, names[worker % hosts]))
    later(_TICK_S, events.Tick())
    for number, (tasks, _) in enumerate(stages):
        held = {n: draw.sample(names, min(copies, hosts)) for n in range(0 if number else tasks)}
        tell(events.StageAdded(tasks, held, stays_on_host=True))
        while scheduler.unsettled:
            now, _, event = heapq.heappop(agenda)
            if isinstance(event, events.Tick):
                later(_TICK_S, event)
            tell(event)
    distances = Counter(scheduler.distance(events.TaskId(0, n)) for n in range(stages[0][0]))
    return Simulated(now, launches, deciding_s, distances)
