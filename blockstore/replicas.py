"""Where every block's copies are, and what must be copied or deleted. It does no I/O.

The rules:
- A block that no file is known to have is deleted only if the namespace lists it as garbage.
- A spare or damaged copy goes only once a copy that stays has just been read through and is right.
- Blocks with the fewest copies are repaired first.
- In safe mode nothing is copied or deleted.
"""

import dataclasses
import random
from collections.abc import Iterable

from blockstore import placement
from blockstore.records import Heartbeat, Node, NodeStatus, Orders, Timing

_MAX_FETCHES = 64  # for one node at a time
_FETCH_S = 600.0  # after which a copy that was never heard of again is ordered anew
_TRUST_BEATS = 10  # for which a copy that was found right counts as such
_RETRY_BEATS = 5


@dataclasses.dataclass(eq=False)
class Member:
    node: Node
    state: str = "serving"  # or "leaving", or "retired"
    heard: float | None = None  # None while it is taken for dead
    reported: float = 0  # when it last listed all its blocks
    free: int = 0
    backup: int = 0
    used: int = 0
    blocks: dict[int, int] = dataclasses.field(default_factory=dict)
    damaged: set[int] = dataclasses.field(default_factory=set)
    giving_up: set[int] = dataclasses.field(default_factory=set)  # to even out the disks
    spare: set[int] = dataclasses.field(default_factory=set)
    fetching: dict[int, float] = dataclasses.field(default_factory=dict)
    orders: Orders = dataclasses.field(default_factory=Orders)

    @property
    def is_serving(self) -> bool:
        return self.heard is not None and self.state == "serving"

    def status(self) -> NodeStatus:
        state = "live" if self.state == "serving" else self.state
        if self.heard is None and self.state != "retired":
            state = "dead"
        return NodeStatus(self.node, state, len(self.blocks), self.used, self.free, self.backup)


class Replicas:
    """`wanted` has the replication of each block of a committed file."""

    def __init__(
        self, members: Iterable[Member], wanted: dict[int, int], timing: Timing, now: float
    ) -> None:
        self.members = {member.node.id: member for member in members}
        self.wanted, self._timing, self._started = wanted, timing, now
        self.holders: dict[int, set[str]] = {}
        self.rng = random.Random()
        self.is_starting = True
        self._to_examine: set[int] = set()
        self._to_retry: set[int] = set()
        self._retried = now
        self._sound: dict[int, tuple[str, float]] = {}

    def want(self, wanted: dict[int, int]) -> None:
        self.wanted |= wanted
        self._to_examine.update(wanted)

    def condemn(self, garbage: Iterable[int]) -> None:
        for block in garbage:
            self.wanted.pop(block, None)
            for member in self.copies(block):
                self._delete(member, block)

    def copies(self, block: int) -> list[Member]:
        return [self.members[node] for node in sorted(self.holders.get(block, ()))]

    def sound_copies(self, block: int) -> list[Member]:
        return [member for member in self.copies(block) if block not in member.damaged]

    def staying_copies(self, block: int) -> list[Member]:
        copies = self.sound_copies(block)
        return [member for member in copies if member.is_serving and block not in member.giving_up]

    def serving(self) -> list[Member]:
        return [member for member in self.members.values() if member.is_serving]

    def add(self, member: Member, block: int, size: int) -> None:
        member.used += size - member.blocks.get(block, 0)
        member.blocks[block] = size
        self.holders.setdefault(block, set()).add(member.node.id)
        self._to_examine.add(block)

    def _remove(self, member: Member, block: int) -> None:
        if block in member.blocks:
            member.used -= member.blocks.pop(block)
            member.damaged.discard(block)
            member.giving_up.discard(block)
            self.holders[block].discard(member.node.id)
            if not self.holders[block]:
                del self.holders[block]
            self._to_examine.add(block)

    def _delete(self, member: Member, block: int) -> None:
        self._remove(member, block)
        member.orders.delete.append(block)

    def lose(self, member: Member) -> None:
        for block in list(member.blocks):
            self._remove(member, block)
        self._to_examine.update(member.fetching)
        member.heard, member.fetching, member.orders = None, {}, Orders()

    def reconsider(self, blocks: Iterable[int]) -> None:
        self._to_examine.update(blocks)

    def hear(self, member: Member, beat: Heartbeat, now: float) -> None:
        """A node that is taken for dead must come back with a full report."""
        if member.heard is None:
            self._to_examine |= self._to_retry
        member.node, member.heard, member.free = beat.node, now, beat.free
        member.backup = beat.backup
        if beat.is_full:
            member.reported = now
            for block in member.blocks.keys() - beat.blocks.keys():
                self._remove(member, block)
        undelivered = set(member.orders.delete)
        for block, size in beat.blocks.items():
            if block not in undelivered:
                self.add(member, block, size)
        for block in beat.gone:
            self._remove(member, block)
        member.damaged = member.damaged.union(beat.damaged).difference(beat.sound)
        member.damaged &= member.blocks.keys()
        self._sound |= dict.fromkeys(beat.sound, (member.node.id, now))
        for block in *beat.gone, *beat.sound, *beat.damaged:
            failed = member.fetching.pop(block, None) and block not in beat.sound
            (self._to_retry if failed else self._to_examine).add(block)
        if beat.is_full:  # it may have been restarted, or have missed its orders
            self._to_retry |= (forgotten := member.fetching.keys() - member.orders.fetch.keys())
            member.fetching = {b: t for b, t in member.fetching.items() if b not in forgotten}
        self._drop_spares(member)

    def _drop_spares(self, member: Member) -> None:
        # Judged again now that the order can be given, since other copies may have gone meanwhile.
        spare, member.spare = member.spare & self.wanted.keys(), set()
        for block in spare & member.blocks.keys():
            others = [other.node for other in self.staying_copies(block) if other is not member]
            if len(others) >= self.wanted[block] and self._keeper(block) in (n.id for n in others):
                self._delete(member, block)
            self._to_examine.add(block)

    def _keeper(self, block: int) -> str:
        """The node whose copy has just been found right, if any."""
        return self._sound[block][0] if block in self._sound else ""

    def tick(self, now: float) -> None:
        for member in self.members.values():
            if member.heard is not None and now - member.heard > self._timing.dead_after:
                self.lose(member)
            member.fetching = {b: t for b, t in member.fetching.items() if now - t < _FETCH_S}
        oldest = now - _TRUST_BEATS * self._timing.heartbeat
        self._sound = {block: seen for block, seen in self._sound.items() if seen[1] > oldest}
        self.is_starting = self.is_starting and self._awaits_reports(now)
        if self.is_starting:
            return
        if now - self._retried >= _RETRY_BEATS * self._timing.heartbeat:
            self._to_examine |= self._to_retry
            self._to_retry, self._retried = set(), now
        blocks, self._to_examine = self._to_examine & self.wanted.keys(), set()
        serving = self.serving()
        racks = len({member.node.rack for member in serving})
        for block in sorted(blocks, key=lambda block: len(self.sound_copies(block))):
            self._examine(block, serving, racks, now)

    def _awaits_reports(self, now: float) -> bool:
        if not self.absent():
            return False
        is_early = now - self._started < self._timing.dead_after
        return is_early or not self.holders.keys() >= self.wanted.keys()

    def absent(self) -> list[Member]:
        return [m for m in self.members.values() if m.heard is None and m.state != "retired"]

    def _examine(self, block: int, serving: list[Member], racks: int, now: float) -> None:
        staying, wanted = self.staying_copies(block), self.wanted[block]
        nodes = [member.node for member in staying]
        is_spread = wanted == 1 or placement.is_spread(nodes, racks)
        if len(staying) < wanted or not is_spread:
            self._to_retry.add(block)
            self._repair(block, nodes, serving, max(1, wanted - len(staying)), now)
        elif len(self.holders[block]) > wanted:
            self._trim(block, staying)

    def _repair(
        self, block: int, holders: list[Node], serving: list[Member], count: int, now: float
    ) -> None:
        sources = self.sound_copies(block) or self.copies(block)
        coming = [member.node for member in serving if block in member.fetching]
        if not sources or (len(sources) == 1 and block in sources[0].damaged):
            return
        size = max(member.blocks[block] for member in sources)
        able = [m for m in serving if m.free > size and block not in m.giving_up]
        idle = [member.node for member in able if len(member.fetching) < _MAX_FETCHES]
        if len(idle) < len(able):
            self._to_examine.add(block)
        for node in placement.choose(idle, holders + coming, count - len(coming), "", self.rng):
            self.fetch(self.members[node.id], block, now)

    def fetch(self, member: Member, block: int, now: float) -> None:
        """Damaged copies come last: each may still have the chunks that the others lack."""
        sources = sorted(self.copies(block), key=lambda source: block in source.damaged)
        member.fetching[block], member.orders.fetch[block] = now, [s.node for s in sources]

    def _trim(self, block: int, staying: list[Member]) -> None:
        # A leaving node keeps its copies: they cost nothing, and its disk is then a backup.
        extra = [m for m in self.copies(block) if m not in staying and m.state == "serving"]
        if not extra and len(staying) == self.wanted[block]:
            return
        nodes, used = [m.node for m in staying], {m.node.id: m.used for m in staying}
        keeper = self._keeper(block)
        is_confirmed = keeper in used
        while len(nodes) > self.wanted[block]:
            nodes.remove(spare := placement.spare(nodes, used, keeper))
            extra.append(self.members[spare.id])
        if is_confirmed and placement.is_spread(nodes, len({m.node.rack for m in staying})):
            for member in extra:
                member.spare.add(block)
            return
        self._sound.pop(block, None)
        self._to_retry.add(block)
        if not is_confirmed:
            self.members[nodes[0].id].orders.check.append(block)
