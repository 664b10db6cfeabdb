"""Workers that do not share the driver's disk, and the command line's way to an engine."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import WORDS, command, inline, need_lab, write

import minimr
from minimr.engines import pieces
from minimr.inputs.listing import File
from minimr.inputs.splits import Chunk
from minimr.tasks.spec import Task


@pytest.mark.parametrize("engine", ["spark", "dask"])
def test_a_missing_extra_says_how_to_get_it(engine, monkeypatch):
    for module in "pyspark.sql", "distributed":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(minimr.UsageError, match=rf"pip install 'minimr\[{engine}\]'"):
        minimr.run(WORDS, write("in", "a"), cluster=f"{engine}:local")


def test_an_output_that_came_out_differently_is_refused():
    result = inline(WORDS, write("in", "a b"))
    task = Task("reduce", 0, 0, (Chunk(File("step 1, part 0", "made", 0, stamp="1")),), None)
    paths = pieces.put_together(task, pieces.take_apart(result.parts[0], "made", 1), Path())
    assert Path(paths["made"]).read_bytes() == Path(result.parts[0]).read_bytes()
    with pytest.raises(minimr.JobError, match="part 0 was lost, and came out differently"):
        pieces.put_together(task, pieces.take_apart(result.parts[0], "made", 2), Path())


@pytest.mark.extras
def test_spark_from_the_command_line(monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    done = command("wordcount", write("in", "b a b"), "--cluster", "spark:local[2]")
    assert done.stdout == "a\t1\nb\t2\n"


@pytest.mark.extras
@pytest.mark.hosts
def test_a_dask_worker_that_cannot_see_a_folder():
    from distributed import Client, LocalCluster

    need_lab()
    (private := Path("private").absolute()).mkdir()
    options = {"n_workers": 0, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options) as scheduler, Client(scheduler) as client:
        hidden = f'mount -t tmpfs -o ro none {private}; exec "$@"'
        worker = sys.executable, "-m", "dask", "worker", scheduler.scheduler_address
        flags = "--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--nthreads=2"
        with subprocess.Popen(
            ["unshare", "-m", "sh", "-ec", hidden, "sh", *worker, *flags]
        ) as blind:
            try:
                with pytest.raises(minimr.InputError, match=r"worker on .* cannot read private/in"):
                    minimr.run(WORDS, write("private/in", "a"), cluster=client)
                with pytest.raises(minimr.OutputError, match="cannot write private/out"):
                    minimr.run(WORDS, write("in", "b a b"), "private/out", cluster=client)
                address = f"dask:{scheduler.scheduler_address}"
                done = command("wordcount", "in", "--cluster", address, "--scratch", private)
                assert done.stdout == "a\t1\nb\t2\n"
            finally:
                blind.kill()
