"""The store with no server: each process that uses it opens its namespace and volume itself."""

import fcntl
from pathlib import Path

from blockstore import database
from blockstore.blocks import Blocks
from blockstore.database import Database
from blockstore.disk import Disk
from blockstore.errors import Damaged, invalid
from blockstore.names import Names
from blockstore.records import THIS_HOST, Node, NodeStatus, Status, Timing
from blockstore.volume import Volume


class Embedded(Names):
    def __init__(self, folder: Path, disk: Disk, timing: Timing) -> None:
        disk.make_folder(folder)
        with (folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # two processes must not both set it up
            self.volume = Volume(folder, disk)
            path, cluster = folder / database.FILE_NAME, self.volume.identity.cluster
            self.lost_its_namespace = bool(cluster) and not path.exists()
            super().__init__(Database(path, cluster), timing, replication=1)
            self.volume.join(self.db.cluster)
        self.node = Node(self.volume.identity.node, str(folder), THIS_HOST, "", ("", 0))
        self.blocks = Blocks(self.volume, self.reach)

    def reach(self, node: Node) -> Blocks:
        return self.blocks

    def _check_writable(self) -> None:
        self._abort_abandoned()

    def _check_replication(self, path: str, copies: int) -> None:
        if copies != 1:
            raise invalid(path, "the embedded store has one disk, and so keeps one copy")

    def _check_held(self, holders: dict[int, list[str]]) -> None:
        if len(self.volume.sizes(holders)) < len(holders):
            raise Damaged(
                "some of the file's blocks have gone from the disk since they were written"
            )

    def _collect_garbage(self) -> None:
        if garbage := [block for (block,) in self.db.run("SELECT block FROM garbage")]:
            self.volume.delete(garbage)
            with self.db.transaction():
                for block in garbage:
                    self.db.run("DELETE FROM garbage WHERE block = ?", block)

    def _holders(self, block: int) -> list[Node]:
        return [self.node]

    def _committed(self, entry: int, holders: dict[int, list[str]]) -> None:
        pass

    def place(
        self, size: int, count: int, host: str, held: list[str], failed: list[str]
    ) -> list[Node]:
        return [] if held or failed else [self.node]

    def suspect(self, block: int, node: str) -> None:
        pass  # there is no other copy to mend it from

    def orphans(self) -> dict[int, list[Node]]:
        # A block that is deleted meanwhile is unknown too, but by then it is gone from the disk.
        unknown = list(filter(self._is_unknown, self.volume.sizes()))
        return {block: [self.node] for block in self.volume.sizes(unknown)}

    def status(self) -> Status:
        wanted, sizes = self.tree.replication_below(database.ROOT), self.volume.sizes()
        node = NodeStatus(self.node, "live", len(sizes), sum(sizes.values()), self.volume.free())
        return Status([node], len(wanted), len(wanted.keys() - sizes), orphans=len(self.orphans()))
