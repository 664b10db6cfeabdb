"""The entry point, and how errors and signals end a command."""

import contextlib
import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType

import minimr
from blockstore.errors import explained

_WITH_JOBS = "wordcount", "run", "stream", "check", "train", "evaluate", "predict", "stratify"


def _exit_tidily(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)


@contextlib.contextmanager
def ending_tidily() -> Iterator[None]:
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as it is under nohup
            signal.signal(number, _exit_tidily)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name, in an ASCII locale
    try:
        try:
            yield
        except minimr.MinimrError as error:
            _fail(error, f"minimr: {error}", 2 if isinstance(error, minimr.UsageError) else 1)
        except OSError as error:
            try:
                sys.stdout.flush()
            except OSError:  # it is the cause, and would fail again at exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            _fail(error, f"minimr: {explained(error)}", 1)
    except KeyboardInterrupt as error:
        _fail(error, "", 128 + signal.SIGINT)
    finally:
        gc.freeze()  # or the collector would walk every loaded module at exit


def _fail(error: BaseException, message: str, status: int) -> None:
    for line in filter(None, [message, *getattr(error, "__notes__", [])]):
        print(line, file=sys.stderr)
    sys.exit(status)


def _early_cluster(arguments: list[str]) -> minimr.Cluster | None:
    """None unless the arguments say plainly which; then the command opens what it needs."""
    flags = [argument.partition("=")[0] for argument in arguments]
    if "--cluster" not in flags:
        return minimr.Cluster()
    if flags.count("--cluster") == arguments[:-1].count("--cluster") == 1:
        hosts = arguments[arguments.index("--cluster") + 1]
        if os.path.isfile(hosts) and {"--workers", "--help", "-h"}.isdisjoint(flags):
            return minimr.Cluster(hosts=hosts)
    return None


def main() -> None:
    # Or loading NumPy would start a thread for each core, while the workers need them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = sys.argv[1:]
    command = arguments[0] if arguments else ""
    with ending_tidily(), contextlib.ExitStack() as closing:
        # A worker takes about as long to start as the command line takes to load and parse.
        cluster = _early_cluster(arguments) if command in _WITH_JOBS else None
        if cluster:
            closing.callback(cluster.close)
        from minimr.cli import stream
        from minimr.cli.app import app

        if command == "stream":
            arguments = stream.joined(arguments)
        app(arguments, prog_name="minimr", obj=cluster)
