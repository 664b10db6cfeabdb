"""Every write that must outlive a power cut goes through here, so that tests can cut the power."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_HURRY_BYTES = 8 << 20


class Hurried:
    """Writes to a new file, and has the disk start on it at once, so that a sync finds less."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._hurried, self._size = file, 0, 0

    def write(self, data: bytes | memoryview) -> int:
        self._size += self._file.write(data)
        if self._size - self._hurried >= _HURRY_BYTES and hasattr(os, "posix_fadvise"):
            # Pages that are being written out stay in the cache.
            os.posix_fadvise(self._file.fileno(), self._hurried, 0, os.POSIX_FADV_DONTNEED)
            self._hurried = self._size
        return len(data)


class Disk:
    @contextlib.contextmanager
    def writing(self, path: Path, draft: Path) -> Iterator[IO[bytes]]:
        """`path` gets all that is written, for good, or it stays as it was."""
        try:
            with self.create(draft) as file:
                yield file
                file.flush()
                self.sync(draft)  # or the new name could outlive a crash that the bytes did not
            self.rename(draft, path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        self.sync(path.parent)  # or the name itself could be lost

    def write(self, path: Path, content: bytes) -> None:
        with self.writing(path, path.with_name(f"{path.name}.{os.urandom(4).hex()}")) as file:
            file.write(content)

    def make_folder(self, path: Path) -> None:
        if not path.is_dir():
            self.make_folder(path.parent)
            path.mkdir(mode=0o700, exist_ok=True)
            self.sync(path.parent)

    def create(self, path: Path) -> IO[bytes]:
        return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))

    def rename(self, old: Path, new: Path) -> None:
        old.replace(new)

    def sync(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
