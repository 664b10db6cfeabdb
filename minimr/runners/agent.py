"""A host's agent. It starts workers, relays their messages, and outlives every one of them.

It runs none of the user's code, so nothing that a job does can keep it from cleaning up. Its
orders come on standard input, and when that closes, for any reason, it ends all its descendants.
"""

import codecs
import contextlib
import ctypes
import functools
import gc
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING

from blockstore import wire
from blockstore.errors import explained
from minimr.runners import messages
from minimr.runners.background import in_background
from minimr.runners.messages import (
    Answer,
    Assign,
    Discard,
    Exited,
    Heartbeat,
    Join,
    Load,
    Printed,
    Report,
    Spawn,
    Stop,
    Terminate,
)
from minimr.settings import WORKER_ENVIRONMENT

if TYPE_CHECKING:
    from minimr.runners.outpost import Outpost

_PR_SET_CHILD_SUBREAPER = 36
_DRAIN_S = 1.0  # a process that escaped its worker may hold a pipe open for ever
_STACK_DUMP_S = 0.2
_LOG_CHARACTERS = 8_000  # for each attempt
_ORPHAN_BEATS = 30  # with no word from the master, after which a host's agent ends


def main() -> None:
    gc.enable()
    if sys.platform == "linux":  # adopt orphans, so that a job's daemons can still be found
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _Agent().serve()


class _Agent:
    def __init__(self) -> None:
        self._master = wire.Sender(open(sys.stdout.fileno(), "wb"))  # noqa: SIM115 - for good
        self._workers: dict[int, _Worker] = {}
        self._outpost: Outpost | None = None
        self._quiet_beats, self._leaving = 0, threading.Lock()

    def serve(self) -> None:
        in_background(self._beat)
        in_background(self._watch_master)
        try:
            for order in wire.receive(_Heeded(self._heard), messages.ToAgent):  # type: ignore[arg-type]
                if isinstance(order, Stop):
                    break
                self._obey(order)
        except Exception as error:
            sys.stderr.write(f"{explained(error) if isinstance(error, OSError) else error}\n")
        finally:
            _end_descendants()
            for worker in self._workers.values():
                worker.watcher.join(_DRAIN_S)
            self._leave()

    def _obey(self, order: messages.ToAgent) -> None:
        match order:
            case Join():
                from minimr.runners import outpost

                self._outpost = outpost.Outpost(order)
                self._master.send(self._outpost.joined)
            case Discard(folder) if self._outpost:
                in_background(functools.partial(self._outpost.discard, folder))
            case Spawn(number):
                self._workers[number] = worker = _Worker(number, self._master)
                if self._outpost:
                    worker.orders.put(self._outpost.placed)
                import psutil  # noqa: F401 - now, while the worker starts, and not at the end
            case Terminate(number, dump_stack):
                self._workers[number].terminate(dump_stack)
            case Load(number) | Assign(number) | Answer(number):
                self._workers[number].orders.put(order)

    def _heard(self) -> None:
        self._quiet_beats = 0

    def _beat(self) -> None:
        while True:
            self._master.send(Heartbeat())
            time.sleep(messages.HEARTBEAT_S)

    def _watch_master(self) -> None:
        """Standard input can outlive the driver: a fork may hold it, or the network be cut."""
        parent = os.getppid()
        while os.getppid() == parent and not (self._outpost and self._quiet_beats > _ORPHAN_BEATS):
            time.sleep(messages.HEARTBEAT_S)
            self._quiet_beats += 1
        _end_descendants()
        self._leave()

    def _leave(self) -> None:
        self._leaving.acquire()  # a second thread must not exit while the first is tidying up
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        if self._outpost:
            self._outpost.close()
        os._exit(0)


class _Heeded:
    """Standard input, which tells of each piece: a large message may take long on a slow link."""

    def __init__(self, on_piece: Callable[[], None]) -> None:
        self._on_piece = on_piece

    def read(self, size: int) -> bytes:
        pieces = []
        while size and (piece := sys.stdin.buffer.read(min(size, 1 << 20))):
            self._on_piece()
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)


def _end_descendants(of: int | None = None) -> None:
    import psutil

    with contextlib.suppress(psutil.Error):
        ended: set[int] = set()
        while found := [p for p in psutil.Process(of).children(True) if p.pid not in ended]:
            for process in found:
                ended.add(process.pid)
                with contextlib.suppress(psutil.Error):
                    process.kill()


class _Worker:
    def __init__(self, number: int, master: wire.Sender) -> None:
        self._number, self._master = number, master
        self._trace = tempfile.TemporaryFile()  # noqa: SIM115 - closed by _watch
        orders, replies, lifeline = os.pipe(), os.pipe(), os.pipe()
        its_ends = orders[0], replies[1], lifeline[0]
        descriptors = *its_ends, self._trace.fileno()
        self._process = subprocess.Popen(
            [*messages.command("worker"), *map(str, (number, *descriptors))],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            env=os.environ | WORKER_ENVIRONMENT,
            process_group=0,
        )
        for descriptor in its_ends:
            os.close(descriptor)
        assert self._process.stdout is not None
        self._lifeline, self._output = lifeline[1], self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._log, self._output_lock = "", threading.Lock()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        # Through a queue, since a frozen worker must not block the agent.
        self.orders: SimpleQueue[messages.ToWorker | None] = SimpleQueue()
        in_background(lambda: self._deliver(orders[1]))
        self._relays = [
            in_background(lambda: self._relay_replies(replies[0])),
            in_background(self._relay_output),
        ]
        self.watcher = in_background(self._watch)

    def terminate(self, dump_stack: bool) -> None:
        if dump_stack:
            self._process.send_signal(signal.SIGUSR1)
            time.sleep(_STACK_DUMP_S)
        if self._process.returncode is None:
            _end_descendants(self._process.pid)
            self._process.kill()

    def _deliver(self, descriptor: int) -> None:
        with open(descriptor, "wb") as pipe:
            sender = wire.Sender(pipe)
            while (order := self.orders.get()) is not None:
                sender.send(order)

    def _relay_replies(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            for reply in wire.receive(pipe, messages.FromWorker):
                if isinstance(reply, Report):
                    reply = Report(reply.worker, reply.result, self._take_log())
                self._master.send(reply)

    def _relay_output(self) -> None:
        (poll := select.poll()).register(self._output, select.POLLIN)
        while poll.poll() and self._pass_output_on():
            pass

    def _pass_output_on(self) -> bool:
        """All that the worker has printed so far. False once it can print no more."""
        with self._output_lock:
            if output := self._output.read(1 << 20):
                self._log = (self._log + (text := self._decoder.decode(output)))[-_LOG_CHARACTERS:]
                self._master.send(Printed(text))
            return output != b""

    def _take_log(self) -> str:
        self._pass_output_on()
        with self._output_lock:
            log, self._log = self._log, ""
        return log

    def _watch(self) -> None:
        status = self._process.wait()
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self.orders.put(None)
        os.close(self._lifeline)
        for relay in self._relays:
            relay.join(_DRAIN_S)
        with self._trace as trace:
            place = os.pread(trace.fileno(), messages.STACK_OFFSET, 0)
            stack = os.pread(trace.fileno(), 1 << 16, messages.STACK_OFFSET)
        details = place, stack.decode(errors="replace"), self._take_log()
        self._master.send(Exited(self._number, status, *details))
        if not self._relays[1].is_alive():
            self._output.close()
