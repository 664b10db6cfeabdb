"""Timing whole processes side by side, and printing what was found as Markdown."""

import argparse
import compileall
import contextlib
import dataclasses
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import platformdirs
import psutil

HERE = Path(__file__).parent
MINIMR = str(Path(sys.executable).with_name("minimr"))
_LONG_S = 20  # a run this long is steady enough to be made once


@dataclasses.dataclass
class Bench:
    folder: Path
    peers_python: str
    scale: float
    repeats: int

    def input(self, maker, share=1.0, suffix=".txt"):
        """The file that `maker` writes. It is kept for later runs."""
        path = self.folder / f"{maker.__name__}-{self.scale * share:g}{suffix}"
        if not path.exists():
            maker(draft := path.with_suffix(".draft"), self.scale * share)
            draft.rename(path)
        return path

    def output(self, name):
        return self.folder / "output" / name

    def peer(self, program, path):
        return [self.peers_python, HERE / "peers.py", program, path]

    def race(self, commands, before_each_round=lambda: None):
        """The median seconds of each named command, run in turn. Its output path is appended."""
        times = {name: [] for name in commands}
        for _ in range(self.repeats):
            before_each_round()
            for name, command in commands.items():
                if max(times[name], default=0) < _LONG_S:
                    times[name].append(self.time(name, command))
        return {name: statistics.median(seconds) for name, seconds in times.items()}

    def time(self, name, command, watch=None):
        """`watch` is called over and over with the processes of the run."""
        shutil.rmtree(self.output(name), ignore_errors=True)
        self.output(name).unlink(missing_ok=True)
        self.output(name).parent.mkdir(exist_ok=True)
        self._warm(command)
        os.sync()  # or this run would pay for writing out what the last one left
        started = time.perf_counter()
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        process = psutil.Popen([*command, self.output(name)], **streams, text=True)
        if watch:
            threading.Thread(target=_keep_watching, args=(process, watch), daemon=True).start()
        _, errors = process.communicate()
        seconds = time.perf_counter() - started
        if process.returncode:
            raise SystemExit(f"{name} failed:\n{errors}")
        print(f"{name}: {seconds:.2f} s", file=sys.stderr)
        return seconds

    def _warm(self, command):
        """Read its input, or the first of a row might be the only one to wait for the disk."""
        for path in command:
            if isinstance(path, Path) and self.folder in path.parents:
                for file in filter(Path.is_file, [path, *path.rglob("*")]):
                    with file.open("rb") as content, open(os.devnull, "wb") as nowhere:
                        shutil.copyfileobj(content, nowhere, 1 << 20)

    def time_and_memory(self, name, command):
        """Seconds, and the most that any one process had resident, in MB."""
        peaks = [0]
        seconds = self.time(name, command, lambda family: peaks.extend(map(_peak_kb, family)))
        return seconds, max(peaks) / 1024

    def lines(self, name):
        parts = self.output(name).glob("part-*")
        return sorted(line for part in parts for line in part.read_bytes().splitlines())

    def check(self, names, against):
        expected = self.lines(against)
        for name in names:
            if not expected or self.lines(name) != expected:
                raise SystemExit(f"WRONG: the answer of {name} is not that of {against}")


def from_command_line(description, suites):
    """The bench, and those of the suites that were named."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; default: all")
    parser.add_argument("--peers-python", default=sys.executable, help="has requirements.txt")
    parser.add_argument("--data", type=Path, default=platformdirs.user_cache_path("minimr-bench"))
    parser.add_argument("--scale", type=float, default=1, help="of the inputs; 0.1 is quick")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no benchmark is named {unknown.pop()}")
    # pip compiles what it installs, but neither an editable package nor these programs.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.pop("PYTHONUNBUFFERED", None)  # which would slow every script that prints
    for package in HERE.parent.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)
    options.data.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data.absolute(), options.peers_python, options.scale, options.repeats)
    return bench, [suites[name] for name in options.suites or suites]


def _keep_watching(process, watch):
    while process.returncode is None:
        with contextlib.suppress(psutil.Error, OSError):
            watch([process, *process.children(recursive=True)])
        time.sleep(0.05)


def _peak_kb(process):
    """The kernel's own high-water mark, which no short spike can slip past."""
    _, _, rest = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) if rest else 0


def job(name, path, *options):
    return [MINIMR, "run", f"{HERE}/jobs.py:{name}", path, *options, "-o"]


def row(measure, ours, theirs="", result=""):
    print(f"| {measure} | {ours} | {theirs} | {result} |", flush=True)


def compare(workload, seconds, times, peers):
    fastest = min(peers, key=times.get)
    theirs = ", ".join(f"{peer} {times[peer]:.2f} s" for peer in peers)
    row(workload, f"{seconds:.2f} s", theirs, f"{times[fastest] / seconds:.2f}x {fastest}")
