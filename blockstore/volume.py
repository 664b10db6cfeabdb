"""A datanode's folder of blocks. Several processes may use one at the same time."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from blockstore import blockfile
from blockstore.disk import Disk, Hurried
from blockstore.errors import Damaged, Incompatible, check_version
from blockstore.records import BlockHeader, Chunk

VERSION = 1
IDENTITY_FILE = "volume.json"


class _Versioned(msgspec.Struct):
    minimr_volume: int


class Identity(_Versioned):
    node: str
    cluster: str | None = None


def read_identity(folder: Path) -> Identity | None:
    path = folder / IDENTITY_FILE
    if not path.exists():
        return None
    try:
        text = path.read_bytes()
        check_version(folder, msgspec.json.decode(text, type=_Versioned).minimr_volume, VERSION)
        return msgspec.json.decode(text, type=Identity)
    except msgspec.DecodeError as error:
        raise Damaged(f"{path} is damaged: {error}") from None


class Volume:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self.folder, self.disk = folder, disk
        self._blocks, self._drafts = folder / "blocks", folder / "drafts"
        self.identity = read_identity(folder) or Identity(VERSION, os.urandom(8).hex())
        disk.make_folder(self._drafts)
        if not (folder / IDENTITY_FILE).exists():
            # All made at once, so that no writer meets one that another has yet to sync.
            for number in range(256):
                (self._blocks / f"{number:02x}").mkdir(mode=0o700, parents=True, exist_ok=True)
            disk.sync(self._blocks)
            self._save_identity()

    def join(self, cluster: str) -> None:
        if self.identity.cluster is None:
            self.identity.cluster = cluster
            self._save_identity()
        elif self.identity.cluster != cluster:
            raise Incompatible(f"{self.folder} belongs to another store")

    def _save_identity(self) -> None:
        self.disk.write(self.folder / IDENTITY_FILE, msgspec.json.encode(self.identity))

    def path(self, block: int) -> Path:
        return self._blocks / f"{block & 255:02x}" / f"{block:016x}"

    @contextlib.contextmanager
    def storing(self, header: BlockHeader, chunks: Iterable[Chunk]) -> Iterator[Iterator[Chunk]]:
        """Gives the chunks again as they are written. Any that are not asked for follow anyway."""
        draft = self._drafts / f"{header.id:016x}.{os.urandom(4).hex()}"
        failures: list[OSError] = []

        def written() -> Iterator[Chunk]:
            try:
                count = 0
                for count, chunk in enumerate(chunks, 1):
                    blockfile.check(header.id, count - 1, chunk)
                    blockfile.write_chunk(file, chunk)
                    yield chunk
                if count != blockfile.chunk_count(header.size):
                    raise Damaged("the block was cut short on its way")
            except OSError as error:
                failures.append(error)  # whoever is asking may take it for their own
                raise

        with self.disk.writing(self.path(header.id), draft) as plain:
            blockfile.write_header(file := Hurried(plain), header)
            yield (passing := written())
            for _ in passing:
                pass
            if failures:
                raise failures[0]

    def header(self, block: int) -> BlockHeader:
        with self.path(block).open("rb") as file:
            return blockfile.read_header(file, block)

    def read(self, block: int, first: int, stop: int) -> Iterator[Chunk]:
        with self.path(block).open("rb", buffering=0) as file:
            yield from blockfile.read_chunks(file, blockfile.read_header(file, block), first, stop)

    def verify(self, block: int) -> None:
        for number, chunk in enumerate(self.read(block, 0, 1 << 62)):
            blockfile.check(block, number, chunk)

    def delete(self, blocks: Iterable[int]) -> None:
        doomed = set(blocks)
        for block in doomed:
            self.path(block).unlink(missing_ok=True)
        for draft in self._drafts.iterdir():
            if _block_named(draft.stem) in doomed:
                draft.unlink(missing_ok=True)
        for folder in {self.path(block).parent for block in doomed}:
            self.disk.sync(folder)  # or a crash could bring back a block that no one knows

    def clear_drafts(self) -> None:
        """Only for a volume's sole user."""
        for draft in self._drafts.iterdir():
            draft.unlink()

    def sizes(self, blocks: Iterable[int] | None = None) -> dict[int, int]:
        """The bytes on disk of those blocks that are here; by default, of all."""
        if blocks is None:
            paths = [file.path for part in os.scandir(self._blocks) for file in os.scandir(part)]
        else:
            paths = [str(self.path(block)) for block in blocks]
        found = {}
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                if block := _block_named(os.path.basename(path)):
                    found[block] = os.stat(path).st_size
        return found

    def free(self) -> int:
        return shutil.disk_usage(self.folder).free


def _block_named(name: str) -> int | None:
    try:
        return int(name, 16) if len(name) == 16 else None
    except ValueError:
        return None
