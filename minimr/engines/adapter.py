"""The driver's side of running on another engine, but for what is particular to each."""

import abc
import contextlib
import importlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from minimr import errors, settings, shipping
from minimr.engines import guest
from minimr.engines.guest import Assignment, Cargo, Ending, Question, Sight
from minimr.errors import HostError, InputError, JobError, MinimrError, OutputError, UsageError
from minimr.hosts import software
from minimr.inputs import listing
from minimr.runners import Capacity, OnProgress
from minimr.stage import Stage
from minimr.tasks.spec import Outcome, Program, with_source

_FILES_TRIED = 32  # by each worker, before the job starts


def extra(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UsageError(f"{name.title()} needs an extra: pip install 'minimr[{name}]'") from None


class Work(abc.ABC):
    """One job on the other engine."""

    @abc.abstractmethod
    def run(
        self, tasks: list[Assignment], is_new_stage: bool, report: Callable[[int], None]
    ) -> Iterable[Ending]:
        """Tasks read the pieces of the stage before. `report` gets how many are done."""

    @abc.abstractmethod
    def close(self) -> None:
        """Stop its tasks, and let go of its data."""


class Adapter(abc.ABC):
    """A runner. `close` ends only what it started itself."""

    name: str

    @abc.abstractmethod
    def slots(self) -> int: ...

    @abc.abstractmethod
    def ask(self, question: Question) -> list[Sight]:
        """`guest.look` on its workers."""

    @abc.abstractmethod
    def begin(self, cargo: Cargo) -> Work: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def capacity(self) -> Capacity:
        with self.explaining():
            return Capacity(self.slots(), settings.FULL_BUDGET)

    def writes(self, url: str) -> bool:
        return listing.is_remote(url, None) or url.startswith("bs://")

    @contextlib.contextmanager
    def session(self, program: Program, report: OnProgress) -> Iterator["_Session"]:
        if program.is_resumable:
            raise UsageError(
                f"a job on {self.name} cannot be resumed, since {self.name} holds its work"
            )
        parcel = shipping.pack(program, is_for_hosts=True)
        sent = [*parcel.code.files.values(), *parcel.files.files.values()]
        contents = {file.location: Path(file.location).read_bytes() for file in sent}
        with self.explaining():
            work = self.begin(Cargo(parcel, contents, self._check_reach(program)))
        with contextlib.closing(work):
            yield _Session(self, work, report)

    def _check_reach(self, program: Program) -> bool:
        """Returns whether the workers can write to the folder for the parts."""
        reach = program.reach
        files = list(reach.inputs[:: -(-len(reach.inputs) // _FILES_TRIED)])
        sights = self.ask(Question(files, reach.staging, reach.drop))
        own = list(map(guest.fingerprint, files))
        for sight in sights:
            worker = f"the {self.name} worker on {sight.host}"
            if sight.code != software.own_code().digest:
                raise HostError(f"{worker} has another version of minimr; install this one there")
            if wrong := software.mismatches(sight.versions):
                raise HostError(f"{worker} has {wrong}; install the same versions there")
            for file, ours, theirs in zip(files, own, sight.fingerprints, strict=True):
                if ours != theirs:
                    cause = theirs if isinstance(theirs, str) else f"sees another {file.name}"
                    raise InputError(
                        f"{worker} {cause}. Use a shared disk or a URL; for a table in memory, "
                        "standard input or an earlier result, put --scratch on a shared disk"
                    )
            if sight.drop_trouble:
                raise OutputError(f"{worker} {sight.drop_trouble}")
            if reach.output and not (reach.drop or sight.writes_folder):
                raise OutputError(
                    f"{worker} cannot write {reach.output}; use a shared disk or a URL"
                )
        return all(sight.writes_folder for sight in sights)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Find the task's own error within the other engine's."""
        try:
            yield
        except MinimrError:
            raise
        except Exception as error:
            text = str(error)
            if own := _own_error(error):
                raise own from None
            if "No module named 'minimr" in text:
                raise HostError(f"a {self.name} worker has no minimr; install it there") from None
            gist = "\n".join(line for line in text.splitlines() if not line.startswith("\tat "))
            raise JobError(f"{self.name} failed: {gist[:3000] or repr(error)}") from error


def _own_error(error: Exception) -> MinimrError | None:
    """A task's failure comes as itself from Dask, and within the text of another from Spark."""
    before = "" if isinstance(error, guest.TaskFailed) else "TaskFailed: "
    if not (details := str(error).partition(before + guest.FAILURE_MARK)[2]):
        return None
    kind, message, evidence = json.JSONDecoder().raw_decode(details)[0]
    own: MinimrError = getattr(errors, kind, JobError)(with_source(message))
    own.evidence = bytes.fromhex(evidence)
    return own


class _Session:
    def __init__(self, adapter: Adapter, work: Work, report: OnProgress) -> None:
        self._adapter, self._work, self._report = adapter, work, report

    def run(self, stage: Stage) -> None:
        """Only splits that guessed wrong where to start need more than one round."""
        waiting, round = list(range(len(stage.tasks))), 0
        while waiting:
            tasks = [Assignment(stage.describe(n, round), stage.is_guessing(n)) for n in waiting]
            stage.retries += len(tasks) * bool(round)

            def report(done: int, started: list[int] = waiting) -> None:
                self._report(stage.progress(dict.fromkeys(started[:done], 1.0)))

            with self._adapter.explaining():
                endings = sorted(self._work.run(tasks, not round, report), key=lambda e: e.number)
            waiting, round = [], round + 1
            for number, result, span in endings:
                stage.spans.append(span)
                if isinstance(result, Outcome) and isinstance(result.receipt, bytes):
                    Path(result.output).write_bytes(result.receipt)
                    result.receipt = None
                waiting += stage.settle(number, result)
        self._report(stage.progress({}))
