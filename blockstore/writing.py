"""Writing: blocks go down a pipeline of datanodes, and nothing shows until the commit."""

import contextlib
import errno
import io
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self

from blockstore import blockfile, paths
from blockstore.blockfile import CHUNK_BYTES
from blockstore.errors import Unavailable, explained, refusal
from blockstore.link import Link
from blockstore.records import BlockHeader, Layout

_IN_FLIGHT = 2  # blocks; each is held in memory until it is stored, in case it must be sent again


class Offer(NamedTuple):
    """A whole file that a guest has written for a folder. It stays only if it is accepted."""

    file: int
    size: int
    holders: dict[int, list[str]]


class Upload:
    """A lease on a path, and all that is written under it. It is a file, or a folder of files.

    With `guest_of`, it adds to another process's folder, which it can neither commit nor abort.
    """

    def __init__(
        self,
        link: Link,
        path: str,
        layout: Layout,
        overwrite: bool = False,
        is_folder: bool = True,
        guest_of: int | None = None,
    ) -> None:
        self._link, self.path, self._is_guest = link, paths.normal(path), guest_of is not None
        self.layout, lease_s = link.names.settle(self.path, layout)
        own_layout = None if is_folder else self.layout
        self.id = guest_of or link.names.begin(self.path, own_layout, overwrite)
        self._new_names: dict[int, str] = {}
        self.sizes: dict[int, int | None] = {}  # None for a file that is not whole
        self._holders: dict[int, list[str]] = {}
        self._failed: list[str] = []
        self._senders = ThreadPoolExecutor(_IN_FLIGHT)
        self._sending: deque[Future[None]] = deque()
        self._over = threading.Event()
        threading.Thread(target=self._keep_lease, args=(lease_s,), daemon=True).start()

    def _keep_lease(self, lease_s: float) -> None:
        while not self._over.wait(lease_s / 3):
            with contextlib.suppress(OSError):  # if the lease is lost, the commit will say so
                self._link.names.renew(self.id)

    def create(self, name: str) -> "Writer":
        """A file in this folder."""
        file = self._link.names.add_file(self.id, name, self.layout)
        return Writer(self, file, paths.join(self.path, name))

    def offer(self, name: str, pieces: Iterable[bytes]) -> Offer:
        """For a guest, once. Guests may offer rival files for one name."""
        try:
            file = self._link.names.add_file(self.id, os.urandom(8).hex(), self.layout)
            with Writer(self, file, paths.join(self.path, name)) as stored:
                stored.writelines(pieces)
            self._wait(leaving=0)
        finally:
            self._end()
        return Offer(file, stored.tell(), self._holders)

    def accept(self, name: str, offer: Offer) -> None:
        self.sizes[offer.file], self._new_names[offer.file] = offer.size, name
        self._holders |= offer.holders

    def send(self, file: int, path: str, number: int, pieces: list[bytes], is_last: bool) -> None:
        self._wait(leaving=_IN_FLIGHT - 1)
        block, size = self._link.names.add_block(self.id, file, number), sum(map(len, pieces))
        header = BlockHeader(block, size, self.layout, file, path, number, is_last)
        if is_last and not self._sending:
            self._store(header, pieces)
        else:
            self._sending.append(self._senders.submit(self._store, header, pieces))

    def _wait(self, leaving: int) -> None:
        while len(self._sending) > leaving:
            self._sending[0].result()  # one that failed stays, and so bars the commit
            self._sending.popleft()

    def _store(self, header: BlockHeader, pieces: list[bytes]) -> None:
        """Until it has all its copies, or no other node can take one."""
        link, stored = self._link, list[str]()
        chunks = [blockfile.pack(header, number, piece) for number, piece in enumerate(pieces)]
        failure: OSError = Unavailable("no datanode is live")
        # A node that has failed once is passed over, unless no other is left.
        for failed in self._failed, list[str]():
            while len(stored) < self.layout.replication:
                count = self.layout.replication - len(stored)
                if not (nodes := link.names.place(header.size, count, link.host, stored, failed)):
                    break
                try:
                    stored += link.reach(nodes[0]).write(header, nodes[1:], chunks)
                except OSError as error:
                    failure = error
                failed += [node.id for node in nodes if node.id not in stored][:1]
            if stored:
                self._holders[header.id] = stored
                return
        if failure.errno is None:
            raise Unavailable(f"cannot write {header.path}: {explained(failure)}")
        raise refusal(failure.errno, header.path, failure.strerror)

    def commit(self) -> None:
        try:
            self._wait(leaving=0)
            sizes = {file: size for file, size in self.sizes.items() if size is not None}
            if self._over.is_set() or len(sizes) < len(self.sizes):
                raise refusal(
                    errno.ECANCELED, self.path, "not all of it was written, so none is kept"
                )
            self._link.names.commit(self.id, sizes, self._new_names, self._holders)
        except BaseException:
            self.abort()
            raise
        self._end()

    def abort(self) -> None:
        if not (self._over.is_set() or self._is_guest):
            self._end()
            with contextlib.suppress(OSError):  # then the lease runs out instead
                self._link.names.abort(self.id)

    def _end(self) -> None:
        self._over.set()
        self._senders.shutdown(cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind:
            self.abort()
        else:
            self.commit()


class Writer(io.BufferedIOBase):
    """A new file. `close` publishes it, and returns only once it is safe on disk."""

    mode = "wb"

    def __init__(self, upload: Upload, file: int, path: str) -> None:
        self._upload, self._file, self.name = upload, file, path
        self.commits_on_close = file == upload.id
        self._pieces: list[bytes] = []  # the chunks of the block in hand
        self._partial = bytearray()
        self._size = self._blocks_sent = 0
        self._handling, self._is_dropped = sys.exception(), False
        upload.sizes[file] = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to a closed file")
        rest, block_size = memoryview(data).cast("B"), self._upload.layout.block_size
        given = len(rest)
        try:
            while rest:
                # A full block waits for more data, which tells it that it is not the last.
                if (room := (self._blocks_sent + 1) * block_size - self._size) == 0:
                    self._send(is_last=False)
                    continue
                room = min(room, CHUNK_BYTES - len(self._partial))
                piece, rest = rest[:room], rest[room:]
                self._size += len(piece)
                if len(piece) == CHUNK_BYTES:
                    self._pieces.append(
                        data if type(data) is bytes and given == room else bytes(piece)
                    )
                    continue
                self._partial += piece
                if len(self._partial) == CHUNK_BYTES:
                    self._end_chunk()
        except BaseException:
            self.discard()
            raise
        return given

    def _end_chunk(self) -> None:
        if self._partial:
            self._pieces.append(bytes(self._partial))
            self._partial.clear()

    def _send(self, is_last: bool) -> None:
        self._end_chunk()
        pieces, self._pieces = self._pieces, []
        self._upload.send(self._file, self.name, self._blocks_sent, pieces, is_last)
        self._blocks_sent += 1

    def close(self) -> None:
        if self.closed:
            return
        if self._is_dropped:  # no one ever said that it was complete
            self.discard()
            warnings.warn(f"{self.name} was never closed, and so is not kept", stacklevel=1)
            return
        try:
            # A wrapper, such as a text file, closes this even when the writing has failed.
            if sys.exception() not in (None, self._handling):
                cause = "it was closed while an error was being handled, so it is not kept"
                raise refusal(errno.ECANCELED, self.name, cause)
            if self._size:
                self._send(is_last=True)
        except BaseException:
            self.discard()
            raise
        self._upload.sizes[self._file] = self._size
        super().close()
        if self.commits_on_close:
            self.commit()

    def commit(self) -> None:
        self._upload.commit()

    def discard(self) -> None:
        """Keep nothing of this file, nor of a folder that it is part of."""
        super().close()
        self._upload.abort()

    def __exit__(self, kind: object, *details: object) -> None:
        if kind:
            self.discard()
        else:
            self.close()

    def _dealloc_warn(self, wrapper: object) -> None:
        """Python calls this just before it closes a text wrapper that was dropped."""
        self._is_dropped = True

    def __del__(self) -> None:
        self._is_dropped = True
        self.close()
