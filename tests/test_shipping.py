"""Jobs reach the workers from wherever they were written."""

import importlib
import os
import subprocess
import sys
import threading

import pytest
from support import command, write

import minimr

SCRIPT = """
import dataclasses
import minimr
import helper
print("started")
@dataclasses.dataclass
class Word:
    text: str

SUFFIX = "?"
class Shout(minimr.Job):
    def map(self, path, line):
        yield 0, Word(helper.shout(line) + SUFFIX)
    def reduce(self, key, words):
        yield key, Word("".join(word.text for word in words if type(word) is Word))

"""
USE = """
first = minimr.run(Shout, "in", block_size=2)
SUFFIX = "!"
print(dict(first) == {0: Word("A?B?")}, dict(minimr.run(Shout, "in"))[0].text)
print(list(minimr.run(minimr.Job(map=lambda key, word: [(key, word.text)]), first)))
"""
PRINTED = "started\nTrue A!B!\n[(0, 'A?B?')]\n"


@pytest.fixture(autouse=True)
def project(in_tmp_path):
    write("in", "a\nb\n")
    write("code/helper/__init__.py", "from .loud import shout")
    write("code/helper/loud.py", "def shout(text): return text.upper()")


def test_a_script_with_no_main_guard_runs_once():
    write("random.py", "raise SystemExit('the current folder is not on the path')")
    done = subprocess.run(
        [sys.executable, write("code/s.py", SCRIPT + USE)], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (PRINTED, "")


def test_an_interactive_interpreter():
    typed = "import sys; sys.path.append('code')\n" + SCRIPT + USE
    done = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert done.stdout == PRINTED


def test_a_job_file_with_sibling_imports_runs_once():
    text = "job = Shout().then(minimr.Job(map=lambda key, word: [(None, word.text)]))"
    done = command("run", write("code/json.py", SCRIPT + text), "in", "--block-size", 2, "-q")
    assert (done.stdout, done.stderr) == ("A?B?\n", "started\n")


def test_warm_workers_follow_an_edited_module_and_the_environment(monkeypatch):
    monkeypatch.syspath_prepend("code")
    with minimr.Cluster(1) as cluster:
        for version in 1, 22:
            write(
                "code/edited.py",
                f"def read(path, line): yield {version}, __import__('os').getenv('V')",
            )
            monkeypatch.setenv("V", str(version))
            importlib.invalidate_caches()
            module = importlib.reload(importlib.import_module("edited"))
            assert dict(minimr.run(minimr.Job(map=module.read), "in", cluster=cluster)) == {
                version: str(version)
            }
    del sys.modules["edited"]


def test_a_job_that_cannot_travel_is_explained(run):
    lock = threading.Lock()
    with pytest.raises(minimr.UsageError, match=r"cannot be sent.*lock.*setup"):
        run(minimr.Job(map=lambda path, line: [(line, lock.locked())]), "in")


def test_a_module_that_workers_cannot_import_is_named(run, monkeypatch):
    monkeypatch.syspath_prepend("code")
    write(
        "code/picky.py",
        f"import os\nassert os.getpid() == {os.getpid()}\ndef read(path, line): pass",
    )
    with pytest.raises(minimr.JobError, match=r"(?s)could not load the job.*picky.py"):
        run(minimr.Job(map=importlib.import_module("picky").read), "in")
    del sys.modules["picky"]


def test_no_code_is_run_from_another_users_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    with pytest.raises(PermissionError, match="another user's"):
        minimr.bundles.Bundle().land(tmp_path, open)
