"""Carrying a program from the driver to a worker.

Code that a worker could import travels by name. The rest (a script, a notebook, a job file)
travels whole, so the user's script is never run a second time.
"""

import contextlib
import importlib
import io
import marshal
import os
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle
import msgspec

from minimr.errors import UsageError
from minimr.inputs.formats import PairsFiles
from minimr.settings import WORKER_ENVIRONMENT, Settings
from minimr.tasks.spec import Program


class Parcel(msgspec.Struct, frozen=True):
    path: list[str]
    directory: str
    environment: dict[str, str]
    settings: Settings
    job: bytes
    broadcast: bytes
    classes: bytes


def pack(program: Program) -> bytes:
    with contextlib.ExitStack() as registered:
        packer = _Packer(registered)
        job = packer.dumps("the job or its params", (program.steps, program.params))
        broadcast = packer.dumps("the broadcast value", program.broadcast)
        packer.dumps("the input's format", program.formats)  # for its class: tasks carry it
        if any(isinstance(format, PairsFiles) for format in program.formats):
            # Stored values may be of a class that the job never names.
            for thing in list(vars(sys.modules["__main__"]).values()):
                if isinstance(thing, type) and thing.__module__ == "__main__":
                    with contextlib.suppress(UsageError):
                        packer.dumps("a class", thing)
        classes = packer.dumps("a class", list(packer.classes))
    environment = dict(os.environ)
    return pickle.dumps(
        Parcel(sys.path, os.getcwd(), environment, program.settings, job, broadcast, classes)
    )


class _Packer:
    def __init__(self, registered: contextlib.ExitStack) -> None:
        self.classes: dict[type, None] = {}  # top-level classes that travel whole
        self._registered = registered
        self._travels_whole = {"__main__": True}

    def dumps(self, what: str, thing: Any) -> bytes:
        notice, known = self._notice, dict(self.classes)

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: Any) -> Any:
                if isinstance(part, types.CodeType):
                    # cloudpickle drops the file's name, which a traceback needs.
                    return marshal.loads, (marshal.dumps(part),)
                if isinstance(part, type | types.FunctionType):
                    notice(part)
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

    def _notice(self, part: type | types.FunctionType) -> None:
        name = part.__module__
        if (module := sys.modules.get(name)) is None:
            return
        if name not in self._travels_whole:
            self._travels_whole[name] = not _is_importable(name)
            if self._travels_whole[name]:
                cloudpickle.register_pickle_by_value(module)
                self._registered.callback(cloudpickle.unregister_pickle_by_value, module)
        is_top_level = vars(module).get(part.__qualname__) is part
        if self._travels_whole[name] and isinstance(part, type) and is_top_level:
            self.classes[part] = None


def _is_importable(name: str) -> bool:
    package = name.partition(".")[0]
    if name in cloudpickle.list_registry_pickle_by_value():
        return True  # the user has seen to it
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


class Unpacked:
    """A parcel in a worker, which takes on the driver's import path, folder and environment."""

    def __init__(self, body: bytes) -> None:
        self._parcel: Parcel = pickle.loads(body)
        own = {name: os.environ[name] for name in WORKER_ENVIRONMENT if name in os.environ}
        os.environ.clear()
        os.environ.update(self._parcel.environment | own)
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
        steps, params = pickle.loads(self._parcel.job)
        return Program(steps, params, self._broadcast, self._parcel.settings)


def _packages(module: str) -> Iterator[str]:
    parts = module.split(".")
    return (".".join(parts[: count + 1]) for count in range(len(parts)))


def user_modules() -> dict[str, tuple[str, int]]:
    """The file and age of each loaded module that is the user's own."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if file and not file.startswith((sys.prefix, sys.base_prefix)):
            with contextlib.suppress(OSError):
                found[name] = file, os.stat(file).st_mtime_ns
    return found
