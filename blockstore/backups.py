"""A datanode's copy of the namespace: a header, and then the SQLite file as it was."""

import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import xxhash

from blockstore.errors import check_version
from blockstore.volume import Volume

VERSION = 1
_FILE_NAME = "namespace.backup"
_MAGIC = b"\x89minimr-backup\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sHQdQ")
_PIECE_BYTES = 4 << 20


class Details(msgspec.Struct, frozen=True):
    generation: int
    saved: float
    checksum: int


def save(volume: Volume, pieces: Iterable[tuple[int, bytes]]) -> int:
    """Returns the generation, which comes with each piece."""
    digest, generation = xxhash.xxh3_64(), 0
    draft = volume.folder / "drafts" / _FILE_NAME
    with volume.disk.writing(volume.folder / _FILE_NAME, draft) as file:
        file.seek(_HEADER.size)
        for generation, piece in pieces:  # noqa: B007
            digest.update(piece)
            file.write(piece)
        file.seek(0)
        file.write(
            _HEADER.pack(_MAGIC, VERSION, generation, time.time(), digest.intdigest() ^ generation)
        )
    return generation


def details(folder: Path) -> Details | None:
    """None unless there is a sound backup."""
    try:
        with (folder / _FILE_NAME).open("rb") as file:
            magic, version, generation, saved, checksum = _HEADER.unpack(file.read(_HEADER.size))
    except (FileNotFoundError, struct.error):
        return None
    if magic != _MAGIC:
        return None
    check_version(folder / _FILE_NAME, version, VERSION)
    digest = xxhash.xxh3_64()
    for piece in pieces(folder):
        digest.update(piece)
    is_sound = digest.intdigest() ^ generation == checksum
    return Details(generation, saved, digest.intdigest()) if is_sound else None


def generation(folder: Path) -> int:
    return found.generation if (found := details(folder)) else 0


def pieces(folder: Path) -> Iterator[bytes]:
    with (folder / _FILE_NAME).open("rb") as file:
        file.seek(_HEADER.size)
        while piece := file.read(_PIECE_BYTES):
            yield piece
