"""Between the scheduler and real workers: messages become events, and commands become orders."""

import pickle
import signal
from collections import deque

from minimr.runners import OnProgress, messages, scheduler
from minimr.runners.host import Host
from minimr.runners.messages import Assign, Exited, Load, Pulse, Ready, Report, Terminate
from minimr.runners.scheduler import Event, Kill, Launch, Scheduler, Settle, TaskId
from minimr.settings import Settings
from minimr.stage import Stage
from minimr.tasks.spec import Failure, Outcome, Task, is_ours

_REPORT_S = 0.1
_LIKELY_CAUSES: dict[int, str] = {
    signal.SIGKILL: "; the system may have run out of memory",
    signal.SIGSEGV: "; a C extension has most likely crashed",
}


class Master:
    """One program's session on a host."""

    def __init__(
        self, host: Host, workers: int, parcel: bytes, settings: Settings, report: OnProgress
    ) -> None:
        self._host, self._workers, self._parcel = host, workers, parcel
        self._settings, self._report = settings, report
        self._scheduler = Scheduler(settings.retries, settings.task_timeout)
        self._stages: list[Stage] = []
        self._loaded: set[int] = set()
        self._timed_out: set[int] = set()
        self._fractions: dict[int, float] = {}  # how far each worker is with its task
        self.busy: set[int] = set()  # workers that have a task, or are being killed
        for worker in sorted(host.ready, reverse=True):
            self._handle(scheduler.WorkerJoined(worker))

    def run(self, stage: Stage) -> None:
        self._stages.append(stage)
        hosts = {task.index: task.chunks[0].hosts for task in stage.tasks if task.chunks[0].hosts}
        self._handle(scheduler.StageAdded(len(stage.tasks), hosts))
        reported = -_REPORT_S
        while unsettled := self._scheduler.unsettled:
            self._host.staff(min(self._workers, unsettled))
            if self._host.clock - reported >= _REPORT_S:
                reported = self._host.clock
                self._handle(scheduler.Tick())
                self._report_progress()
            self._on_message(self._host.receive())
        self._report_progress()

    def _report_progress(self) -> None:
        running = {
            task.number: self._fractions.get(worker, 0)
            for worker, task in self._scheduler.running().items()
            if task.stage == len(self._stages) - 1
        }
        self._report(self._stages[-1].progress(running))

    def _on_message(self, message: messages.FromAgent | None) -> None:
        match message:
            case Ready(worker):
                self._handle(scheduler.WorkerJoined(worker))
            case Pulse(worker, fraction):
                self._fractions[worker] = fraction
                self._handle(scheduler.Progressed(worker))
            case Report(worker, body) if task := self._scheduler.task_on(worker):
                if worker not in self._timed_out:
                    self.busy.discard(worker)
                result = pickle.loads(body)
                self._handle(self._event_for(worker, task, result), result)
            case Exited(worker):
                self.busy.discard(worker)
                task = self._scheduler.task_on(worker)
                death = self._explain_death(message, task) if task else None
                self._handle(scheduler.WorkerLeft(worker), death)

    def _event_for(self, worker: int, task: TaskId, result: Outcome | Failure) -> Event:
        if isinstance(result, Outcome):
            return scheduler.Succeeded(worker, result.digest)
        if result.lost_upstream is not None:
            return scheduler.InputLost(worker, result.lost_upstream)
        is_guessing = self._stages[task.stage].is_guessing(task.number)
        return scheduler.Failed(worker, result.retry and not is_guessing)

    def _handle(self, event: Event, result: Outcome | Failure | None = None) -> None:
        commands = deque(self._scheduler.handle(event, self._host.clock))
        while commands:
            match commands.popleft():
                case Launch() as launch:
                    self._launch(launch)
                case Kill(worker):
                    self._timed_out.add(worker)
                    self._host.send(Terminate(worker, dump_stack=True))
                case Settle(task):
                    assert result is not None
                    for number in self._stages[task.stage].settle(task.number, result):
                        redo = scheduler.Redo(TaskId(task.stage, number))
                        commands += self._scheduler.handle(redo, self._host.clock)

    def _launch(self, launch: Launch) -> None:
        stage, worker = self._stages[launch.task.stage], launch.worker
        task = stage.describe(launch.task.number, launch.attempt, traced=launch.last_chance)
        stage.retries += launch.attempt > 0
        self.busy.add(worker)
        self._fractions[worker] = 0
        if worker not in self._loaded:
            self._loaded.add(worker)
            self._host.send(Load(worker, self._parcel))
        self._host.send(Assign(worker, pickle.dumps(task)))

    def _explain_death(self, death: Exited, task: TaskId) -> Failure:
        if death.worker in self._timed_out:
            fate = (
                f"made no progress for {self._settings.task_timeout:g} s. If that is "
                "to be expected, raise --task-timeout (task_timeout in Python)"
            )
        elif death.status is None:
            fate = "was lost with its host's agent"
        elif death.status >= 0:
            fate = f"ended its worker, which exited with status {death.status}"
        else:
            number = -death.status
            name = signal.Signals(number).name if number in set(signal.Signals) else number
            fate = f"lost its worker to signal {name}{_LIKELY_CAUSES.get(number, '')}"
        described = _describe(self._stages[task.stage].tasks[task.number])
        place = pickle.loads(death.place) if death.place.strip(b"\0") else None
        return Failure(f"{described} {fate}", place=place, traceback=_user_stack(death.stack))


def _describe(task: Task) -> str:
    if task.phase == "reduce":
        return f"reduce task {task.index}"
    return f"{task.phase} task {task.index} ({task.chunks[0].file.name})"


def _user_stack(dump: str) -> str:
    """The user's frames in a dump by `faulthandler`, in a traceback's order."""
    frames = [line for line in dump.splitlines() if line.startswith('  File "')]
    # The outermost frame is the worker's own command line.
    own = [frame for frame in reversed(frames[:-1]) if not is_ours(frame.split('"')[1])]
    return "\n".join(["Traceback (most recent call last):", *own]) if own else ""
