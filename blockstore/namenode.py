"""The namenode of a cluster: the namespace, and the datanodes' heartbeats."""

import errno
import logging
import time
from collections.abc import Iterator

import msgspec

from blockstore import balancing, placement
from blockstore.database import ROOT, Database
from blockstore.errors import Incompatible, Unavailable, explained, invalid, refusal
from blockstore.names import Names
from blockstore.records import MAX_REPLICATION, Heartbeat, Node, Orders, Status, Timing, remote
from blockstore.replicas import Member, Replicas

_BACKUP_PIECE_BYTES = 4 << 20
_BACKUP_SHARE = 0.02  # of the namenode's time

log = logging.getLogger(__name__)


class NameNode(Names):
    def __init__(self, database: Database, timing: Timing, replication: int) -> None:
        super().__init__(database, timing, replication)
        known = database.run("SELECT description, state FROM nodes")
        members = [Member(msgspec.json.decode(node, type=Node), state) for node, state in known]
        self._replicas = Replicas(
            members, self.tree.replication_below(ROOT), timing, time.monotonic()
        )
        self._outdated = ""
        self._backup, self._next_backup = (0, b""), 0.0
        self._collected_until = 0.0
        self._served: set[str] = set()

    def run(self) -> None:
        while True:
            try:
                self.tick()
            except OSError as error:  # a full disk must not keep files from being read
                log.warning(explained(error))
            time.sleep(self.timing.heartbeat / 5)

    def tick(self) -> None:
        with self.lock:
            if self._outdated:
                return
            self._replicas.tick(now := time.monotonic())
            if self._replicas.is_starting:
                return
            self._abort_abandoned()
            self._collect_garbage()
            if now >= self._next_backup:
                self._forget_garbage()
                self.checkpoint()
                took = time.monotonic() - now
                self._next_backup = now + max(self.timing.backup, took / _BACKUP_SHARE)

    def _safe_mode(self) -> str:
        if self._outdated or not self._replicas.is_starting:
            return self._outdated
        names = ", ".join(member.node.name for member in self._replicas.absent()) or "its nodes"
        return f"it awaits the blocks of {names}. Start them, or decommission any that are lost"

    def _check_writable(self) -> None:
        if reason := self._safe_mode():
            raise Unavailable(f"the store is in safe mode, and can only be read: {reason}")

    def _check_replication(self, path: str, copies: int) -> None:
        if not 1 <= copies <= MAX_REPLICATION:
            raise invalid(path, f"the replication must be from 1 to {MAX_REPLICATION}")

    def _check_held(self, holders: dict[int, list[str]]) -> None:
        live = {id for id, member in self._replicas.members.items() if member.heard is not None}
        if any(live.isdisjoint(nodes) for nodes in holders.values()):
            raise Unavailable("the nodes that held part of the file have died, so it is not kept")

    def _collect_garbage(self) -> None:
        if time.time() < self._collected_until:  # the clock has been set back
            self._collected_until = 0
        for block, since in self.db.run(
            "SELECT * FROM garbage WHERE since > ?", self._collected_until
        ):
            self._replicas.condemn([block])
            self._collected_until = max(self._collected_until, since)

    def _forget_garbage(self) -> None:
        """Once every node has listed its blocks since, and no write can still be on its way."""
        members = [m for m in self._replicas.members.values() if m.state != "retired"]
        if members and not self._replicas.absent():
            age = time.monotonic() - min(member.reported for member in members)
            with self.db.transaction():
                cutoff = time.time() - age - self.timing.abandoned
                self.db.run("DELETE FROM garbage WHERE since < ?", cutoff)

    def _holders(self, block: int) -> list[Node]:
        return [member.node for member in self._replicas.copies(block)]

    def _committed(self, entry: int, holders: dict[int, list[str]]) -> None:
        for block, nodes in holders.items():  # a reader need not wait for their next heartbeats
            for member in filter(None, map(self._replicas.members.get, nodes)):
                if member.heard is not None:
                    self._replicas.add(member, block, member.blocks.get(block, 0))
        self._replicas.want(self.tree.replication_below(entry))

    def place(
        self, size: int, count: int, host: str, held: list[str], failed: list[str]
    ) -> list[Node]:
        with self.lock:
            serving = [m for m in self._replicas.serving() if m.node.id not in failed]
            holders = [member.node for member in serving if member.node.id in held]
            roomy = [member.node for member in serving if member.free > size]
            if serving and not (roomy or held):
                raise OSError(errno.ENOSPC, "no datanode has room for another block")
            chosen = placement.choose(roomy, holders, count, host, self._replicas.rng, self._served)
            # Nodes take turns, or a file of few blocks would leave some hosts with nothing to do.
            self._served.update(node.id for node in chosen)
            if self._served.issuperset(node.id for node in roomy):
                self._served.clear()
            return chosen

    def suspect(self, block: int, node: str) -> None:
        with self.lock:
            if (member := self._replicas.members.get(node)) and block not in member.orders.check:
                member.orders.check.append(block)

    def orphans(self) -> dict[int, list[Node]]:
        with self.lock:
            unwanted = self._replicas.holders.keys() - self._replicas.wanted.keys()
            return {block: self._holders(block) for block in unwanted if self._is_unknown(block)}

    def status(self) -> Status:
        with self.lock:
            replicas = self._replicas
            copies = [(len(replicas.sound_copies(b)), n) for b, n in replicas.wanted.items()]
            return Status(
                sorted((m.status() for m in replicas.members.values()), key=lambda s: s.node.name),
                len(copies),
                sum(not found for found, _ in copies),
                sum(0 < found < wanted for found, wanted in copies),
                len(self.orphans()),
                self._safe_mode(),
                self.db.generation,
            )

    @remote
    def cluster_id(self) -> str:
        return self.db.cluster

    @remote
    def heartbeat(self, beat: Heartbeat) -> Orders:
        with self.lock:
            if beat.cluster not in (None, self.db.cluster):
                raise Incompatible(f"the blocks of {beat.node.name} belong to another store")
            if beat.backup > self.db.generation:
                self._outdated = "its namespace is older than the datanodes' copies of it. "
                self._outdated += "Run `minimr cluster down`, and then `minimr cluster restore`"
            member = self._member(beat.node)
            if member.state == "retired" or (member.heard is None and not beat.is_full):
                return Orders(self.db.cluster, send_all=True, retire=member.state == "retired")
            self._replicas.hear(member, beat, time.monotonic())
            if self._safe_mode():
                member.orders.delete, member.orders.fetch = [], {}
            else:
                unwanted = beat.blocks.keys() - self._replicas.wanted.keys()
                is_garbage = "SELECT 1 FROM garbage WHERE block = ?"
                self._replicas.condemn(b for b in unwanted if self.db.one(is_garbage, b))
            orders, member.orders = member.orders, Orders()
            orders.cluster, orders.backup = self.db.cluster, self._backup[0]
            return orders

    def _member(self, node: Node) -> Member:
        member = self._replicas.members.get(node.id)
        if member and member.heard is not None and member.node.name != node.name:
            raise Incompatible(f"{node.name} has a copy of the folder of {member.node.name}")
        if member is None or member.node != node:
            for other in list(self._replicas.members.values()):
                if other.node.name == node.name and other is not member:  # its disk was replaced
                    self._replicas.lose(other)
                    del self._replicas.members[other.node.id]
                    self.db.run("DELETE FROM nodes WHERE id = ?", other.node.id)
            member = self._replicas.members.setdefault(node.id, Member(node))
            member.node = node
            self._set_state(member, member.state)
        return member

    def _set_state(self, member: Member, state: str) -> None:
        row = member.node.id, msgspec.json.encode(member.node), state
        with self.db.transaction():
            self.db.run("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?)", *row)
        member.state = state

    @remote
    def checkpoint(self) -> int:
        """Offer the datanodes a copy of the namespace as it is now. Returns its generation."""
        with self.lock:
            if self._backup[0] != self.db.generation and not self._outdated:
                self._backup = self.db.snapshot()
            return self._backup[0]

    @remote
    def backup(self) -> Iterator[tuple[int, bytes]]:
        generation, content = self._backup
        for start in range(0, len(content), _BACKUP_PIECE_BYTES):
            yield generation, content[start : start + _BACKUP_PIECE_BYTES]

    @remote
    def decommission(self, name: str) -> int:
        """Call it until it returns 0: the number of blocks still to be copied off the node."""
        with self.lock:
            members = {member.node.name: member for member in self._replicas.members.values()}
            if (member := members.get(name)) is None:
                raise refusal(errno.ENOENT, name, f"no such node; there are {', '.join(members)}")
            if member.heard is not None:
                self._check_writable()
                balancing.check_can_leave(self._replicas, member)
                if member.state == "serving":
                    self._set_state(member, "leaving")
                    self._replicas.reconsider(member.blocks)
                silent = self.uploads.under_way(silent_for=self.timing.lease)
                writing = set(self.uploads.under_way()).difference(silent)
                under_way = map(self.tree.replication_below, writing)
                uncommitted = {block for blocks in under_way for block in blocks}
                if left := balancing.blocks_to_move(self._replicas, member, uncommitted):
                    return left
            self._set_state(member, "retired")
            self._replicas.lose(member)
            return 0

    @remote
    def recommission(self, name: str) -> None:
        with self.lock:
            for member in self._replicas.members.values():
                if member.node.name == name:
                    self._set_state(member, "serving")
                    self._replicas.reconsider(member.blocks)

    @remote
    def rebalance(self) -> int:
        """Call it until it returns 0: the number of blocks that are being moved."""
        with self._changing():
            return balancing.rebalance(self._replicas, time.monotonic())
