"""The namenode's SQLite file: its tables, its version, and transactions on it."""

import contextlib
import errno
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from blockstore.errors import Damaged, Unavailable, check_version, refusal

VERSION = 1
FILE_NAME = "namespace.db"
ROOT = 1

_BUSY_S = 60
_RESERVE_BYTES = 1 << 20
_TABLES = (
    "CREATE TABLE store (cluster TEXT, generation INTEGER)",
    # A folder has no block size. An entry with no parent is the root, or is being uploaded.
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY, parent INTEGER, name TEXT, size INTEGER, modified REAL,
        block_size INTEGER, replication INTEGER, compressed INTEGER, UNIQUE (parent, name))""",
    """CREATE TABLE blocks (
        id INTEGER PRIMARY KEY, file INTEGER, number INTEGER, UNIQUE (file, number))""",
    """CREATE TABLE uploads (
        entry INTEGER PRIMARY KEY, path TEXT UNIQUE, overwrite INTEGER, renewed REAL)""",
    "CREATE TABLE garbage (block INTEGER PRIMARY KEY, since REAL)",
    "CREATE INDEX garbage_by_age ON garbage (since)",
    "CREATE TABLE nodes (id TEXT PRIMARY KEY, description BLOB, state TEXT)",
)


def new_id() -> int:
    """At random, so that a namenode that has forgotten an id cannot give it out again."""
    return int.from_bytes(os.urandom(8)) >> 2 | 1 << 62


class Database:
    """For any number of threads and processes. A commit is on disk when it returns."""

    def __init__(self, path: Path, cluster: str | None = None) -> None:
        self.path, self._lock = path, threading.RLock()
        with self._explaining():
            self._sql = sqlite3.connect(
                path, timeout=_BUSY_S, isolation_level=None, check_same_thread=False
            )
            if version := self.one("PRAGMA user_version"):
                check_version(path, version, VERSION)
            self._sql.execute("PRAGMA journal_mode = WAL")
            self._sql.execute("PRAGMA synchronous = FULL")
            self._sql.execute("PRAGMA fullfsync = ON")
        if not version:
            self._create(cluster or os.urandom(8).hex())
        self.cluster: str = self.one("SELECT cluster FROM store")
        self._reserve = path.with_name("reserve")
        self._keep_reserve()

    def _keep_reserve(self) -> None:
        with contextlib.suppress(OSError):
            if not self._reserve.exists() or self._reserve.stat().st_size < _RESERVE_BYTES:
                self._reserve.write_bytes(bytes(_RESERVE_BYTES))

    def making_room(self, removal: Callable[[], None]) -> None:
        """Even a removal must write, so on a full disk it gets space that was set aside."""
        try:
            removal()
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self._reserve.unlink(missing_ok=True)
            removal()

    def _create(self, cluster: str) -> None:
        with self.transaction():
            for table in _TABLES:
                self.run(table)
            self.run("INSERT INTO store VALUES (?, 0)", cluster)
            self.run("INSERT INTO entries (id, size, modified) VALUES (?, 0, ?)", ROOT, time.time())
            self.run(f"PRAGMA user_version = {VERSION}")

    @property
    def generation(self) -> int:
        """Counts the changes."""
        return int(self.one("SELECT generation FROM store"))

    @contextlib.contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        with self._lock, self._explaining():
            if self._sql.in_transaction:
                yield
                return
            self._sql.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            try:
                before = self._sql.total_changes
                yield
                if self._sql.total_changes != before:
                    self._sql.execute("UPDATE store SET generation = generation + 1")
                self._sql.execute("COMMIT")
            finally:
                self._sql.rollback()

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._explaining():
            return self._sql.execute(statement, values).fetchall()

    def one(self, statement: str, *values: object) -> Any:
        """The first cell of the first row, or None."""
        rows = self.run(statement, *values)
        return rows[0][0] if rows else None

    def snapshot(self) -> tuple[int, bytes]:
        with self.transaction(writes=False):
            return self.generation, self._sql.serialize()

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_FULL":
                raise refusal(errno.ENOSPC, str(self.path)) from error
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise Damaged(f"{self.path} is damaged: {error}") from error
            raise Unavailable(f"cannot use {self.path}: {error}") from error
