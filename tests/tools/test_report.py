import json
import os
import shutil
import subprocess
import time
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support import WORDS, command, first_time, inline, write

import minimr
from minimr.tools import history

HOSTILE = "</pre><script>document.title = 'run'</script><img src=x>"


@pytest.fixture(autouse=True)
def own_history(store):
    pass


def busy(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


class Eventful(minimr.Job):
    def map(self, path, line):
        minimr.task().count(HOSTILE)
        yield HOSTILE if int(line) % 2 else line, 1

    def teardown(self):
        busy(0.1)
        print("task", minimr.task().split, HOSTILE)
        if first_time("struck"):
            raise OSError

    reduce = minimr.Sum


@pytest.fixture
def page(run):
    numbers = write("in", "".join(f"{n}\n" for n in range(40_000)))
    run(Eventful, numbers, reducers=2, block_size=100_000, profile=True)
    assert command("report", "-o", "job.html").returncode == 0
    return Path("job.html").absolute()


def test_what_is_recorded(page):
    record = history.load()
    mapping, reducing = record.phases
    assert sorted(span.fate for span in mapping.spans) == ["done"] * 3 + ["failed"]
    assert all(span.log == f"task {span.task} {HOSTILE}\n" for span in mapping.spans)
    ((key, estimate),) = mapping.keys
    assert key == repr(HOSTILE) and 18_000 < estimate < 22_000
    assert sum(partition.pairs_out for partition in reducing.partitions) == 20_001
    assert record.profile[f"busy (test_report.py:{busy.__code__.co_firstlineno})"] > 0
    assert json.loads(command("report", "--json").stdout)["counters"] == {HOSTILE: 40_000}
    assert Path("home/history").stat().st_mode & 0o077 == 0


def test_a_profile_sees_a_mapper_whose_calls_are_short(run):
    def light(path, line):
        yield len(line.split()), 1

    profile = run(
        minimr.Job(map=light), write("in", "a b c " * 9 + "\n" * 600_000), profile=True
    ).profile
    assert sum(seconds for name, seconds in profile.items() if "light" in name) > 0.05 * sum(
        profile.values()
    )


def test_keys_and_logs_stay_text(page):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page.read_text())
    assert tags.isdisjoint({"script", "img", "link"})
    assert sum(HOSTILE in text for text in texts) == 6  # the key, the counter and four logs


@pytest.mark.extras
def test_in_a_browser(page):
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --dump-dom"
    flags += " --disable-component-update --user-data-dir=browser --proxy-server=127.0.0.1:1"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    shown = subprocess.check_output([shutil.which("chromium"), *flags.split(), page.as_uri()])
    assert b"<title>Eventful on in</title>" in shown and b"<script" not in shown
    assert shown.count(b"<rect") == 6


def test_the_history_is_bounded_and_can_be_left_out(monkeypatch, run):
    monkeypatch.setattr(history, "MAX_JOBS", 3)
    ids = [inline(WORDS, write("in", "a")).id for _ in range(5)]
    assert inline(WORDS, "in", history=False).id is None and history.ids() == ids[:1:-1]
    run(minimr.Job(map=lambda path, line: print("x" * 100_000, "end")), "in")
    (span,) = history.load().phases[0].spans
    assert len(span.log) == 8_000 and span.log.endswith("end\n")
    assert "has no job 1" in command("report", "1").stderr


def test_one_damaged_record_leaves_the_rest_of_the_history():
    good, bad = (inline(WORDS, write("in", "a")).id for _ in range(2))
    (history.folder_of(bad) / "job.json").write_text('{"minimr_hist')
    listed = command("history").stdout
    assert good in listed and bad not in listed
