"""The two ends of a copy, in a store or on this machine, behind one interface."""

import contextlib
import errno
import functools
import glob
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import blockstore
from blockstore import paths
from blockstore.disk import Hurried
from blockstore.errors import invalid, refusal
from blockstore.records import Entry
from minimr.outputs.single import move_into_place
from minimr.scratch import Scratch

_PIECE_BYTES = 1 << 18


class Item(NamedTuple):
    path: str
    size: int | None  # None if it cannot be known
    is_folder: bool


class Stored:
    """A path in a store. One that is no URL is in the embedded store."""

    def __init__(self, url: str, **layout: Any) -> None:
        if not url or ("://" in url and not url.startswith(paths.SCHEME)):
            raise invalid(url or "''", "expected a path in a store, such as bs:///data.csv")
        self.name, self.path = paths.split_url(url if url.startswith(paths.SCHEME) else f"/{url}")
        self.store, self._layout = blockstore.connect(self.name), layout

    def url(self, path: str | None = None) -> str:
        return f"{paths.SCHEME}{self.name}{path or self.path}"

    @classmethod
    def matching(cls, pattern: str) -> list["Stored"]:
        """A name that exists stands for itself, whatever characters it has."""
        place = cls(pattern)
        if place.store.find(place.path):
            return [place]
        if glob.escape(place.path) != place.path:
            import fsspec

            found = (
                cls(paths.SCHEME + match) for match in fsspec.filesystem("bs").glob(place.url())
            )
            # As in a shell's `rm -r a/**`, the folder itself is not meant.
            if matches := [match for match in found if paths.join(match.path, "**") != place.path]:
                return matches
        raise refusal(errno.ENOENT, place.url(), "no such file or folder")

    @property
    def entry(self) -> Entry:
        return self.store.stat(self.path)

    def is_folder(self, path: str) -> bool | None:
        """None if there is nothing there."""
        return entry.is_folder if (entry := self.store.find(path)) else None

    def walk(self) -> Iterator[Item]:
        return (Item(e.path, e.size, e.is_folder) for e in self.store.walk(self.path))

    def pieces(self, path: str) -> Iterable[memoryview]:
        return self.store.pieces(path)

    def make_folder(self, path: str) -> None:
        self.store.make_folder(path)

    def create(self, path: str, overwrite: bool) -> Any:
        return self.store.create(path, overwrite=overwrite, **self._layout)

    def close(self) -> None:
        pass


class Local:
    """A path on this machine, or - for standard input or output."""

    def __init__(self, path: str) -> None:
        if "://" in path:
            raise invalid(
                path, "expected a path on this machine; `minimr fs cp` copies within stores"
            )
        self.path = path if path == "-" else os.path.abspath(os.path.expanduser(path))
        self._staging: Scratch | None = None

    @classmethod
    def matching(cls, pattern: str) -> list["Local"]:
        if pattern == "-" or os.path.lexists(cls(pattern).path):
            return [cls(pattern)]
        if found := sorted(glob.glob(os.path.expanduser(pattern), recursive=True)):
            return list(map(cls, found))
        raise refusal(errno.ENOENT, pattern, "no such file or folder")

    def is_folder(self, path: str) -> bool | None:
        return os.path.isdir(path) if path != "-" and os.path.lexists(path) else None

    def walk(self, path: str = "", above: tuple[str, ...] = ()) -> Iterator[Item]:
        path = path or self.path
        if path == "-" or not (above or os.path.isfile(path) or os.path.isdir(path)):
            yield Item(path, None, False)
        elif os.path.isfile(path):
            yield Item(path, os.path.getsize(path), False)
        elif not os.path.isdir(path):
            raise invalid(path, "it is neither a file nor a folder")
        elif (real := os.path.realpath(path)) in above:
            raise refusal(errno.ELOOP, path, "it is a link to a folder above it")
        else:
            yield Item(path, 0, True)
            for name in sorted(os.listdir(path)):
                yield from self.walk(os.path.join(path, name), (*above, real))

    def pieces(self, path: str) -> Iterator[bytes]:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            yield from iter(functools.partial(file.read, _PIECE_BYTES), b"")

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    @contextlib.contextmanager
    def create(self, path: str, overwrite: bool) -> Iterator[Any]:
        """A file appears whole or not at all."""
        if path == "-":
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise invalid(path, "it is not a regular file; - is standard output")
        target.parent.mkdir(parents=True, exist_ok=True)
        self._staging = self._staging or Scratch(target.parent)
        with (draft := self._staging.path / "draft").open("wb") as file:
            yield Hurried(file)
        if target.exists() and not overwrite:
            raise refusal(errno.EEXIST, path, "it exists already")
        move_into_place(draft, target)

    def close(self) -> None:
        if self._staging:
            self._staging.close()


Place = Stored | Local
