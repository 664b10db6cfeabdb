import errno
import io
import json
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import contents, flip, noise, put, wait_for

import blockstore
from blockstore import blockfile
from blockstore.connecting import open_embedded
from blockstore.disk import Disk
from blockstore.records import Timing


def block_files(folder="home/store"):
    return sorted(Path(folder).glob("blocks/*/*"))


@pytest.mark.parametrize("compress", [False, True])
def test_any_flipped_bit_or_lost_end_is_an_error(store, compress):
    put(store, "/f", b"ab" * 40, compress=compress)
    (path,) = block_files()
    whole = path.read_bytes()
    for offset in range(len(whole)):
        for harm in flip, lambda path, size: path.write_bytes(whole[:size]):
            harm(path, offset)
            with pytest.raises(blockstore.Damaged, match="block 0 of /f"):
                store.open("/f").read()
            assert [health.lost for health in store.check()] == [[0]]
            path.write_bytes(whole)
    assert [health.lost for health in store.check()] == [[]]


def test_a_block_in_the_wrong_place_or_gone(store):
    put(store, "/f", b"aaaabbbb", block_size=4)
    one, other = block_files()
    one.write_bytes(other.read_bytes())
    with pytest.raises(blockstore.Damaged, match="holds another block"):
        contents(store)
    one.unlink()
    with pytest.raises(blockstore.Damaged, match="is gone"):
        contents(store)


def test_compression_saves_space_and_damage_spoils_only_its_own_chunk(store):
    data = b"".join(b"line %d\n" % n for n in range(100_000))
    put(store, "/f", data, compress=True)
    (path,) = block_files()
    assert path.stat().st_size < len(data) * 0.6
    flip(path, 1000)
    with store.open("/f") as file:
        file.seek(-100, io.SEEK_END)
        assert file.read() == data[-100:]


def test_one_writer_at_a_time_and_nothing_shows_until_the_end(store):
    with store.create("/a/f", block_size=2) as file:
        file.write(buffer := bytearray(b"hello"))
        buffer[:] = b"other"
        assert contents(store) == {}
        with pytest.raises(OSError, match="another writer"):
            store.create("/a/f", overwrite=True)
    assert contents(store) == {"/a": None, "/a/f": b"hello"}


def test_a_writer_that_fails_or_is_dropped_leaves_the_old_file(store):
    put(store, "/f", b"old")
    with pytest.warns(UserWarning, match="never closed"):
        store.create("/f", overwrite=True, block_size=1).write(b"new")
        io.TextIOWrapper(store.create("/f", overwrite=True)).write("new")
    with (
        pytest.raises(OSError, match="not kept"),
        io.TextIOWrapper(store.create("/f", overwrite=True)) as text,
    ):
        text.write("new")
        raise KeyError
    assert (contents(store), len(block_files())) == ({"/f": b"old"}, 1)


def test_a_reader_never_mixes_two_versions(store):
    put(store, "/f", b"aaaa", block_size=2)
    file = store.open("/f").raw
    assert file.read(2) == b"aa"
    put(store, "/f", b"bbbb", block_size=2, overwrite=True)
    with pytest.raises(OSError, match="replaced"):
        file.read(2)


def test_a_slow_writer_keeps_its_lease():
    store = open_embedded(Path("store"), timing=Timing(lease=1, abandoned=1))
    with store.create("/f", block_size=1) as file:
        file.write(b"slow")
        time.sleep(1.5)
        store.make_folder("/other")
    assert contents(store)["/f"] == b"slow"


def test_a_killed_writers_blocks_are_collected(store):
    code = "import blockstore; f = blockstore.connect().create('/f', block_size=3); "
    code += "f.write(b'x' * 20); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as writer:
        wait_for(lambda: len(block_files()) == 6)
        writer.send_signal(signal.SIGKILL)
    assert contents(store) == {}
    put(open_embedded(Path("home/store"), timing=Timing(lease=0)), "/f", b"mine")
    assert (contents(store), len(block_files())) == ({"/f": b"mine"}, 1)


def test_several_processes_from_the_very_start(monkeypatch):
    monkeypatch.setenv("MINIMR_HOME", "home")
    code = """
import sys, blockstore
store = blockstore.connect()
for n in range(20):
    with store.create(f"/new/{sys.argv[1]}", block_size=2) as file:
        file.write(sys.argv[1].encode() * 5)
    store.rename(f"/new/{sys.argv[1]}", f"/done/{n}", overwrite=True)
"""
    writers = [subprocess.Popen([sys.executable, "-c", code, name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    files = [data for data in contents(open_embedded(Path("home/store"))).values() if data]
    assert (len(files), {len(set(data)) for data in files}, len(block_files())) == (20, {1}, 60)


def test_a_full_disk_loses_nothing_and_leaves_nothing():
    class Full(Disk):
        room = 10**9

        def create(self, path):
            self.room -= 1
            path.touch()
            return open("/dev/full" if self.room < 0 else path, "wb")

    store = open_embedded(Path("store"), disk := Full())
    put(store, "/f", b"old")
    disk.room = 2
    with pytest.raises(OSError, match="/f") as failure:
        put(store, "/f", noise(1000), block_size=100, overwrite=True)
    assert failure.value.errno == errno.ENOSPC
    assert (contents(store), len(block_files("store"))) == ({"/f": b"old"}, 1)
    assert not list(Path("store/drafts").iterdir())


@pytest.mark.parametrize(
    "name", ["a b", "*?[", "%_'\";--", "line\nend", "😀", "...", "\\", "x" * 255]
)
def test_odd_names(store, name):
    put(store, f"//{name}/./{name}/", b"x")
    assert contents(store) == {f"/{name}": None, f"/{name}/{name}": b"x"}


@pytest.mark.parametrize(
    "path", ["/../x", "/a/..", "/a\0", "/\ud800", "/" + "é" * 128, "/a" * 2049, "/"], ids=range(7)
)
def test_paths_that_are_refused(store, path):
    with pytest.raises(OSError, match=r"neither|Unicode|may have|exists"):
        put(store, path, b"x")
    assert contents(store) == {}


def test_a_rename_cannot_put_a_file_out_of_reach(store):
    put(store, deep := "/a" * 2048, b"x")
    with pytest.raises(OSError, match="may have"):
        store.rename("/a", "/aa")
    assert store.open(deep).read() == b"x"


def test_a_long_listing(store, monkeypatch):
    for module in "namespace", "store":
        monkeypatch.setattr(f"blockstore.{module}.PAGE", 3)
    for name in "fedcba":
        store.make_folder(name)
    assert [entry.name for entry in store.list("/")] == list("abcdef")


def test_a_lost_namespace_costs_no_data():
    put(store := open_embedded(Path("store")), "/a/f", b"precious", block_size=3)
    store.link.names.db.close()
    Path("store/namespace.db").unlink()
    assert contents(open_embedded(Path("store")))["/lost+found/a/f"] == b"precious"


def test_newer_formats_are_refused(monkeypatch):
    store = open_embedded(folder := Path("store"))
    with monkeypatch.context() as patch:
        patch.setattr(blockfile, "VERSION", 2)
        put(store, "/f", b"x")
    with pytest.raises(OSError, match=r"format version 2.*upgrade"):
        contents(store)
    sqlite3.connect(folder / "namespace.db").execute("PRAGMA user_version = 3")
    with pytest.raises(blockstore.Incompatible, match=r"namespace\.db has format version 3"):
        open_embedded(folder)
    (folder / "volume.json").write_text(json.dumps({"minimr_volume": 4}))
    with pytest.raises(blockstore.Incompatible, match="format version 4"):
        open_embedded(folder)


def test_a_full_disk_does_not_bar_a_removal(store, monkeypatch):
    put(store, "/f", b"x")
    delete = (tree := store.link.names.tree).delete

    def needing_room(*arguments):
        if Path("home/store/reserve").exists():
            raise OSError(errno.ENOSPC, "full")
        delete(*arguments)

    monkeypatch.setattr(tree, "delete", needing_room)
    store.delete("/f")
    assert (contents(store), block_files()) == ({}, [])
