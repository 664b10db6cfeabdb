"""The finished tasks of a resumable job, kept until the job succeeds.

Each is filed under a hash of all that made it: code, parameters, settings, and the stamps of its
input, which for an earlier task's output is its digest. What has changed is simply never found.
"""

import contextlib
import fcntl
import os
import pickle
import re
import shutil
import sys
import time
from pathlib import Path

import msgspec

from blockstore.disk import Disk
from blockstore.home import home
from minimr.errors import UsageError, writing
from minimr.hosts import software
from minimr.inputs import listing
from minimr.stage import Stage
from minimr.tasks.spec import Outcome, Program, Task
from minimr.tools import fingerprint

VERSION = 1
MAX_JOBS = 5
_SCRIPTS = {
    ".py",
    ".sh",
    ".awk",
    ".sed",
    ".pl",
    ".pm",
    ".rb",
    ".js",
    ".R",
    ".r",
    ".php",
    ".lua",
    ".jar",
}
_MAX_AGE_S = 14 * 86_400


class Note(msgspec.Struct, frozen=True):
    """Says where a job's work is, and how it was started. `command` is empty for a notebook."""

    minimr_kept: int
    id: str
    title: str
    started: float
    folder: str
    directory: str
    command: list[str]


def _notes_folder() -> Path:
    return home() / "resumable"


def notes() -> list[Note]:
    """The newest first."""
    found = []
    for path in _notes_folder().glob("*.json"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            found.append(msgspec.json.decode(path.read_bytes(), type=Note))
    return sorted((n for n in found if n.minimr_kept == VERSION), key=lambda note: -note.started)


def remove(note: Note) -> bool:
    """Unless its job is running."""
    with contextlib.suppress(BlockingIOError), _locked(note.id):
        _remove(note)
        return True
    return False


def _remove(note: Note) -> None:
    shutil.rmtree(note.folder, ignore_errors=True)
    for suffix in "json", "lock":
        (_notes_folder() / f"{note.id}.{suffix}").unlink(missing_ok=True)


def _locked(id: str) -> contextlib.ExitStack:
    with contextlib.ExitStack() as opened:
        lock = opened.enter_context((_notes_folder() / f"{id}.lock").open("a"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return opened.pop_all()


def _own_command() -> list[str]:
    script = getattr(sys.modules["__main__"], "__file__", "")
    is_script = os.path.isfile(script) and "ipykernel" not in sys.modules
    return [sys.executable, *sys.orig_argv[1:]] if is_script else []


class Kept:
    """Runs of the same steps, from the same input to the same output, share one."""

    def __init__(self, program: Program, scratch_root: Path) -> None:
        reach, settings = program.reach, program.settings
        for file in reach.inputs:
            if not file.stamp:
                raise UsageError(
                    f"a change to {file.name} could not be told, so it cannot be resumed"
                )
        self._program = program
        try:
            given = program.params, program.broadcast, program.files.digest, _scripts(program)
            options = settings.seed, settings.buffer_bytes, settings.skip_bad
            libraries = list(map(software.version_here, software.NEEDED))
            versions = software.own_code().digest, sys.version, libraries
            self._shared = fingerprint.of([given, options, versions])
            self._steps = [
                {"map": fingerprint.of_map_side(job), "whole": fingerprint.of(job)}
                for job in program.steps
            ]
        except Exception as error:
            raise UsageError(f"a change to this job could not be told: {error}") from None
        id = fingerprint.of([os.getcwd(), program.title, reach.output])[:12]
        folder = scratch_root.absolute() / f"kept-{id}"
        self.note = Note(
            VERSION, id, program.title, time.time(), str(folder), os.getcwd(), _own_command()
        )
        self._keys: dict[Stage, list[Path]] = {}
        _notes_folder().mkdir(mode=0o700, exist_ok=True)
        try:
            self.close = _locked(id).close
        except BlockingIOError:
            raise UsageError("this resumable job is running already") from None
        self._make_room()
        with writing(folder):
            Disk().make_folder(folder)
            if folder.stat().st_uid != os.getuid():  # its pickles would be loaded
                raise PermissionError("it is another user's")
            Disk().write(_notes_folder() / f"{id}.json", msgspec.json.encode(self.note))

    def _make_room(self) -> None:
        for note in notes():
            if note.id == self.note.id and note.folder != self.note.folder:
                shutil.rmtree(note.folder, ignore_errors=True)
        others = [note for note in notes() if note.id != self.note.id]
        for age, note in enumerate(others, 1):
            if age >= MAX_JOBS or time.time() - note.started > _MAX_AGE_S:
                remove(note)

    def restore(self, stage: Stage) -> None:
        """Settle the tasks that were finished before, and have the rest kept as they finish."""
        folder = Path(self.note.folder, stage.folder.name)
        self._keys[stage] = paths = [folder / key for key in self._keys_of(stage.tasks)]
        with writing(folder):
            folder.mkdir(exist_ok=True)
            wanted = {path.name for path in paths}
            for path in folder.iterdir():
                if path.stem not in wanted:
                    path.unlink()
        for index, path in enumerate(paths):
            try:
                chunks, outcome = pickle.loads(path.with_suffix(".outcome").read_bytes())
                # A host's modules are those that were sent, which the task's key covers.
                ages = {} if outcome.host else outcome.modules
                if any(os.stat(file).st_mtime_ns != age for file, age in ages.items()):
                    continue
                outcome.output, outcome.host = str(stage.folder / f"{index}-kept"), None
                if stage.tasks[index].sink:
                    _link(path, Path(outcome.output), outcome.size)
            except (OSError, EOFError, pickle.UnpicklingError):
                continue
            stage.reuse(index, chunks, outcome)
        stage.on_success = self._keep

    def _keys_of(self, tasks: list[Task]) -> list[str]:
        first = tasks[0]
        code = "" if first.step is None else self._steps[first.step]["whole"]
        if first.step is not None and first.phase != "reduce":
            code = self._steps[first.step]["map"]
        formats = {id(task.format): task.format for task in tasks}
        hashed = {number: fingerprint.of(format) for number, format in formats.items()}
        stage = fingerprint.of([self._shared, code, first.phase, first.step, first.sink])
        of_reducers = _input_of(first) if first.phase == "reduce" else None
        keys = []
        for task in tasks:
            reading = task.codec, task.input_number, hashed[id(task.format)]
            keys.append(
                fingerprint.of((stage, task.index, reading, of_reducers or _input_of(task)))
            )
        return keys

    def _keep(self, stage: Stage, index: int, outcome: Outcome) -> None:
        task, path = stage.tasks[index], self._keys[stage][index]
        if task.drop or stage.has_new_input(index):
            return
        with writing(self.note.folder):
            path.with_suffix(".outcome").unlink(missing_ok=True)
            if task.sink:
                path.unlink(missing_ok=True)
                _link(stage.path_of(outcome), path, outcome.size)
                Disk().sync(path)
            chunks = task.chunks if task.format.guesses_start else None
            Disk().write(path.with_suffix(".outcome"), pickle.dumps((chunks, outcome)))

    def discard(self) -> None:
        _remove(self.note)


def _scripts(program: Program) -> list[str]:
    """Nothing shows what a streaming job's programs will load, so all scripts near them count."""
    commands = " ".join(word for step in program.steps for word in step._commands)
    if not (words := re.findall(r"[^\s|;&<>()'\"=]+", commands)):
        return []
    named = [Path(found) for word in words for found in (word, shutil.which(word)) if found]
    named = [path.resolve() for path in named if os.path.isfile(path)]
    sent = (Path(file.location) for file in program.files.files.values())
    folders = {Path.cwd(), *(path.parent for path in (*named, *sent) if path.suffix in _SCRIPTS)}
    near = [path for f in folders for pattern in ("*", "*/*") for path in f.glob(pattern)]
    watched = {*named, *(path for path in near if path.suffix in _SCRIPTS and path.is_file())}
    return sorted(listing.local_file(str(path), path.stat()).stamp for path in watched)


def _input_of(task: Task) -> str:
    return fingerprint.of(
        ascii(
            [
                (c.file.name, c.upstream is None and c.file.location, c.file.stamp, c.start, c.end)
                for c in task.chunks
            ]
        )
    )


def _link(source: Path, target: Path, size: int) -> None:
    if source.stat().st_size != size:
        raise OSError(f"{source} is not whole")
    try:
        os.link(source, target)
    except OSError:  # it is on another disk
        shutil.copyfile(source, target)
