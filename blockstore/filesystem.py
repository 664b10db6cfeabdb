"""`bs://` for fsspec, and so for pandas, pyarrow, DuckDB and the rest.

A path keeps its store's name, as an S3 path keeps its bucket's: `NAME/path`, or `/path` in the
embedded store. So one file system serves every store, and cannot take one for another.
"""

import datetime
import errno
import io
import shutil
from collections.abc import Iterator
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
        store.make_folder(within) if exist_ok else self.mkdir(path)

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
        for given in path if isinstance(path, list | tuple) else [path]:
            for match in reversed([given] if self.exists(given) else self.expand_path(given)):
                store, within = self.resolve(match)
                store.delete(within, recursive=recursive)

    def mv(self, path1: Any, path2: Any, *arguments: Any, **options: Any) -> None:
        """Within one store, one file or folder is renamed at once."""
        if isinstance(path1, str) and isinstance(path2, str) and self.exists(path1):
            (store, old), (other, new) = self.resolve(path1), self.resolve(path2)
            if store is other:
                if old != new and (path2.endswith("/") or self.isdir(path2)):
                    new = paths.join(new, old.rpartition("/")[2])
                store.rename(old, new, overwrite=True)
                return
        super().mv(path1, path2, *arguments, **options)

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


class _Readable(io.BufferedReader):
    @property
    def size(self) -> int:
        return int(vars(self.raw)["size"])
