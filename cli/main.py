"""The entry point: the commands, and how errors and signals end them."""

import os
import signal
import sys
from types import FrameType
from typing import Annotated

import typer
from minimr.cli import jobs

import minimr

app = typer.Typer(
    help="MapReduce in Python, on every core, for data larger than memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(jobs.wordcount)
app.command()(jobs.run)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"minimr {minimr.__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _exit_tidily(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)


def main() -> None:
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, _exit_tidily)
    try:
        app(prog_name="minimr")
    except minimr.MinimrError as error:
        print(f"minimr: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, minimr.UsageError) else 1)
    except OSError as error:
        print(f"minimr: {error}", file=sys.stderr)
        # Standard output may be the cause, and would fail again when it is flushed at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
