"""Moving blocks on purpose: off a node that is to leave, and from full nodes to empty ones."""

from blockstore import placement
from blockstore.errors import invalid
from blockstore.replicas import Member, Replicas

_TOLERANCE = 0.1  # of a node's fair share
_MAX_MOVES = 64  # at a time


def check_can_leave(replicas: Replicas, member: Member) -> None:
    """Refuse at once what the other nodes could never finish."""
    others = [other for other in replicas.serving() if other is not member]
    blocks = member.blocks.keys() & replicas.wanted.keys()
    if (copies := max((replicas.wanted[block] for block in blocks), default=1)) > len(others):
        raise invalid(
            member.node.name,
            f"its files need {copies} live nodes, and {len(others)} would remain; "
            "add a node, or lower their replication with `minimr fs setrep`",
        )
    size, free = sum(member.blocks[block] for block in blocks), sum(o.free for o in others)
    if size > free:
        raise invalid(member.node.name, f"it holds {size:,} bytes, and the rest have {free:,} free")
    if hopeless := [block for block in blocks if not replicas.sound_copies(block)]:
        raise invalid(
            member.node.name,
            f"{len(hopeless):,} of its blocks have no sound copy; remove the files that "
            "`minimr fs fsck` names",
        )


def blocks_to_move(replicas: Replicas, member: Member, uncommitted: set[int]) -> int:
    """Of a leaving node."""
    return sum(
        block in uncommitted or len(replicas.staying_copies(block)) < replicas.wanted.get(block, 0)
        for block in member.blocks
    )


def rebalance(replicas: Replicas, now: float) -> int:
    """Start some moves, unless some are under way. Returns how many are: 0 once it is done."""
    serving = replicas.serving()
    for member in serving:  # a move that failed is given up
        member.giving_up = {
            block
            for block in member.giving_up
            if any(block in other.fetching for other in serving)
            or len(replicas.staying_copies(block)) >= replicas.wanted.get(block, 0)
        }
    if moving := sum(len(member.giving_up) for member in serving):
        return moving
    fullness = sum(m.used for m in serving) / max(1, sum(m.used + m.free for m in serving))
    shares = {member: fullness * (member.used + member.free) for member in serving}
    excess = {member: member.used - shares[member] for member in serving}
    moved: set[int] = set()
    for source in sorted(serving, key=lambda member: -excess[member]):
        for block, size in source.blocks.items():
            if len(moved) == _MAX_MOVES or excess[source] <= 0:
                break
            if block in moved or not _is_settled(replicas, block):
                continue
            for target in sorted(serving, key=lambda member: excess[member]):
                is_uneven = any(abs(excess[m]) > _TOLERANCE * shares[m] for m in (source, target))
                helps = size < excess[source] - excess[target] and size < target.free
                if is_uneven and helps and _keeps_spread(replicas, block, source, target):
                    source.giving_up.add(block)
                    replicas.fetch(target, block, now)
                    excess[source], excess[target] = excess[source] - size, excess[target] + size
                    moved.add(block)
                    break
    return len(moved)


def _is_settled(replicas: Replicas, block: int) -> bool:
    copies = len(replicas.copies(block))
    return copies == len(replicas.staying_copies(block)) == replicas.wanted.get(block)


def _keeps_spread(replicas: Replicas, block: int, source: Member, target: Member) -> bool:
    after = [target.node, *(m.node for m in replicas.copies(block) if m is not source)]
    racks = len({member.node.rack for member in replicas.serving()})
    return block not in target.blocks and placement.is_spread(after, racks)
