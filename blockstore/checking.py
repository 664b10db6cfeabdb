"""Finding what is wrong with a store's files, and what it holds beyond them."""

import contextlib
from collections import defaultdict
from typing import NamedTuple

from blockstore.link import Link
from blockstore.records import BlockHeader, Entry, Node


class Health(NamedTuple):
    entry: Entry
    blocks: int
    lost: list[int]  # the blocks with no sound copy on a live node, from 0
    under_replicated: int
    damaged_copies: int


class Recovery(NamedTuple):
    found: list[str]  # whole files, now in lost+found
    incomplete: list[str]  # the paths of those of which only some blocks are there; they are kept


def health(link: Link, path: str, read: bool) -> Health | None:
    """None for a file that is removed or replaced meanwhile."""
    try:
        located = link.names.locate(path)
        verdicts = [
            [_is_sound(link, located.nodes[node], block) if read else True for node in holders]
            for block, holders in zip(located.blocks, located.holders, strict=True)
        ]
        if not all(map(all, verdicts)) and link.names.locate(path).blocks != located.blocks:
            return None
    except FileNotFoundError:
        return None
    wanted = located.entry.layout.replication if located.entry.layout else 0
    return Health(
        located.entry,
        len(verdicts),
        [number for number, copies in enumerate(verdicts) if not any(copies)],
        sum(0 < copies.count(True) < wanted for copies in verdicts),
        sum(copies.count(False) for copies in verdicts),
    )


def _is_sound(link: Link, node: Node, block: int) -> bool | None:
    """None if the node cannot say."""
    try:
        return link.reach(node).is_sound(block)
    except OSError:
        return None


def recover(link: Link) -> Recovery:
    files: dict[int, list[BlockHeader]] = defaultdict(list)
    for block, holders in link.names.orphans().items():
        for node in holders:
            with contextlib.suppress(OSError):
                header = link.reach(node).header(block)
                files[header.file].append(header)
                break
    recovery = Recovery([], [])
    for blocks in sorted(files.values(), key=lambda blocks: blocks[0].path):
        blocks.sort(key=lambda block: block.number)
        if blocks[-1].is_last and blocks[-1].number == len(blocks) - 1:
            recovery.found.append(link.names.adopt(blocks))
        else:
            recovery.incomplete.append(blocks[0].path)
    return recovery
