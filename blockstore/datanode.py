"""A datanode of a cluster: its heartbeats, and the orders that come back."""

import contextlib
import logging
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from blockstore import backups, blockfile
from blockstore.blocks import Blocks
from blockstore.errors import Damaged, explained
from blockstore.namenode import NameNode
from blockstore.reading import sound_chunks
from blockstore.records import Heartbeat, Node, Orders, Timing
from blockstore.volume import Volume

_SCRUB_BYTES_A_SECOND = 32 << 20

log = logging.getLogger(__name__)


class DataNode(Blocks):
    def __init__(
        self,
        volume: Volume,
        reach: Callable[[Node], Blocks],
        node: Node,
        namenode: NameNode,
        timing: Timing,
    ) -> None:
        super().__init__(volume, reach)
        self._node, self._namenode, self._timing = node, namenode, timing
        self._lock, self._news = threading.Lock(), threading.Event()
        self._noted: dict[int, bool] = {}  # since the last heartbeat: whether each block is sound
        self._damaged: set[int] = set()
        self._backup = backups.generation(volume.folder)
        self._helpers = ThreadPoolExecutor(2)
        volume.clear_drafts()

    def _noticed(self, block: int, is_sound: bool) -> None:
        with self._lock:
            self._noted[block] = is_sound
            (self._damaged.discard if is_sound else self._damaged.add)(block)
        self._news.set()

    def run(self) -> None:
        """Returns when the node has been decommissioned."""
        threading.Thread(target=self._scrub, daemon=True).start()
        next_report, complaint = 0.0, ""
        while True:
            self._news.clear()
            is_full = time.monotonic() >= next_report
            try:
                if (orders := self._namenode.heartbeat(self._heartbeat(is_full))).retire:
                    return
                if orders.send_all or is_full:
                    next_report = (
                        0 if orders.send_all else time.monotonic() + self._timing.full_report
                    )
                self._obey(orders)
                complaint = ""
            except OSError as error:
                next_report = 0  # what that heartbeat said may be lost
                if complaint != (complaint := explained(error)):
                    log.warning(complaint)
            time.sleep(self._timing.heartbeat / 10)
            self._news.wait(self._timing.heartbeat)

    def _heartbeat(self, is_full: bool) -> Heartbeat:
        with self._lock:
            noted, self._noted, damaged = self._noted, {}, set(self._damaged)
        blocks = self.volume.sizes(None if is_full else noted)
        return Heartbeat(
            self._node,
            self.volume.identity.cluster,
            self.volume.free(),
            self._backup,
            is_full,
            blocks=blocks,
            gone=[block for block in noted if block not in blocks],
            sound=[block for block, is_sound in noted.items() if is_sound and block in blocks],
            damaged=list(damaged & blocks.keys()),
        )

    def _obey(self, orders: Orders) -> None:
        self.volume.join(orders.cluster)
        if orders.delete:
            self.volume.delete(orders.delete)
        for block in orders.check:
            self._helpers.submit(self.is_sound, block)
        for block, sources in orders.fetch.items():
            self._helpers.submit(self._fetch, block, sources)
        if orders.backup > self._backup:
            self._backup = backups.save(self.volume, self._namenode.backup())

    def _fetch(self, block: int, sources: list[Node]) -> None:
        def suspect(node: Node) -> None:
            self._namenode.suspect(block, node.id)

        try:
            for source in sources:
                with contextlib.suppress(OSError):
                    header = self.reach(source).header(block)
                    break
                suspect(source)
            else:
                raise Damaged("no copy of it can be read")
            count = blockfile.chunk_count(header.size)
            self.write(header, [], sound_chunks(block, range(count), sources, self.reach, suspect))
        except OSError as error:
            log.warning("cannot copy block %x: %s", block, explained(error))
            self._noticed(block, is_sound=False)

    def _scrub(self) -> None:
        """In a random order, so that a node that is often restarted still reaches every block."""
        while True:
            time.sleep(self._timing.heartbeat)
            with contextlib.suppress(OSError):
                blocks = list(self.volume.sizes().items())
                for block, size in random.sample(blocks, len(blocks)):
                    time.sleep(max(self._timing.scrub / len(blocks), size / _SCRUB_BYTES_A_SECOND))
                    self.is_sound(block)
