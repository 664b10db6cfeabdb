"""The master's end of one agent: its process, and the workers that it has."""

import contextlib
import itertools
import os
import subprocess
import sys
import threading
import time
import weakref
from queue import Empty, Queue

from blockstore import wire
from minimr.errors import JobError
from minimr.runners import messages
from minimr.runners.messages import Exited, Printed, Ready, Spawn, Stop, Terminate

_POLL_S = 0.1
_SILENCE_S = 15 * messages.HEARTBEAT_S
_STOP_S = 5.0
_MAX_FALSE_STARTS = 3  # for each worker, in a row

_Inbox = Queue[messages.FromAgent | None]


class Host:
    """Starts its agent on first use, and again if that one dies."""

    def __init__(self) -> None:
        self.ready: set[int] = set()
        self.starting: set[int] = set()
        # Time that the driver has spent awake: being suspended must not look like a timeout.
        self.clock = 0.0
        self._numbers = itertools.count()
        self._agent: _Agent | None = None
        self._heard = 0.0
        self._false_starts = 0
        self._lost: set[int] = set()  # workers of a dead agent, whose exit is yet to be told

    def staff(self, workers: int) -> None:
        """Start workers until there are this many."""
        if self._false_starts >= _MAX_FALSE_STARTS * max(1, workers):
            self._false_starts = 0
            raise JobError("the workers keep dying as they start; anything they printed is above")
        while len(self.ready) + len(self.starting) < workers:
            if self._agent is None:
                self._agent, self._heard = _Agent(), self.clock
            self.starting.add(number := next(self._numbers))
            self.send(Spawn(number))

    def send(self, order: Spawn | Terminate | messages.ToWorker) -> None:
        if self._agent and order.worker not in self._lost:
            self._agent.send(order)

    def receive(self) -> messages.FromAgent | None:
        """The next message, or None after a short wait."""
        before = time.monotonic()
        message = self._next_message()
        self.clock += min(time.monotonic() - before, 2 * _POLL_S)
        if isinstance(message, Ready):
            self.starting.discard(message.worker)
            self.ready.add(message.worker)
            self._false_starts = 0
        elif isinstance(message, Exited):
            self._false_starts += message.worker in self.starting
            self.starting.discard(message.worker)
            self.ready.discard(message.worker)
        return message

    def _next_message(self) -> messages.FromAgent | None:
        if self._lost:
            return Exited(self._lost.pop(), None)
        assert self._agent is not None
        try:
            message = self._agent.inbox.get(timeout=_POLL_S)
        except Empty:
            if self.clock - self._heard > _SILENCE_S:
                self._agent.process.kill()
            return None
        self._heard = self.clock
        if message is None:
            self._agent.close()
            self._agent = None
            self._lost = self.ready | self.starting
        return message

    def dismiss(self, workers: set[int]) -> None:
        """Kill these workers, and wait until they are gone."""
        for worker in workers:
            self.send(Terminate(worker))
        while workers & (self.ready | self.starting):
            self.receive()

    def close(self) -> None:
        if self._agent:
            self._agent.close()
        self._agent, self.ready, self.starting, self._lost = None, set(), set(), set()


class _Agent:
    def __init__(self) -> None:
        # In a session of its own, so that Ctrl-C reaches only the driver, which then tidies up.
        self.process = subprocess.Popen(
            messages.command("agent"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.inbox: _Inbox = Queue()
        self._outbox: Queue[messages.ToAgent] = Queue()
        threading.Thread(target=_speak, args=(self.process, self._outbox), daemon=True).start()
        listener = threading.Thread(target=_listen, args=(self.process, self.inbox), daemon=True)
        listener.start()
        self.close = weakref.finalize(
            self, _stop, self.process, self._outbox, listener, os.getpid()
        )

    def send(self, order: messages.ToAgent) -> None:
        self._outbox.put(order)


def _speak(process: "subprocess.Popen[bytes]", outbox: Queue[messages.ToAgent]) -> None:
    """On a thread, so that neither Ctrl-C nor a frozen agent can leave half a message sent."""
    assert process.stdin is not None
    with contextlib.suppress(BrokenPipeError), process.stdin as pipe:
        sender = wire.Sender(pipe)
        while not isinstance(order := outbox.get(), Stop):
            sender.send(order)
        sender.send(order)


def _listen(process: "subprocess.Popen[bytes]", inbox: _Inbox) -> None:
    assert process.stdout is not None
    try:
        with process.stdout as pipe:
            for message in wire.receive(pipe, messages.FromAgent):
                if isinstance(message, Printed):
                    with contextlib.suppress(OSError, ValueError):
                        sys.stderr.write(message.text)  # what a job prints is no result
                elif inbox.empty() or not isinstance(message, messages.Heartbeat):
                    inbox.put(message)
    finally:
        inbox.put(None)


def _stop(
    process: "subprocess.Popen[bytes]",
    outbox: Queue[messages.ToAgent],
    listener: threading.Thread,
    owner: int,
) -> None:
    if os.getpid() != owner:
        return
    outbox.put(Stop())
    # The listener ends when the agent does, and waiting for a thread is prompter than polling.
    listener.join(_STOP_S)
    process.kill()
    process.wait()
