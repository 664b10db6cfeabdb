"""`bs://` for fsspec, and so for pandas, pyarrow, DuckDB and the rest.

A path keeps its store's name, as an S3 path keeps its bucket's: `NAME/path`, or `/path` in the
embedded store. So one file system serves every store, and cannot take one for another.
"""

import contextlib
import datetime
import errno
import io
import shutil
from collections.abc import Iterator
from glob import has_magic
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.utils import stringify_path

from blockstore import paths
from blockstore.connecting import connect
from blockstore.errors import refusal
from blockstore.records import Entry
from blockstore.store import Store


class BlockStoreFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Its options, for new files, are `block_size`, `replication` and `compress`."""

    protocol = "bs"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._layout = {
            n: options[n] for n in ("block_size", "replication", "compress") if n in options
        }

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return list(map(cls._strip_protocol, path))
        return stringify_path(path).removeprefix(paths.SCHEME).rstrip("/") or "/"

    @classmethod
    def _parent(cls, path: Any) -> str:
        above, slash, name = cls._strip_protocol(path).rpartition("/")
        return str((above or "/") if slash else name)

    def resolve(self, path: Any) -> tuple[Store, str]:
        name, within = paths.split_url(self._strip_protocol(path))
        return connect(name), within

    def _described(self, like: Any, entry: Entry) -> dict[str, Any]:
        name = self._strip_protocol(self._strip_protocol(like).partition("/")[0] + entry.path)
        details = {"name": name, "size": entry.size, "type": "directory", "mtime": entry.modified}
        if layout := entry.layout:
            details |= {"type": "file", "block_size": layout.block_size}
            details |= {"replication": layout.replication, "compressed": layout.compressed}
        return details

    def info(self, path: Any, **options: Any) -> dict[str, Any]:
        store, within = self.resolve(path)
        return self._described(path, store.stat(within))

    def ls(self, path: Any, detail: bool = True, **options: Any) -> list[Any]:
        store, within = self.resolve(path)
        entries = store.list(within) if (entry := store.stat(within)).is_folder else [entry]
        found = [self._described(path, entry) for entry in entries]
        return found if detail else [details["name"] for details in found]

    # fsspec's own forms of these take a store that cannot be reached for an empty one.
    def _entry(self, path: Any) -> Entry | None:
        store, within = self.resolve(path)
        return store.find(within)

    def exists(self, path: Any, **options: Any) -> bool:
        return self._entry(path) is not None

    def isdir(self, path: Any) -> bool:
        return bool((entry := self._entry(path)) and entry.is_folder)

    def isfile(self, path: Any) -> bool:
        return bool((entry := self._entry(path)) and not entry.is_folder)

    def walk(self, path: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        def unless_absent(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        yield from super().walk(path, *arguments, **{"on_error": unless_absent} | options)

    def modified(self, path: Any) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(self.info(path)["mtime"], datetime.UTC)

    def mkdir(self, path: Any, create_parents: bool = True, **options: Any) -> None:
        if create_parents:
            self.makedirs(self._parent(path), exist_ok=True)
        store, within = self.resolve(path)
        store.make_folder(within, parents=False)

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        store, within = self.resolve(path)
        if exist_ok:
            store.make_folder(within)
        else:
            self.mkdir(path)

    def rm_file(self, path: Any) -> None:
        store, within = self.resolve(path)
        store.delete(within)

    def rmdir(self, path: Any) -> None:
        if self.isfile(path):
            raise refusal(errno.ENOTDIR, str(path), "not a folder")
        self.rm_file(path)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if maxdepth is not None:
            super().rm(path, recursive, maxdepth)
            return
        for match in reversed(self.expand_path(path)):
            store, within = self.resolve(match)
            store.delete(within, recursive=recursive)

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **options: Any
    ) -> list[str]:
        """A name that exists stands for itself, whatever characters it has."""
        found: set[str] = set()
        for given in self._strip_protocol(list(path) if _is_several(path) else [path]):
            if has_magic(given) and self.exists(given):
                found.update(self.find(given, maxdepth, withdirs=True) if recursive else [given])
                continue
            with contextlib.suppress(FileNotFoundError):
                found.update(super().expand_path([given], recursive, maxdepth, **options))
        if not found:
            raise FileNotFoundError(path)
        return sorted(found)

    def mv(self, path1: Any, path2: Any, *arguments: Any, **options: Any) -> None:
        """By renames, since fsspec's own copy and removal may remove what it has just copied."""
        if _is_several(path2):
            moves = list(zip(path1, path2, strict=True))
        else:
            is_one = not _is_several(path1) and self.exists(path1)
            into = not is_one or stringify_path(path2).endswith("/") or self.isdir(path2)
            folder, sources = self._strip_protocol(path2), self.expand_path(path1)
            moves = [
                (old, paths.join(folder, old.rpartition("/")[2]) if into else folder)
                for old in sources
                if old != folder
            ]
        ends = [(self.resolve(old), self.resolve(new)) for old, new in moves]
        if any(store is not other for (store, _), (other, _) in ends):
            raise refusal(errno.EXDEV, str(path2), "it is in another store; copy, and then remove")
        for store in {store for (store, _), _ in ends}:
            renames = [(old, new) for (there, old), (_, new) in ends if there is store]
            store.rename_all(renames, overwrite=True)

    def cp_file(self, path1: Any, path2: Any, **options: Any) -> None:
        if self.isdir(path1):
            self.makedirs(path2, exist_ok=True)
            return
        with self._open(path1) as source, self._open(path2, "wb") as target:
            shutil.copyfileobj(source, target)

    def _open(self, path: Any, mode: str = "rb", autocommit: bool = True, **options: Any) -> Any:
        store, within = self.resolve(path)
        if mode == "rb":
            return _Readable(store.open(within).detach())
        if mode not in ("wb", "xb"):
            raise refusal(errno.ENOTSUP, str(path), "a stored file is written once, from its start")
        writer = store.create(within, overwrite=mode == "wb", **self._layout)
        writer.commits_on_close = autocommit
        return writer


def _is_several(path: Any) -> bool:
    return isinstance(path, list | tuple)


class _Readable(io.BufferedReader):
    @property
    def size(self) -> int:
        return int(vars(self.raw)["size"])
