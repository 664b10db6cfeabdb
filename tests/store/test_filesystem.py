import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.tests import abstract
from support import contents

FRAME = pd.DataFrame({"n": range(1000), "word": ["é", "b"] * 500})


@pytest.fixture(autouse=True)
def own_store(store):
    pass


class TestFsspecsOwnSuite(
    abstract.AbstractFixtures,
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractPutTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
):
    @pytest.fixture
    def fs(self):
        return fsspec.filesystem("bs")

    @pytest.fixture
    def fs_path(self):
        return "/suite"


def test_pandas(store):
    FRAME.to_csv("bs:///a/f.csv.gz", index=False, storage_options={"block_size": 1000})
    FRAME.to_parquet("bs:///f.parquet")
    assert pd.read_csv("bs:///a/f.csv.gz").equals(FRAME)
    assert pd.read_parquet("bs:///f.parquet").equals(FRAME)
    assert len(store.locate("/a/f.csv.gz").blocks) > 1


def test_pyarrow():
    system = fsspec.filesystem("bs")
    pq.write_to_dataset(pa.table(FRAME), "/set", ["word"], filesystem=system)
    found = pq.read_table("/set", filesystem=system, filters=[("word", "=", "b")])
    assert sorted(found["n"].to_pylist()) == list(range(1, 1000, 2))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_duckdb(suffix):
    (database := duckdb.connect()).register_filesystem(fsspec.filesystem("bs"))
    for rows in 5, 10:  # the second replaces the first
        database.sql(f"copy (from range({rows})) to 'bs:///d/f.{suffix}'")
    assert database.sql(f"select sum(range) from 'bs:///d/*.{suffix}'").fetchall() == [(45,)]


def test_a_transaction_and_a_rename(store):
    system = fsspec.filesystem("bs")
    with system.transaction:
        system.pipe("/d/f", b"x")
        assert contents(store) == {}
    blocks = store.locate("/d/f").blocks
    system.mv("bs:///d", "bs:///e", recursive=True)
    assert store.locate("/e/f").blocks == blocks


def test_a_store_that_is_not_there_is_not_taken_for_an_empty_one():
    system = fsspec.filesystem("bs")
    for ask in system.exists, system.find, system.isdir:
        with pytest.raises(OSError, match="no such cluster"):
            ask("bs://nowhere/f")


def test_a_move_never_loses_a_file(store):
    system = fsspec.filesystem("bs")
    system.pipe({"/m/a1": b"1", "/m/a[1]": b"2", "/m/old/b": b"3"})
    before = contents(store)
    system.mv("/m/a*", "/m/")
    with pytest.raises(OSError, match="more than one move"):
        system.mv(["/m/a1", "/m/a[1]"], ["/m/a[1]", "/m/c"])
    assert (contents(store), system.cat("/m/a[1]")) == (before, b"2")
    system.mv(["/m/a[1]"], "/m/old/")
    system.mv("/m/*", "/m/old/", recursive=True)
    assert system.cat("/m/old/*") == {"/m/old/a1": b"1", "/m/old/a[1]": b"2", "/m/old/b": b"3"}
