import os
from pathlib import Path

import fsspec
import pytest
from support import WORDS, folder_bytes, inline, output_text, write

import minimr

FAILS = minimr.Job(map=lambda path, line: 1 / 0)
MUST_NOT_RUN = minimr.Job(map=lambda path, line: pytest.fail("work began"))


@pytest.fixture(autouse=True)
def some_input(in_tmp_path):
    write("in", "a b a")


def test_output_is_parts_and_a_marker_and_nothing_else(run):
    run(WORDS, "in", "new/out", reducers=2)
    assert sorted(os.listdir("new/out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert sorted(os.listdir()) == ["in", "new"]


def test_a_failed_job_leaves_no_output(run):
    with pytest.raises(minimr.JobError):
        run(FAILS, "in", "new/out")
    assert os.listdir() == ["in"]


def test_old_output_stays_until_the_new_is_complete():
    inline(WORDS, "in", "out", reducers=3)
    old = folder_bytes("out")
    with pytest.raises(minimr.OutputError, match="--overwrite"):
        inline(MUST_NOT_RUN, "in", "out")
    with pytest.raises(minimr.JobError):
        inline(FAILS, "in", "out", overwrite=True)
    assert folder_bytes("out") == old
    inline(WORDS, write("in", "z"), "out", overwrite=True)
    assert output_text("out") == "z\t1\n"
    assert sorted(os.listdir()) == ["in", "out"]


def test_old_output_comes_back_if_the_swap_is_interrupted(monkeypatch):
    inline(WORDS, "in", "out")
    old, rename = folder_bytes("out"), Path.rename

    def interrupted(source, target):
        if source.name == "output":
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        inline(WORDS, write("in", "z"), "out", overwrite=True)
    assert folder_bytes("out") == old


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "part-00007", "part-00000", "_SUCCESS"])
def test_overwrite_spares_what_minimr_did_not_write(name):
    inline(WORDS, "in", "out")
    write(f"out/{name}", "someone's work")
    with pytest.raises(minimr.OutputError, match="minimr did not write"):
        inline(MUST_NOT_RUN, "in", "out", overwrite=True)


def test_a_file_added_while_the_job_runs_is_spared():
    inline(WORDS, "in", "out")
    meddles = minimr.Job(map=lambda path, line: [(write("out/notes", "mine"), None)])
    with pytest.raises(minimr.OutputError, match="did not write notes"):
        inline(meddles, "in", "out", overwrite=True)
    assert Path("out/notes").read_text() == "mine"


@pytest.mark.parametrize("source", ["out", "out/part-00000", "link"])
def test_overwrite_spares_the_input(source):
    inline(WORDS, "in", "out")
    os.symlink("out/part-00000", "link")
    with pytest.raises(minimr.OutputError, match="holds the input"):
        inline(MUST_NOT_RUN, source, "out", overwrite=True)


@pytest.mark.parametrize("output", ["in", "in/below", ".", ""])
def test_an_impossible_output_is_refused_before_work(output):
    with pytest.raises(minimr.OutputError):
        inline(MUST_NOT_RUN, "in", output, overwrite=True)


def test_an_empty_folder_may_be_filled():
    os.mkdir("out")
    inline(WORDS, "in", "out")
    assert output_text("out") == "a\t2\nb\t1\n"


def test_an_object_store_gets_the_marker_last_and_is_never_overwritten(run, monkeypatch):
    store = fsspec.filesystem("memory")
    with monkeypatch.context() as patch:
        patch.setattr(type(store), "pipe_file", lambda *args: 1 / 0)
        with pytest.raises(minimr.OutputError, match="cannot write memory://counts"):
            run(WORDS, "in", "memory://counts")
    assert store.find("/counts") == []
    run(WORDS, "in", "memory://counts")
    assert store.cat("/counts/part-00000") == b"a\t2\nb\t1\n"
    assert store.exists("/counts/_SUCCESS")
    with pytest.raises(minimr.OutputError, match="cannot replace it safely"):
        run(WORDS, "in", "memory://counts", overwrite=True)


def test_a_result_in_scratch_reads_repeatedly_until_closed(run):
    with run(WORDS, "in", scratch="scratch") as result:
        assert dict(result) == dict(result) == {"a": 2, "b": 1}
        (folder,) = Path("scratch").iterdir()
        assert folder.stat().st_mode & 0o077 == 0
    assert os.listdir("scratch") == []
    with pytest.raises(minimr.UsageError, match="closed"):
        list(result)
