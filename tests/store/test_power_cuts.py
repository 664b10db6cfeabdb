"""Before every step of some writes, the store is copied as a power cut would leave it."""

import shutil
import threading
from pathlib import Path

import pytest
from support import contents, put

from blockstore.connecting import open_embedded
from blockstore.disk import Disk
from blockstore.records import Timing


class ForgetfulDisk(Disk):
    """It keeps nothing that was not synced. SQLite's commits are taken at their word."""

    def __init__(self, root, ignores=lambda path: False):
        self.root, self.ignores = root, ignores
        self.unsynced_bytes, self.unsynced_names = set(), set()
        self.lock, self.on_step = threading.RLock(), lambda: None

    def create(self, path):
        with self.lock:
            self.on_step()
            self.unsynced_bytes.add(path)
            return super().create(path)

    def rename(self, old, new):
        with self.lock:
            self.on_step()
            super().rename(old, new)
            self.unsynced_names.add(new)
            self.unsynced_bytes |= {new} if old in self.unsynced_bytes else set()

    def sync(self, path):
        with self.lock:
            self.on_step()
            if not self.ignores(path):
                self.unsynced_bytes.discard(path)
                self.unsynced_names -= {name for name in self.unsynced_names if name.parent == path}
            self.on_step()

    def after_a_cut(self, copy):
        for path in sorted(self.root.rglob("*")):
            kept = copy / path.relative_to(self.root)
            if path.is_dir():
                kept.mkdir(parents=True)
            elif path not in self.unsynced_names and not path.name.endswith("-shm"):
                kept.write_bytes(b"" if path in self.unsynced_bytes else path.read_bytes())
        return copy


def folder_of_two(store):
    with store.create_folder("/out") as folder:
        for name in "ab":
            with folder.create(name) as file:
                file.write(name.encode())


STEPS = [
    lambda store: put(store, "/one", b"first version", block_size=5),
    lambda store: put(store, "/one", b"second", block_size=5, overwrite=True),
    lambda store: store.rename("/one", "/sub/two"),
    folder_of_two,
    lambda store: store.delete("/sub", recursive=True),
]


def check_every_cut(ignores=lambda path: False):
    disk = ForgetfulDisk(Path("store").absolute(), ignores)
    store, cuts, states = open_embedded(disk.root, disk), [], [{}]

    def cut():
        with store.link.names.db.transaction(writes=False):
            cuts.append((disk.after_a_cut(Path(f"cut-{len(cuts)}")), len(states) - 1))

    disk.on_step = cut
    for step in STEPS:
        step(store)
        states.append(contents(store))
        cut()
    assert len(cuts) > 40
    for copy, acknowledged in cuts:
        survivor = open_embedded(copy, timing=Timing(lease=0, abandoned=0))
        assert contents(survivor) in states[acknowledged : acknowledged + 2]
        survivor.make_folder("/any change")
        status = survivor.status()
        assert (status.nodes[0].blocks, list(copy.glob("drafts/*"))) == (status.blocks, [])
        shutil.rmtree(copy)


def test_no_acknowledged_write_is_lost_and_the_rest_is_collected():
    check_every_cut()


@pytest.mark.parametrize("kind", [Path.is_file, lambda path: path.parent.name == "blocks"])
def test_that_check_fails_if_a_sync_is_left_out(kind):
    with pytest.raises(OSError, match="cannot read block"):
        check_every_cut(lambda path: kind(path) and "volume" not in path.name)
