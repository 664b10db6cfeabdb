"""The namenode's decisions, with a fake clock and datanodes that only pretend."""

import random
from collections import Counter

import pytest

from blockstore import balancing, placement
from blockstore.records import Heartbeat, Node, Orders, Timing
from blockstore.replicas import Member, Replicas


def nodes_on(racks):
    return [Node(f"n{n}", f"n{n}", f"h{n}", rack, ("", n)) for n, rack in enumerate(racks)]


class World:
    def __init__(self, racks, disks, wanted):
        """A disk says of each of its blocks whether it is sound."""
        self.nodes, self.now, self.down = nodes_on(racks), 0, set()
        self.disks = {node.id: dict(disk) for node, disk in zip(self.nodes, disks, strict=True)}
        self.noted = {node.id: set() for node in self.nodes}
        self.replicas = Replicas(map(Member, self.nodes), wanted, Timing(), 0)
        self.replicas.rng.seed(0)
        self.fetched = []

    def run(self, seconds):
        for _ in range(seconds):
            self.now += 1
            for node in self.nodes:
                if node.id not in self.down:
                    self.beat(node)
            self.replicas.tick(self.now)

    def beat(self, node):
        member, disk, noted = (
            self.replicas.members[node.id],
            self.disks[node.id],
            self.noted[node.id],
        )
        sound, damaged = ([b for b in noted if disk.get(b) is state] for state in (True, False))
        sizes, gone = dict.fromkeys(disk, 100), list(noted - disk.keys())
        beat = Heartbeat(node, "c", 10**6 - 100 * len(disk), 0, True, sizes, gone, sound, damaged)
        self.replicas.hear(member, beat, self.now)
        orders, member.orders = member.orders, Orders()
        for block in orders.delete:
            was_sound = disk.pop(block, False)
            assert not was_sound or self.sound(block), "the last sound copy was deleted"
        for block, sources in orders.fetch.items():
            self.fetched.append(block)
            if any(self.disks[s.id].get(block) and s.id not in self.down for s in sources):
                disk[block] = True
        self.noted[node.id] = {*orders.check, *orders.fetch}

    def sound(self, block):
        return [node for node in self.nodes if self.disks[node.id].get(block)]


def test_placement_follows_hdfs():
    nodes = nodes_on("aaabbbccc")
    for seed in range(30):
        first, second, third = placement.choose(nodes, [], 3, "h4", random.Random(seed))
        assert first.host == "h4" and first.rack != second.rack == third.rack and second != third
    assert len(set(placement.choose(nodes[:2], [], 3, "", random.Random(0)))) == 2
    assert placement.nearest_first(nodes, "h4", "b")[0].host == "h4"
    assert {node.rack for node in placement.nearest_first(nodes, "h4", "b")[:3]} == {"b"}


def test_the_block_with_one_copy_is_repaired_first():
    world = World("aaa", [{1: True, 2: True, 3: True}, {1: True, 3: True}, {}], {1: 3, 2: 2, 3: 3})
    world.run(3)
    assert world.fetched[0] == 2 and len(world.fetched) == 3


def test_no_copy_goes_until_one_that_stays_is_confirmed():
    for sound in range(3):
        world = World("aaa", [{1: n == sound} for n in range(3)], {1: 1})
        world.run(30)
        assert sum(map(len, world.disks.values())) == len(world.sound(1)) == 1


def test_safe_mode_lasts_until_the_blocks_have_reported():
    world = World("aaa", [{1: True}, {2: True}, {9: True}], {1: 2, 2: 2})
    world.down = {"n1"}
    world.run(100)
    assert world.replicas.is_starting and not world.fetched
    world.down = set()
    world.run(5)
    assert [len(world.sound(block)) for block in (1, 2, 9)] == [2, 2, 1]


@pytest.mark.parametrize("seed", range(15))
def test_under_faults_nothing_is_lost_and_all_heals(seed):
    rng, wanted = random.Random(seed), {block: 1 + block % 3 for block in range(1, 30)}
    disks = [{block: True for block in wanted if block % 5 == n} for n in range(5)]
    world = World("aabbc", disks, wanted)
    for _ in range(60):
        world.run(rng.choice([1, 1, 2, 40]))
        world.down = {node.id for node in rng.sample(world.nodes, rng.randrange(3))}
        world.replicas.want({(block := rng.randrange(1, 30)): rng.randint(1, 4)})
        # No rule can cover a copy that rots in the moment after it was found right.
        is_fair = not world.replicas._keeper(block) and not any(
            block in n for n in world.noted.values()
        )
        if is_fair and len(copies := world.sound(block)) > 1 and wanted[block] > 1:
            world.disks[(rotten := rng.choice(copies).id)][block] = False
            world.noted[rotten].add(block)
        if not world.replicas.is_starting and rng.random() < 0.2:
            balancing.rebalance(world.replicas, world.now)
    world.down, world.noted = set(), {name: set(disk) for name, disk in world.disks.items()}
    world.run(100)
    assert Counter(block for disk in world.disks.values() for block in disk) == wanted
    for block, copies in wanted.items():
        assert len(world.sound(block)) == copies and placement.is_spread(world.sound(block), 3)


def test_rebalancing_ends_even_and_keeps_two_racks():
    everything = dict.fromkeys(range(1, 201), True)
    world = World("abab", [everything, everything, {}, {}], dict.fromkeys(everything, 2))
    world.run(1)
    while balancing.rebalance(world.replicas, world.now):
        world.run(1)
        assert world.now < 100
    assert all(90 <= len(disk) <= 110 for disk in world.disks.values())
    assert all(sorted(node.rack for node in world.sound(b)) == ["a", "b"] for b in everything)
