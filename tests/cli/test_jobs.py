import os
import pty
import subprocess
import sys
from collections import Counter

import pytest
from support import MINIMR, command, inline, output_text, write

from minimr.cli import words


def test_a_word_is_what_str_split_gives():
    every = [chr(code) for code in range(0x3100)] + ["😀", "\ufeff"]
    text = "".join(f"a{letter}b {letter}{letter}c{letter}\n" for letter in every)
    assert dict(inline(words.COUNT, write("in", text))) == Counter(text.split())


def test_results_go_to_standard_output_and_the_summary_to_standard_error():
    done = command("wordcount", "-", write("in", "b c"), input="b a\n")
    assert (done.returncode, done.stdout) == (0, "a\t1\nb\t2\nc\t1\n")
    assert done.stderr.startswith("Read 2 records (7 bytes) and wrote 3 pairs in")
    assert "\x1b" not in done.stderr


def test_top_is_in_order_with_ties_by_word():
    write("in", "e d c b a\nd b z z z")
    done = command("wordcount", "in", "--top", 4, "--reducers", 3, "--block-size", 4, "-o", "out")
    assert (done.stdout, output_text("out")) == ("", "z\t3\nb\t2\nd\t2\na\t1\n")


def test_csv_on_standard_output_has_one_header():
    done = command("wordcount", write("in", "a"), "--reducers", 3, "--output-format", "csv")
    assert done.stdout == "key,value\na,1\n"


def test_pipes():
    script = f"seq 200000 > n; {MINIMR} wordcount <(cat n) /dev/stdin -q < n | head -1"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (done.stdout.split("\t")[1], done.stderr) == ("2\n", "")


def test_a_terminal_gets_live_progress():
    reader, terminal = pty.openpty()
    arguments = [MINIMR, "wordcount", write("in", "a b"), "-o", "out"]
    with subprocess.Popen(arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        while b"shuffled" not in shown:
            shown += os.read(reader, 4096)
    os.close(reader)
    assert all(part in shown for part in (b"map", b"reduce", b"100%", b"1/1 tasks"))


JOBS = """
import minimr
class Base(minimr.Job):
    def map(self, path, row):
        minimr.task().count("rows")
        yield row["x"], minimr.task().params
class Broken(Base):
    def map(self, path, line):
        yield line, int(line)
other = minimr.Job()
"""


def test_run_takes_a_name_params_and_csv_options():
    options = ["--param", "n=1", "--param", "s=a=b", "--separator", "tab", "--columns", "x,y"]
    done = command("run", write("jobs.py", JOBS) + ":Base", write("in", "1\t2\n"), *options)
    assert done.stdout == '1\t{"n": 1, "s": "a=b"}\n'
    assert "  rows: 1\n" in done.stderr


def test_a_failure_shows_only_the_users_traceback():
    done = command("run", write("jobs.py", JOBS) + ":Broken", write("in", "1\n[bold]x\n"))
    assert (done.returncode, done.stdout) == (1, "")
    assert "in in, line 2 (byte 2)\n  record: '[bold]x'" in done.stderr
    assert "yield line, int(line)" in done.stderr
    assert done.stderr.count('File "') == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wordcount missing", "cannot read missing"),
        ("wordcount in --block-size huge", "a size such as"),
        ("wordcount in --workers 0", "workers must be"),
        ("wordcount in --output-format parquet", "name a folder with -o"),
        ("wordcount in --scratch in", "cannot write in in"),
        ("run jobs.py in", "several jobs (Broken, other)"),
        ("run jobs.py:Absent in", "no job named Absent"),
        ("run absent.py in", "cannot read the job file"),
        ("run in in", "SyntaxError"),
        ("run jobs.py:Base in --param n", "NAME=VALUE"),
    ],
)
def test_bad_usage_gets_a_plain_message(arguments, message):
    write("jobs.py", JOBS)
    write("in", "not Python at all")
    done = command(*arguments.split())
    assert done.returncode in (1, 2)
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_driver_does_not_import_arrow_or_numpy():
    code = (
        "import sys, minimr.cli.app; minimr.run(minimr.cli.words.COUNT, 'in'); print(*sys.modules)"
    )
    write("in", "a")
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "minimr.plan" in loaded
    assert not {"numpy", "pyarrow", "rich", "fsspec"} & set(loaded)
