"""Jobs and learners with their input and output in the store."""

import gzip
from pathlib import Path

import pytest
from support import RECORDS, WORDS, blobs, contents, folder_bytes, inline, put, write, write_table

import blockstore
import minimr
from minimr import ml
from minimr.inputs import listing, splits

TEXT = "".join(f"é{n} word\r\n" for n in range(40))


@pytest.mark.parametrize("stored, split", [(7, 7), (7, 20), (50, 12), (64, None)])
def test_records_that_cross_blocks_are_read_once(store, run, stored, split):
    put(store, "/in", TEXT.encode(), block_size=stored, compress=True)
    assert list(run(RECORDS, "bs:///in", block_size=split)) == list(
        inline(RECORDS, write("in", TEXT))
    )


def test_splits_follow_blocks_and_carry_their_hosts(store):
    put(store, "/in", b"x" * 25, block_size=10)
    (file,) = listing.list_files("bs:///in", Path())

    def cut(size):
        return [chunk for (chunk,) in splits.cut([splits.Chunk(file)], size, lambda file: True)]

    assert [chunk.start for chunk in cut(7)] == [0, 5, 10, 15, 20]
    assert [(chunk.start, chunk.hosts) for chunk in cut(24)] == [
        (0, ("localhost",)),
        (20, ("localhost",)),
    ]


def test_output_is_what_a_local_folder_gets_and_replaces_as_safely(store):
    put(store, "/in/a.gz", gzip.compress(TEXT.encode()))
    inline(WORDS, "bs:///in/*.gz", "bs:///out", reducers=2)
    inline(WORDS, "bs:///in", "local", reducers=2)
    expected = {f"/out/{name}": data for name, data in folder_bytes("local").items()}
    assert contents(store, "/out") == expected | {"/out": None}
    for output, options, message in [
        ("bs:///out", {}, "--overwrite"),
        ("bs:///in", {"overwrite": True}, "did not write a.gz"),
    ]:
        with pytest.raises(minimr.OutputError, match=message):
            inline(WORDS, "bs:///in", output, **options)
    with pytest.raises(minimr.OutputError, match="holds the input"):
        inline(WORDS, "bs:///out", "bs:///out", overwrite=True)
    result = inline(WORDS, "bs:///in", "bs:///out", overwrite=True, output_format="pairs")
    assert dict(result)["word"] == 40 and len(contents(store, "/out")) == 3


def test_output_that_fails_halfway_leaves_the_old(store, monkeypatch):
    inline(WORDS, write("in", TEXT), "bs:///out")
    before = contents(store)

    def fail(*arguments):
        assert contents(store) == before
        raise blockstore.Unavailable("no more")

    monkeypatch.setattr("minimr.outputs.publish._manifest", fail)
    with pytest.raises(minimr.OutputError, match="no more"):
        inline(WORDS, "in", "bs:///out", overwrite=True, reducers=3)
    assert (contents(store), store.status().nodes[0].blocks) == (before, 2)


def test_learning(store):
    x, y = blobs()
    put(store, "/table", Path(write_table("in", x, y)).read_bytes(), block_size=9000)
    model = ml.NaiveBayes().fit("bs:///table", "y", runner="inline")
    for overwrite in False, True:
        model.save("bs:///model", overwrite)
    assert (ml.load("bs:///model").predict(x) == ml.NaiveBayes().fit(x, y).predict(x)).all()
    assert ml.stratify("bs:///table", "bs:///groups", label="y", runner="inline").rows == 600


def test_a_relative_home_is_the_same_store_in_a_tasks_own_folder(store, run, monkeypatch):
    put(store, "/in", b"a")
    monkeypatch.setenv("MINIMR_HOME", "home")
    assert dict(run(WORDS, "bs:///in", files=write("sent", ""))) == {"a": 1}
