"""From what the user named to the files that will be read, in order."""

import contextlib
import glob
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

import blockstore
from blockstore import paths
from minimr.errors import InputError

STANDARD_INPUT = "-"
SUCCESS_FILE = "_SUCCESS"
BAD_RECORDS_FILE = "_bad_records.jsonl"

_COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".lz4": "lz4",
}
_DRIVER_ONLY_PROTOCOLS = {"memory"}
_STAMPS = "ETag", "etag", "generation", "LastModified", "last_modified", "mtime"


class Blocks(Struct, frozen=True):
    """How a file lies in a store."""

    size: int
    hosts: list[tuple[str, ...]]  # of each block

    def hosts_at(self, offset: int) -> tuple[str, ...]:
        return self.hosts[offset // self.size] if self.size and self.hosts else ()


class File(Struct, frozen=True):
    name: str  # as the user would write it: what mappers and messages see
    location: str  # an absolute path or a URL, which any worker can open
    size: int
    blocks: Blocks | None = None
    stamp: str = ""  # changes when the file does; empty if that cannot be told
    limit: int | None = None  # for a sample: only the records that start before this byte

    @property
    def size_read(self) -> int:
        return min(self.size, self.limit or self.size)

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(os.path.splitext(self.name)[1].lower())


def is_url(path: str) -> bool:
    return "://" in path


def is_remote(location: str, store: str | None) -> bool:
    """Whether it means the same on another machine, which can reach the store of that name."""
    protocol, _, rest = location.rpartition("::")[2].partition("://")
    if f"{protocol}://" == paths.SCHEME:
        return rest.partition("/")[0] == store
    return bool(rest) and protocol not in ("file", "local", *_DRIVER_ONLY_PROTOCOLS)


def local_file(path: str, status: os.stat_result, location: str = "") -> File:
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return File(path, location or os.path.realpath(path), status.st_size, stamp=stamp)


def is_here(file: File) -> bool:
    """Whether this machine sees the very file that the driver listed, as on a shared disk."""
    try:
        return file.stamp == local_file(file.location, os.stat(file.location)).stamp
    except OSError:
        return False


@contextlib.contextmanager
def open_location(location: str) -> Iterator[IO[bytes]]:
    opener: Any = open
    if location.startswith(paths.SCHEME):
        store, location = paths.split_url(location)
        opener = lambda path, mode: blockstore.connect(store).open(path)  # noqa: E731
    elif is_url(location):
        import fsspec

        system, location = fsspec.url_to_fs(location)
        opener = system.open  # held here, since an archive closes with its file system
    with opener(location, "rb") as file:
        yield file


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the input in whatever the system, a codec or an fsspec backend raises."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, FileNotFoundError):
            raise InputError(f"cannot read {name}: no such file or folder") from error
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}") from error


def list_files(pattern: str, spool: Path) -> list[File]:
    """The files that a path, folder, glob or URL names, sorted by path."""
    with reading(pattern):
        if pattern == STANDARD_INPUT:
            return [_spooled(pattern, sys.stdin.buffer, spool)]
        path = pattern.removeprefix("file://")
        files = _remote(path, spool) if is_url(path) else _local(path, spool)
        found = {file.name: file for file in files}
    if not found:
        raise InputError(
            f"no files to read in {pattern} (in a folder, names that start with _ or . are skipped)"
        )
    return [found[name] for name in sorted(found)]


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _data_matches(pattern: str, matches: list[str]) -> list[str]:
    data = [m for m in matches if os.path.basename(m) not in (SUCCESS_FILE, BAD_RECORDS_FILE)]
    if not data:
        raise InputError(f"no files match {pattern}")
    return data


def _local(pattern: str, spool: Path) -> Iterator[File]:
    path = os.path.expanduser(pattern)
    if os.path.lexists(path) or glob.escape(path) == path:
        yield from _walk(path, spool, ())
    else:
        for match in _data_matches(pattern, glob.glob(path, recursive=True)):
            yield from _walk(match, spool, ())


def _walk(path: str, spool: Path, ancestors: tuple[tuple[int, int], ...]) -> Iterator[File]:
    with reading(path):
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            if (identity := (status.st_dev, status.st_ino)) in ancestors:
                return  # a link to a folder that is being listed already
            real = os.path.realpath(path)  # once, and not for each of thousands of files
            for entry in list(os.scandir(path)):
                if _is_hidden(entry.name):
                    continue
                if entry.is_file(follow_symlinks=False) and not real.startswith("/proc/"):
                    yield local_file(entry.path, entry.stat(), os.path.join(real, entry.name))
                else:
                    yield from _walk(entry.path, spool, (*ancestors, identity))
        elif stat.S_ISREG(status.st_mode) and not path.startswith(("/dev/fd/", "/proc/")):
            yield local_file(path, status)
        elif ancestors:
            raise InputError(f"cannot read {path}: it is not a regular file")
        else:  # a pipe, as from <(command)
            with open(path, "rb") as stream:
                yield _spooled(path, stream, spool)


def _remote(url: str, spool: Path) -> Iterator[File]:
    import fsspec

    system, path = fsspec.url_to_fs(url)
    prefix, _, rest = url.partition("::")
    found: dict[str, Any] = {}
    is_glob = glob.escape(path) != path and not system.exists(path)
    for root in _data_matches(url, system.glob(path)) if is_glob else [path]:
        if (details := system.info(root))["type"] != "directory":
            found[root] = details
            continue
        for name, details in system.find(root, detail=True).items():
            if not any(map(_is_hidden, name.removeprefix(root).split("/"))):
                found[name] = details
    for path, details in found.items():
        name = system.unstrip_protocol(path) + (f"::{rest}" if rest else "")
        if details["size"] is None or prefix.partition("://")[0] in _DRIVER_ONLY_PROTOCOLS:
            with system.open(path, "rb") as stream:
                yield _spooled(name, stream, spool)
        elif name.startswith(paths.SCHEME):
            yield _stored(name)
        else:
            stamp = [details[key] for key in _STAMPS if details.get(key)]
            yield File(name, name, details["size"], stamp=str(stamp or ""))


def _stored(url: str) -> File:
    store, path = paths.split_url(url)
    found = blockstore.connect(store).locate(path)
    hosts = [tuple({found.nodes[node].host: 0 for node in nodes}) for nodes in found.holders]
    assert found.entry.layout is not None
    blocks = Blocks(found.entry.layout.block_size, hosts)
    return File(url, url, found.entry.size, blocks, stamp=str(found.blocks[:1]))


def _spooled(name: str, stream: IO[bytes], spool: Path) -> File:
    with tempfile.NamedTemporaryFile(prefix="input-", dir=spool, delete=False) as copy:
        shutil.copyfileobj(stream, copy)
        return File(name, copy.name, copy.tell())
