"""Carrying a program from the driver to a worker.

Code that a worker could import travels by name. The rest (a script, a notebook, a job file)
travels whole, so the user's script is never run a second time.
"""

import contextlib
import functools
import importlib
import io
import marshal
import os
import pickle
import socket
import sys
import time
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import msgspec
from msgspec.structs import replace

from minimr import bundles, signing
from minimr.bundles import Bundle
from minimr.errors import UsageError
from minimr.hosts import RunningJob
from minimr.inputs.formats import PairsFiles
from minimr.settings import WORKER_ENVIRONMENT, Settings
from minimr.tasks.spec import Program

_CACHED = type(functools.cache(print))


class Parcel(msgspec.Struct, frozen=True):
    """For hosts, `job` and `code` are given, and `land` finds the `path` and `directory`."""

    id: str
    settings: Settings
    steps: bytes
    broadcast: bytes
    classes: bytes
    path: list[str] = []
    directory: str = ""
    environment: dict[str, str] | None = (
        None  # which may hold secrets, and so stays on this machine
    )
    job: RunningJob | None = None
    code: Bundle = Bundle()
    files: Bundle = Bundle()
    signing_key: bytes | None = None
    card: bytes = b""  # of the cluster's store, which may have started or moved since the last job


def pack(program: Program, is_for_hosts: bool = False) -> Parcel:
    with contextlib.ExitStack() as registered:
        packer = _Packer(registered)
        steps = packer.dumps("the job or its params", (program.steps, program.params))
        broadcast = packer.dumps("the broadcast value", program.broadcast)
        packer.dumps("the input's format", program.formats)  # for its class: tasks carry it
        if any(isinstance(format, PairsFiles) for format in program.formats):
            # Stored values may be of a class that the job never names.
            for thing in list(vars(sys.modules["__main__"]).values()):
                if isinstance(thing, type) and thing.__module__ == "__main__":
                    with contextlib.suppress(UsageError):
                        packer.dumps("a class", thing)
        classes = packer.dumps("a class", list(packer.classes))
    parcel = Parcel(os.urandom(8).hex(), program.settings, steps, broadcast, classes)
    if not is_for_hosts:
        path = [*map(os.path.abspath, sys.path), *filter(None, [program.directory])]
        directory = program.directory or os.getcwd()
        environment = dict(os.environ)
        if home := environment.get("MINIMR_HOME"):  # a task may run in another folder
            environment["MINIMR_HOME"] = os.path.abspath(home)
        return replace(parcel, path=path, directory=directory, environment=environment)
    driver = f"{socket.gethostname()}, process {os.getpid()}"
    named = (name for step in program.steps for name in step._modules)
    imported = (name for code in packer.code for name in bundles.imports_of(code))
    return replace(
        parcel,
        job=RunningJob(parcel.id, program.title, driver, time.time()),
        code=bundles.of_code([*packer.modules, *imported, *named]),
        files=program.files,
        signing_key=signing.user_key() if program.needs_key else None,
    )


def land(parcel: Parcel, directory: Path, cache: Path, open_file: bundles.Opener) -> Parcel:
    """On a host: get the user's code and files, and make the folder that tasks run in."""
    code, files = (bundle.land(cache, open_file) for bundle in (parcel.code, parcel.files))
    directory.mkdir(exist_ok=True)
    parcel.files.link(directory, files)
    of_other_jobs = str(cache), str(directory.parent.parent)
    own = [entry for entry in sys.path if not entry.startswith(of_other_jobs)]
    return replace(parcel, path=[str(code), *own, str(directory)], directory=str(directory))


class _Packer:
    def __init__(self, registered: contextlib.ExitStack) -> None:
        self.classes: dict[type, None] = {}  # top-level classes that travel whole
        self.modules: set[str] = set()  # those that travel by name
        self.code: list[types.CodeType] = []  # that travels whole
        self._registered = registered
        self._travels_whole = {"__main__": True}

    def dumps(self, what: str, thing: Any) -> bytes:
        packer, known = self, dict(self.classes)

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: Any) -> Any:
                if isinstance(part, types.CodeType):
                    packer.code.append(part)
                    # cloudpickle drops the file's name, which a traceback needs.
                    return marshal.loads, (marshal.dumps(part),)
                if isinstance(part, types.ModuleType):
                    packer.modules.add(part.__name__)
                elif isinstance(part, type | types.FunctionType):
                    packer._notice(part)
                elif isinstance(part, _CACHED) and packer._notice(part.__wrapped__):
                    return _cached, (part.__wrapped__, part.cache_parameters())
                return super().reducer_override(part)

        try:
            Pickler(file := io.BytesIO()).dump(thing)
        except Exception as error:
            self.classes = known
            raise UsageError(
                f"{what} cannot be sent to the workers: {error}. Make such things as open files, "
                "locks and connections in setup(), not before the job runs"
            ) from None
        return file.getvalue()

    def _notice(self, part: Any) -> bool:
        """Returns whether it travels whole."""
        name = part.__module__
        if (module := sys.modules.get(name)) is None:
            return True
        if name not in self._travels_whole:
            self._travels_whole[name] = not is_importable(name)
            if self._travels_whole[name]:
                cloudpickle.register_pickle_by_value(module)
                self._registered.callback(cloudpickle.unregister_pickle_by_value, module)
        if not self._travels_whole[name]:
            self.modules.add(name)
        is_top_level = vars(module).get(part.__qualname__) is part
        if self._travels_whole[name] and isinstance(part, type) and is_top_level:
            self.classes[part] = None
        return self._travels_whole[name]


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    """A cached function pickles by its name alone, which a worker could not look up."""
    return functools.lru_cache(**parameters)(function)


def is_importable(name: str) -> bool:
    package = name.partition(".")[0]
    if name in cloudpickle.list_registry_pickle_by_value():
        return True  # the user has seen to it
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


class Unpacked:
    """A parcel in a worker, which takes on its import path, folder and environment."""

    def __init__(self, parcel: Parcel) -> None:
        self._parcel = parcel
        if parcel.environment is not None:
            own = {name: os.environ[name] for name in WORKER_ENVIRONMENT if name in os.environ}
            os.environ.clear()
            os.environ.update(parcel.environment | own)
        signing.LENT_KEY.set(parcel.signing_key)
        os.chdir(self._parcel.directory)
        sys.path[:] = self._parcel.path
        importlib.invalidate_caches()
        # Under their own names, these classes let values pickle by name: small and fast.
        for cls in pickle.loads(self._parcel.classes):
            for name in _packages(cls.__module__):
                module = sys.modules.setdefault(name, types.ModuleType(name))
            setattr(module, cls.__qualname__, cls)
        self._broadcast = pickle.loads(self._parcel.broadcast)

    def program(self) -> Program:
        """A fresh copy for each task, so that none sees what another left in the job."""
        steps, params = pickle.loads(self._parcel.steps)
        return Program(steps, params, self._broadcast, self._parcel.settings)


def _packages(module: str) -> Iterator[str]:
    parts = module.split(".")
    return (".".join(parts[: count + 1]) for count in range(len(parts)))
