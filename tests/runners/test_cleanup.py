"""However a run ends, no process and no file stays."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support import MINIMR, command, is_alive, wait_for, write

JOB = """
import os, re, subprocess, time
import minimr

def work(path, line):
    if line == "quick":
        return
    child = subprocess.Popen(["sleep", "1000"]).pid
    # A daemon: orphaned, and in a session of its own.
    start = "s.Popen(['sleep', '1000'], stdout=s.DEVNULL, start_new_session=True)"
    start = f"import subprocess as s; print({start}.pid)"
    daemon = int(subprocess.check_output([os.sys.executable, "-c", start]))
    with open("pids.tmp", "w") as pids:
        print(os.getppid(), os.getpid(), child, daemon, file=pids)
    os.rename("pids.tmp", "pids")
    if line == "fail":
        raise ValueError
    if line == "hang":
        re.match("(a*)*b", "a" * 100)

job = minimr.Job(map=work)
"""


def start(line):
    arguments = [
        "run",
        write("job.py", JOB),
        write("in", line),
        "-o",
        "out",
        "--scratch",
        "scratch",
    ]
    driver = subprocess.Popen(
        [MINIMR, *arguments, "--retries", "0"], stderr=subprocess.PIPE, text=True
    )
    wait_for(Path("pids").exists)
    return driver, list(map(int, Path("pids").read_text().split()))


def leftovers():
    return sorted(set(os.listdir()) - {"in", "job.py", "pids", "scratch"}) + os.listdir("scratch")


@pytest.mark.parametrize(("line", "status", "files"), [("succeed", 0, ["out"]), ("fail", 1, [])])
def test_after_the_job_ends(line, status, files):
    driver, pids = start(line)
    driver.communicate()
    assert driver.returncode == status
    assert not any(map(is_alive, pids))
    assert leftovers() == files


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_after_a_signal(number):
    # A shell's background job, as this may be, hands down an ignored SIGINT.
    before = signal.signal(number, signal.SIG_DFL)
    driver, pids = start("hang")
    signal.signal(number, before)
    driver.send_signal(number)
    _, errors = driver.communicate()
    assert driver.returncode == 128 + number
    assert "Traceback" not in errors
    assert not any(map(is_alive, pids))
    assert leftovers() == []


def test_after_kill_9_processes_go_at_once_and_files_on_the_next_run():
    driver, pids = start("hang")
    assert command("wordcount", "in", "--scratch", "scratch").returncode == 0
    assert len(leftovers()) == 2  # a live job's scratch and staging are left alone
    for process in [psutil.Process(driver.pid), *map(psutil.Process, pids)]:
        assert process.net_connections("all") == []
    driver.kill()
    driver.communicate()
    wait_for(lambda: not any(map(is_alive, pids)))
    assert command("wordcount", "in", "--scratch", "scratch").returncode == 0
    assert leftovers() == []


def test_a_worker_and_its_children_go_even_if_the_agent_is_killed_too():
    driver, (agent, worker, child, daemon) = start("hang")
    driver.send_signal(signal.SIGSTOP)
    os.kill(agent, signal.SIGKILL)
    os.kill(daemon, signal.SIGKILL)
    driver.kill()
    driver.communicate()
    wait_for(lambda: not is_alive(worker) and not is_alive(child))
