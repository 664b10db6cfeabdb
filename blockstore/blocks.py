"""What a client asks of a datanode, whether that is in its own process or in another."""

import contextlib
import errno
from collections.abc import Callable, Iterable, Iterator

from blockstore.errors import Damaged
from blockstore.records import BlockHeader, Chunk, Node, remote
from blockstore.volume import Volume


class Blocks:
    """`reach` gives another node's blocks."""

    def __init__(self, volume: Volume, reach: Callable[[Node], "Blocks"]) -> None:
        self.volume, self.reach = volume, reach

    def _noticed(self, block: int, is_sound: bool) -> None:
        """The block has just been written or read through, or has failed to be."""

    @remote
    def write(self, header: BlockHeader, onward: list[Node], chunks: Iterable[Chunk]) -> list[str]:
        """Store a block while passing it on. Returns the nodes that have it on disk."""
        others: list[str] = []
        with self.volume.storing(header, chunks) as passing, contextlib.suppress(OSError):
            if onward:  # if the next node fails, the writer sees that it is absent from the reply
                others = self.reach(onward[0]).write(header, onward[1:], passing)
        self._noticed(header.id, is_sound=True)
        return [self.volume.identity.node, *others]

    @remote
    def header(self, block: int) -> BlockHeader:
        return self.volume.header(block)

    @remote
    def read(self, block: int, first: int, stop: int) -> Iterator[Chunk]:
        try:
            yield from self.volume.read(block, first, stop)
        except FileNotFoundError:
            raise Damaged("its file is gone") from None

    @remote
    def is_sound(self, block: int) -> bool:
        try:
            self.volume.verify(block)
        except OSError as error:
            if not (isinstance(error, Damaged | FileNotFoundError) or error.errno == errno.EIO):
                raise  # such as too many open files, which says nothing of the block
            self._noticed(block, is_sound=False)
            return False
        self._noticed(block, is_sound=True)
        return True
