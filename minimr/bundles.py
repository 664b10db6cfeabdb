"""The user's files that travel with a job: its own modules, and those named with `files`."""

import contextlib
import dis
import fcntl
import importlib.util
import os
import shutil
import site
import sys
import tempfile
import time
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO

import xxhash
from msgspec import Struct

from minimr.errors import UsageError
from minimr.inputs import listing
from minimr.inputs.listing import File
from minimr.settings import MB

MAX_CODE_BYTES = 256 * MB
_UNUSED_S = 7 * 86_400
_NEVER_SENT = {"minimr", "blockstore", "__main__", *sys.stdlib_module_names}

Opener = Callable[[File], AbstractContextManager[IO[bytes]]]


class Bundle(Struct, frozen=True):
    files: dict[str, File] = {}  # by their paths within it

    @property
    def digest(self) -> str:
        versions = sorted((name, file.location, file.stamp) for name, file in self.files.items())
        return xxhash.xxh3_128_hexdigest(ascii(versions).encode())

    def link(self, folder: Path, landed: Path | None = None) -> None:
        """Fill a folder with links to the files, or to their copies. It may be filled already."""
        for name, file in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                (folder / name).symlink_to(landed / name if landed else file.location)

    def land(self, cache: Path, open_file: Opener) -> Path:
        """A folder with a copy of it, made only if the cache has none."""
        folder = cache / self.digest
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        if cache.lstat().st_uid != os.getuid():  # it may lie in a shared temporary folder
            raise PermissionError(f"{cache} is another user's, so no code is run from it")
        with (cache / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                for old in cache.glob("*/"):
                    is_cut_short = old.name.startswith("draft-")
                    if is_cut_short or time.time() - old.stat().st_mtime > _UNUSED_S:
                        shutil.rmtree(old, ignore_errors=True)
                self._copy(draft := Path(tempfile.mkdtemp(prefix="draft-", dir=cache)), open_file)
                draft.rename(folder)
            os.utime(folder)
        return folder

    def _copy(self, folder: Path, open_file: Opener) -> None:
        for name, file in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open_file(file) as source, (folder / name).open("wb") as copy:
                shutil.copyfileobj(source, copy, MB)
            (folder / name).chmod(0o500)  # it may be a program, and later jobs will share it


def of_files(paths: Iterable[str | os.PathLike[str]]) -> Bundle:
    """Each file or folder under its last name, or under the one that follows a #."""
    given: dict[str, Path] = {}
    for text in (os.fspath(path) for path in paths):
        path, _, name = (text, "", "") if os.path.exists(text) else text.partition("#")
        found = Path(os.path.abspath(os.path.expanduser(path.removeprefix("file://"))))
        if not found.exists():
            raise UsageError(f"cannot send {path} with the job: no such file or folder here")
        if Path(name := name or found.name).name != name or name == "..":
            raise UsageError(f"cannot send {text} with the job: a plain name must follow the #")
        if given.setdefault(name, found) != found:
            raise UsageError(f"two of the job's files are named {name}; give one as PATH#NAME")
    return Bundle({n: f for name, path in given.items() for n, f in _below(path, name, "*")})


def _below(path: Path, name: str, pattern: str) -> Iterator[tuple[str, File]]:
    for found in sorted(path.rglob(pattern)) if path.is_dir() else [path]:
        within = found.relative_to(path)
        if found.is_file() and not any(p.startswith((".", "__pycache__")) for p in within.parts):
            yield str(name / within), listing.local_file(str(found), found.stat())


def imports_of(code: types.CodeType) -> Iterator[str]:
    """The modules that it may import, in its functions too. Relative imports are left out."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and level.argval == 0:
            yield step.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from imports_of(constant)


def of_code(modules: Iterable[str]) -> Bundle:
    """Those of the modules that are the user's own, and all such that they import."""
    files: dict[str, File] = {}
    waiting, seen = list(modules), set(_NEVER_SENT)
    while waiting:
        if (name := waiting.pop().partition(".")[0]) in seen:
            continue
        seen.add(name)
        files |= (found := dict(_own_files(name)))
        if sum(file.size for file in files.values()) > MAX_CODE_BYTES:
            raise UsageError(
                f"with the package {name}, the job's code is over 256 MB; move data out of it"
            )
        for file in found.values():
            if file.name.endswith(".py"):
                with contextlib.suppress(SyntaxError, ValueError):
                    waiting += imports_of(compile(Path(file.location).read_bytes(), name, "exec"))
    return Bundle(files)


def _own_files(name: str) -> Iterator[tuple[str, File]]:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    installed = *site.getsitepackages(), site.getusersitepackages()
    for place in spec.submodule_search_locations or [spec.origin or ""]:
        if os.path.exists(place) and not place.startswith(installed):
            path = Path(place)
            # A folder with no __init__.py may be any folder that has the name of a module.
            pattern = "*" if spec.origin else "*.py"
            yield from _below(path, name if path.is_dir() else path.name, pattern)


def versions(bundle: Bundle) -> dict[str, tuple[str, object]]:
    return {name: (file.location, file.stamp) for name, file in bundle.files.items()}


def user_modules() -> dict[str, tuple[str, object]]:
    """The file and age of each loaded module that is the user's own."""
    found: dict[str, tuple[str, object]] = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        is_ours = name.partition(".")[0] in ("minimr", "blockstore")
        if file and not (is_ours or file.startswith((sys.prefix, sys.base_prefix))):
            with contextlib.suppress(OSError):
                found[name] = file, os.stat(file).st_mtime_ns
    return found
