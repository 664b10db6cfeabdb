"""The ways in which a job's code, or its worker, can go wrong."""

import ctypes
import glob
import os
import re
import resource
import signal
import sys
import threading
import time
import uuid

import pyarrow as pa
import pytest
from support import WORDS, first_time, folder_bytes, gather, inline, is_alive, write

import minimr


class Unpicklable(Exception):
    def __init__(self):
        super().__init__("cannot travel")
        self.lock = threading.Lock()


def throw(error):
    raise error


def hold_the_gil():
    re.match("(a*)*b", "a" * 100)


FAULTS = {
    "raises": (lambda: 1 / 0, "ZeroDivisionError"),
    "stops iteration": (lambda: next(iter(())), "map failed: StopIteration"),
    "unpicklable": (lambda: throw(Unpicklable()), "Unpicklable: cannot travel"),
    "interrupts": (lambda: throw(KeyboardInterrupt()), "KeyboardInterrupt"),
    "sys.exit": (lambda: sys.exit(0), "SystemExit"),
    "os._exit": (lambda: os._exit(0), "exited with status 0"),
    "segfault": (lambda: ctypes.string_at(0), "SIGSEGV"),
    "killed": (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL.*out of memory"),
    "sleeps": (lambda: time.sleep(1000), "no progress for 1.5 s"),
    "holds the GIL": (hold_the_gil, "no progress for 1.5 s"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_ends_in_a_named_error_at_its_record(run, name):
    fault, message = FAULTS[name]

    def faulty(path, line):
        if line == "bad":
            fault()
        return [(line, 1)]

    write("in", "good\nbad\ngood\n")
    with pytest.raises(minimr.JobError, match=message) as caught:
        run(
            minimr.Job(map=faulty),
            "in",
            retries=1,
            task_timeout=1.5 if "progress" in message else 60,
        )
    report = str(caught.value)
    assert "in in, line 2 (byte 5)\n  record: 'bad'" in report
    assert ("in faulty" in report) == (name not in ("os._exit", "killed"))
    assert os.path.dirname(minimr.__file__) + os.sep not in report
    assert dict(run(WORDS, "in")) == {"good": 2, "bad": 1}  # the cluster is none the worse


def test_a_failure_in_reduce_names_the_key(run):
    job = minimr.Job(map=WORDS.map, reduce=lambda word, ones: [(word, 1 / (word != "c"))])
    with pytest.raises(minimr.JobError, match=r"(?s)reduce failed: Zero.*at key 'c'.*test_faults"):
        run(job, write("in", "a b c d e"))


def test_inline_keeps_the_original_exception_for_a_debugger():
    with pytest.raises(minimr.JobError) as caught:
        inline(minimr.Job(map=lambda path, line: 1 / 0), write("in", "a"))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("phase", ["map", "reduce"])
@pytest.mark.parametrize("fault", ["raises", "killed", "frozen", "agent killed"])
def test_a_passing_fault_changes_neither_bytes_nor_counters(run, phase, fault):
    class Flaky(minimr.Job):
        def map(self, path, line):
            minimr.task().count("lines")
            yield int(line) % 5, minimr.task().rng.random()

        def reduce(self, key, values):
            minimr.task().count("keys")
            yield key, sum(values)

        def teardown(self):  # when all its work is done
            if minimr.task().phase == phase and first_time("struck"):
                if fault == "raises":
                    raise OSError("a passing fault")
                victim = os.getppid() if fault == "agent killed" else os.getpid()
                os.kill(victim, signal.SIGSTOP if fault == "frozen" else signal.SIGKILL)
                time.sleep(1000)

    write("in", "".join(f"{n}\n" for n in range(100)))
    options = {"block_size": 50, "reducers": 3, "task_timeout": 2}
    hit, clean = run(Flaky, "in", "hit", **options), run(Flaky, "in", "clean", **options)
    assert hit.stats.retries > 0
    assert hit.counters == clean.counters == {"keys": 5, "lines": 100}
    assert folder_bytes("hit") == folder_bytes("clean")


def test_slow_but_steady_work_is_no_timeout(run):
    job = minimr.Job(map=lambda path, line: time.sleep(0.1))
    assert run(job, write("in", "x\n" * 25), task_timeout=1.5, retries=0).stats.records == 25


def test_a_failure_stops_the_other_tasks_at_once(run):
    def sleep_or_fail(path, line):
        if line == "sleep":
            write("sleeper.tmp", str(os.getpid()))
            os.rename("sleeper.tmp", "sleeper")
            time.sleep(1000)
        while not os.path.exists("sleeper"):
            time.sleep(0.01)
        raise ValueError

    with pytest.raises(minimr.JobError, match="ValueError"):
        run(minimr.Job(map=sleep_or_fail), write("in", "sleep\nfail\n"), block_size=6)
    with open("sleeper") as sleeper:
        assert not is_alive(int(sleeper.read()))


@pytest.mark.parametrize("damage", [os.unlink, lambda path: write(path, "garbage" * 20)])
def test_lost_map_output_is_remade_and_reducers_agree_on_it(damage):
    class Flighty(minimr.Job):
        def map(self, path, line):
            token = uuid.uuid4().hex
            return [(key, token) for key in range(30)]

        def setup(self):
            task = minimr.task()
            if (task.phase, task.split) == ("reduce", 1) and first_time("struck"):
                damage(*glob.glob("scratch/.minimr-*/stage-0/0-*"))

        reduce = staticmethod(gather)

    result = minimr.run(
        Flighty, write("in", "a"), scratch="scratch", reducers=3, workers=1, retries=0
    )
    assert result.stats.retries == 3  # the map, the reducer that missed it and the one before
    assert len(dict(result)) == 30
    assert len({token for _, (token,) in result}) == 1


def test_a_full_disk_is_named():
    def fill(path, line):
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        return [(n, os.urandom(1000)) for n in range(1000)]

    with pytest.raises(minimr.OutputError, match=r"cannot write in .*scratch.*File too large"):
        minimr.run(minimr.Job(map=fill), write("in", "a"), scratch="scratch")
    assert os.listdir("scratch") == []


def test_what_a_job_prints_goes_to_standard_error(capsys):
    def noisy(path, line):
        print("from Python")
        os.write(1, b"from C\n")
        yield line, sys.stdin.read()

    assert list(minimr.run(minimr.Job(map=noisy), write("in", "a"))) == [("a", "")]
    assert capsys.readouterr() == ("", "from Python\nfrom C\n")


def test_workers_are_separate_warm_and_single_threaded(run):
    def describe(path, line):
        time.sleep(0.2)
        yield os.getpid(), (pa.cpu_count(), os.environ["OPENBLAS_NUM_THREADS"])

    job, lines = minimr.Job(map=describe), write("in", "x\n" * 10)
    first, second = (dict(run(job, lines, block_size=2)) for _ in range(2))
    assert first == second
    assert list(first.values()) == [(1, "1")] * 2
    assert os.getpid() not in first
