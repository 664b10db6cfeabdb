"""The Python parts of one step, as a job of the engine's."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from minimr import shipping
from minimr.context import task
from minimr.errors import UsageError
from minimr.job import Job
from minimr.mrjob import coding
from minimr.mrjob.coding import Pair
from minimr.mrjob.job import MRJob
from minimr.mrjob.step import MRStep
from minimr.mrjob.whole import WholeFiles
from minimr.streaming import settings
from minimr.streaming.job import RawLines

INPUT, INTERNAL, OUTPUT = "input", "internal", "output"


class Named(Struct, frozen=True):
    """A class in a module that each task runs anew, with its side effects and its fresh state."""

    module: str
    name: str

    @classmethod
    def of(cls, job: type[MRJob]) -> "Named | None":
        """None for a class that must travel whole, as from a notebook or an unguarded script."""
        module = sys.modules.get(job.__module__)
        file, name = Path(getattr(module, "__file__", "")), job.__module__
        if getattr(module, job.__name__, None) is not job or file.suffix != ".py":
            return None
        if name == "__main__":
            if b"__main__" not in file.read_bytes():
                return None
            name = module.__spec__.name if module and module.__spec__ else file.stem
        spec = shipping.is_importable(name) and importlib.util.find_spec(name)
        return cls(name, job.__name__) if spec and file.samefile(spec.origin or "/") else None

    def load(self) -> Any:
        spec: Any = importlib.util.find_spec(self.module)
        module = sys.modules[self.module] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return getattr(module, self.name)


class Recipe(Struct, frozen=True):
    """Tasks make their own instances of the job, as they do under mrjob."""

    cls: type[MRJob] | Named
    arguments: list[str]
    environment: dict[str, str]
    skips_json: bool


class PythonStep(Job):
    """`protocols` says what each of its roles reads and writes."""

    reads_lines = yields_lines = False

    def __init__(
        self,
        recipe: Recipe,
        number: int,
        step: MRStep,
        protocols: dict[str, tuple[str, str]],
        given: dict[str, Any],
        sorts_values: bool,
    ) -> None:
        self._recipe, self._number, self._protocols = recipe, number, protocols
        self._settings, cls = settings.Settings(given), recipe.cls
        self.title = cls.name if isinstance(cls, Named) else cls.__name__
        self._modules = [cls.module] if isinstance(cls, Named) else []
        for name in settings.PARTITIONER, settings.COMPARATOR:
            if self._settings.text(name):
                raise UsageError(f"{name} is supported only with programs; use SORT_VALUES")
        self.format = WholeFiles(self._settings.folder) if step["mapper_raw"] else RawLines()
        self.map = self._map if "mapper" in protocols else _passing
        self.reducers = (
            self._settings.number(settings.REDUCES, 1) if "reducer" in protocols else None
        )
        self._has_combiner = step.has_python("combiner")
        if "reducer" in protocols:
            self.reduce, self.sort_values = self._reduce, sorts_values
            self.combine = self._combine if self._has_combiner else None
        elif self._has_combiner:
            self.reduce = self._reduce  # with no reducer, the combiner finishes its own work

    def _role(self, role: str, reads: str, writes: str) -> "_Role":
        job = self._cls(args=self._recipe.arguments)

        def coder(name: str) -> Any:
            if name == INTERNAL and self._recipe.skips_json:
                return coding.Json()
            return coding.Lines(getattr(job, f"{name}_protocol")())

        step = job.steps()[self._number]
        is_last = self.yields_lines and role == ("reducer" if self.reduce else "mapper")
        pack = (coding.Output(job.output_protocol()) if is_last else coder(writes)).pack
        own = "combiner" if role not in self._protocols else role
        return _Role(step, own, coder(reads), pack, job.input_protocol().read)

    def setup(self) -> Iterator[Pair]:
        variables = self._settings.environment() | self._recipe.environment
        task().at_end.enter_context(_setting(variables))
        cls = self._recipe.cls
        self._own, self._cls = None, cls.load() if isinstance(cls, Named) else cls
        role = "mapper" if task().phase == "map" else "reducer"
        if role in self._protocols or role == "reducer":
            written = self._protocols.get("mapper", ("", ""))[1]
            self._own = self._role(role, *self._protocols.get(role, (written, written)))
            yield from self._own.hook("init")

    def teardown(self) -> Iterator[Pair]:
        if self._own:
            yield from self._own.hook("final")

    def _map(self, key: Any, record: Any) -> Iterable[Pair]:
        own: Any = self._own
        if not self.reads_lines:
            key, value = own.coder.unpack(key, record)
        elif type(record) is bytes:
            key, value = own.read_line(record)
        else:
            key, value = record
        return own.pack(own.function(key, value) or ())  # type: ignore[no-any-return]

    def _reduce(self, key: Any, values: Iterator[Any]) -> Iterable[Pair]:
        own: Any = self._own
        return own.pack(own.function(*own.coder.group(key, values)) or ())  # type: ignore[no-any-return]

    @functools.cached_property
    def _combiner(self) -> "_Role":
        role = self._role("combiner", *[self._protocols["mapper"][1]] * 2)
        if not role.step["combiner_final"] and any(True for _ in role.hook("init")):
            raise UsageError("pairs from combiner_init are not supported")
        return role

    def _combine(self, key: Any, values: Iterator[Any]) -> Iterable[Pair]:
        role = self._combiner
        if not role.step["combiner_final"]:
            return role.pack(role.function(*role.coder.group(key, values)) or ())
        # No one knows which key is a combiner's last, so each gets a run of its own.
        before = [*role.hook("init")]
        during = [*role.pack(role.function(*role.coder.group(key, values)) or ())]
        return [*before, *during, *role.hook("final")]


class _Role:
    def __init__(
        self, step: MRStep, name: str, coder: Any, pack: Callable[[Any], Iterator[Pair]], read: Any
    ) -> None:
        self.step, self._name, self.coder, self.pack, self.read_line = step, name, coder, pack, read
        default = _passing if name == "mapper" else _each
        self.function = step[name] or (name == "mapper" and step["mapper_raw"]) or default

    def hook(self, when: str) -> Iterator[Pair]:
        hook = self.step[f"{self._name}_{when}"]
        return self.pack((hook() if hook else None) or ())


@contextlib.contextmanager
def _setting(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def _passing(key: Any, value: Any) -> Iterable[Pair]:
    return ((key, value),)


def _each(key: Any, values: Iterable[Any]) -> Iterable[Pair]:
    return ((key, value) for value in values)
