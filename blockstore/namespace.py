"""The tree of folders and files. Each method is one transaction."""

import errno
import time
from typing import Any

from msgspec.structs import astuple

from blockstore import paths
from blockstore.database import ROOT, Database, new_id
from blockstore.errors import invalid, refusal
from blockstore.records import Entry, Layout, Usage

PAGE = 10_000  # entries

# An entry and all below it, each with the bytes that its path has beyond the entry's.
SUBTREE = """WITH RECURSIVE subtree (id, depth) AS (
    SELECT ?, 0 UNION ALL
    SELECT entries.id, depth + 1 + length(CAST(name AS BLOB))
    FROM entries JOIN subtree ON parent = subtree.id)"""
_DETAILS = "size, modified, block_size, replication, compressed"


class Namespace:
    def __init__(self, database: Database) -> None:
        self.db = database

    def find(self, path: str) -> int:
        entry = ROOT
        for name in paths.names_in(path):
            if (entry := self.child(entry, name)) is None:
                raise refusal(errno.ENOENT, path, "no such file or folder")
        return entry

    def child(self, folder: int, name: str) -> Any:
        return self.db.one("SELECT id FROM entries WHERE parent = ? AND name = ?", folder, name)

    def _is_folder(self, entry: int) -> bool:
        return bool(self.db.one("SELECT block_size IS NULL FROM entries WHERE id = ?", entry))

    def stat(self, path: str) -> Entry:
        with self.db.transaction(writes=False):
            (row,) = self.db.run(f"SELECT {_DETAILS} FROM entries WHERE id = ?", self.find(path))
        return _entry(paths.normal(path), *row)

    def page(self, path: str, after: str) -> list[Entry]:
        with self.db.transaction(writes=False):
            if not self._is_folder(folder := self.find(path)):
                raise refusal(errno.ENOTDIR, path, "not a folder")
            rows = self.db.run(
                f"SELECT name, {_DETAILS} FROM entries WHERE parent = ? AND name > ? "
                f"ORDER BY name LIMIT {PAGE}",
                folder,
                after,
            )
        path = paths.normal(path)
        return [_entry(paths.join(path, name), *details) for name, *details in rows]

    def blocks(self, path: str) -> tuple[Entry, list[int]]:
        with self.db.transaction(writes=False):
            rows = self.db.run(
                "SELECT id FROM blocks WHERE file = ? ORDER BY number", self.find(path)
            )
            return self.stat(path), [block for (block,) in rows]

    def usage(self, path: str) -> Usage:
        sums = "count(block_size), sum(size), coalesce(sum(size * replication), 0)"
        with self.db.transaction(writes=False):
            statement = f"{SUBTREE} SELECT {sums} FROM subtree JOIN entries USING (id)"
            return Usage(*self.db.run(statement, self.find(path))[0])

    def add(self, folder: int | None, name: str | None, layout: Layout | None) -> int:
        kept: tuple[Any, ...] = astuple(layout) if layout else (None, None, None)
        entry = new_id()
        statement = "INSERT INTO entries VALUES (?, ?, ?, 0, ?, ?, ?, ?)"
        self.db.run(statement, entry, folder, name, time.time(), *kept)
        return entry

    def make_folders(self, path: str) -> int:
        with self.db.transaction():
            folder = ROOT
            for name in paths.names_in(path):
                folder = self.child(folder, name) or self.add(folder, name, None)
                if not self._is_folder(folder):
                    raise refusal(errno.ENOTDIR, path, f"{name} is a file, and not a folder")
            return folder

    def make_folder(self, path: str, parents: bool) -> None:
        with self.db.transaction():
            if not parents:
                self.find(paths.normal(path).rpartition("/")[0])
                self.check_free(path, is_folder=True, overwrite=False)
            self.make_folders(path)

    def check_free(self, path: str, is_folder: bool, overwrite: bool) -> int | None:
        """Whether something can be put there. Returns the entry that it would replace."""
        entry = ROOT
        for name in (names := paths.names_in(path)):
            if not self._is_folder(entry):
                raise refusal(errno.ENOTDIR, path, "it would lie within a file")
            if (entry := self.child(entry, name)) is None:
                return None
        if not (overwrite and names):
            raise refusal(errno.EEXIST, path, "it exists already")
        if self._is_folder(entry) != is_folder:
            code, kind = (errno.ENOTDIR, "file") if is_folder else (errno.EISDIR, "folder")
            raise refusal(code, path, f"it is a {kind}")
        return entry

    def attach(self, entry: int, path: str, overwrite: bool) -> None:
        """Put an entry at a path, making any folders above it. Only like replaces like."""
        if replaced := self.check_free(path, self._is_folder(entry), overwrite):
            self.discard(replaced)
        above, _, name = paths.normal(path).rpartition("/")
        self.db.run(
            "UPDATE entries SET parent = ?, name = ? WHERE id = ?",
            self.make_folders(above),
            name,
            entry,
        )

    def rename(self, old: str, new: str, overwrite: bool) -> None:
        """`overwrite` lets a file replace a file."""
        old, new = paths.normal(old), paths.normal(new)
        with self.db.transaction():
            entry = self.find(old)
            if new == old:
                return
            if new.startswith(paths.join(old, "")):
                raise invalid(old, "a folder cannot be moved into itself")
            if len(new.encode()) > len(old.encode()):
                depth = self.db.one(f"{SUBTREE} SELECT max(depth) FROM subtree", entry)
                if len(new.encode()) + depth > paths.MAX_PATH_BYTES:
                    raise paths.too_long(new)
            self.attach(entry, new, overwrite and not self._is_folder(entry))

    def delete(self, path: str, recursive: bool) -> None:
        with self.db.transaction():
            if (entry := self.find(path)) == ROOT:
                raise refusal(errno.EPERM, "/", "the root cannot be removed")
            if not recursive and self.db.one(
                "SELECT 1 FROM entries WHERE parent = ? LIMIT 1", entry
            ):
                raise refusal(errno.ENOTEMPTY, path, "the folder is not empty")
            self.discard(entry)

    def discard(self, entry: int, as_garbage: bool = True) -> None:
        """A block is deleted from a disk only once it has been listed as garbage here."""
        theirs = "FROM blocks WHERE file IN (SELECT id FROM subtree)"
        if as_garbage:
            self.db.run(f"{SUBTREE} INSERT INTO garbage SELECT id, ? {theirs}", entry, time.time())
        self.db.run(f"{SUBTREE} DELETE {theirs}", entry)
        self.db.run(f"{SUBTREE} DELETE FROM entries WHERE id IN (SELECT id FROM subtree)", entry)

    def set_replication(self, path: str, copies: int) -> None:
        with self.db.transaction():
            files = "id IN (SELECT id FROM subtree) AND block_size IS NOT NULL"
            statement = f"{SUBTREE} UPDATE entries SET replication = ? WHERE {files}"
            self.db.run(statement, self.find(path), copies)

    def replication_below(self, entry: int) -> dict[int, int]:
        """Each block of an entry and all below it, and how many copies it should have."""
        joined = "subtree JOIN entries USING (id) JOIN blocks ON file = entries.id"
        return dict(self.db.run(f"{SUBTREE} SELECT blocks.id, replication FROM {joined}", entry))


def _entry(
    path: str, size: int, modified: float, block_size: int | None, copies: int, compressed: int
) -> Entry:
    layout = None if block_size is None else Layout(block_size, copies, bool(compressed))
    return Entry(path, size, modified, layout)
