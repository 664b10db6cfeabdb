"""Progress and summaries, on standard error. They are plain when that is no terminal."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import msgspec

import minimr

Report = Callable[[minimr.Progress], None]

_PLAIN_INTERVAL_S = 10.0


@contextlib.contextmanager
def progress(quiet: bool) -> Iterator[Report | None]:
    if quiet:
        yield None
    elif sys.stderr.isatty():
        with _live() as report:
            yield report
    else:
        yield _Plain()


def _title(now: minimr.Progress) -> str:
    return now.phase if now.steps == 1 else f"step {now.step}/{now.steps} {now.phase}"


@contextlib.contextmanager
def _live() -> Iterator[Report]:
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[tasks]}"),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=5,
    )
    rows: dict[str, bars.TaskID] = {}

    def report(now: minimr.Progress) -> None:
        title, tasks = _title(now), f"{now.tasks_done}/{now.tasks} tasks"
        if title not in rows or (not now.bytes_done and display.tasks[rows[title]].finished):
            rows[title] = display.add_task(title, total=now.bytes, tasks=tasks)
            display.start()
        display.update(rows[title], completed=now.bytes_done, tasks=tasks)

    try:
        yield report
    finally:
        if rows:
            display.stop()


class _Plain:
    """A line now and then, fit for a log."""

    def __init__(self) -> None:
        self._title = ""
        self._printed = self._began = time.monotonic()

    def __call__(self, now: minimr.Progress) -> None:
        moment = time.monotonic()
        if _title(now) != self._title:
            self._title, self._began = _title(now), moment
        elif moment - self._printed >= _PLAIN_INTERVAL_S and now.bytes_done:
            self._printed, rate = moment, now.bytes_done / (moment - self._began)
            say(
                f"{self._title}: {now.bytes_done / now.bytes:.0%}, {now.tasks_done}/{now.tasks} "
                f"tasks, {size(rate)}/s, {(now.bytes - now.bytes_done) / rate:.0f} s left"
            )


@contextlib.contextmanager
def transfer(total: int | None, quiet: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each further count of bytes."""
    if quiet or not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.DownloadColumn(binary_units=True), bars.TransferSpeedColumn()
    options: dict[str, Any] = {"refresh_per_second": 5, "redirect_stdout": False}
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=Console(stderr=True), **options
    ) as bar:
        row = bar.add_task("", total=total)
        yield lambda count: bar.advance(row, count)


def legible(text: str) -> str:
    """A name as one line of text, with nothing in it that a terminal would obey."""
    return text if text.isprintable() else repr(text)[1:-1]


def as_json(report: object) -> None:
    print(json.dumps(msgspec.to_builtins(report)))


def table(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> None:
    """The first `left` columns are text, and the rest are numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def literal(cell: str) -> Text:  # and so not markup
        return Text(legible(cell))

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, title in enumerate(header):
        grid.add_column(
            literal(title), justify="left" if number < left else "right", overflow="fold"
        )
    for row in rows:
        grid.add_row(*map(literal, row))
    console = Console(file=file, width=None if file.isatty() else 120)
    console.print(grid, "")


def summary(result: minimr.Result, output: str | None) -> None:
    stats = result.stats
    say(
        f"Read {counted(stats.records, 'record')} ({size(stats.input_bytes)}) and wrote "
        f"{counted(stats.pairs, 'pair')}{f' to {output}' if output else ''} in "
        f"{stats.seconds:.1f} s ({size(stats.input_bytes / stats.seconds)}/s)."
    )
    work = [
        counted(stats.map_tasks, "map task"),
        counted(stats.reduce_tasks, "reduce task"),
        counted(stats.workers, "worker")
        + f" on {counted(stats.hosts, 'host')}" * bool(stats.hosts),
        f"{size(stats.shuffled_bytes)} shuffled",
        *([counted(stats.spills, "spill")] if stats.spills else []),
        *([counted(stats.retries, "repeated task")] if stats.retries else []),
        *([f"{counted(stats.reused, 'task')} reused"] if stats.reused else []),
        *([f"{counted(stats.copies, 'slow task')} copied"] if stats.copies else []),
    ]
    say(f"{', '.join(work)}.")
    if placed := stats.node_local + stats.rack_local + stats.remote:
        say(
            f"Map tasks: {stats.node_local / placed:.0%} node-local, "
            f"{stats.rack_local / placed:.0%} rack-local, {stats.remote / placed:.0%} remote."
        )
    for name, count in result.counters.items():
        say(f"  {name}: {count:,}")


def profile(seconds: dict[str, float]) -> None:
    if total := sum(seconds.values()):
        rows = ([name, f"{spent:.2f}", f"{spent / total:.0%}"] for name, spent in seconds.items())
        table(sys.stderr, ["Function", "Seconds", "Share"], list(rows)[:15], left=1)


def warnings(result: minimr.Result, output: str | None) -> None:
    """What was in the input but is not in the result. Even --quiet says this."""
    left_out(result.stats.skipped_lines, result.stats.bad_records, f"{output}/_bad_records.jsonl")


def left_out(lines: int, bad_records: int, kept_in: str) -> None:
    if lines:
        say(f"Skipped {counted(lines, 'line')} that held a title or an empty row.")
    if bad_records:
        say(f"Set aside {counted(bad_records, 'bad record')} in {kept_in}.")


def say(line: str) -> None:
    print(line, file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    for unit in "bytes", "KB", "MB", "GB", "TB":
        if count < 1024 or unit == "TB":
            break
        count /= 1024
    return f"{count:.0f} bytes" if unit == "bytes" else f"{count:.1f} {unit}"


def when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
