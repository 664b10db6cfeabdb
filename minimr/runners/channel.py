"""The pipes to one agent, and the threads at the driver's end of them."""

import contextlib
import subprocess
import sys
from collections.abc import Callable
from queue import Empty, Queue, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from blockstore import wire
from minimr.errors import HostAway, HostError
from minimr.runners import messages
from minimr.runners.background import in_background
from minimr.runners.courier import Courier
from minimr.runners.messages import Fetch, Heartbeat, Join, Printed, Put, Stop

if TYPE_CHECKING:
    from minimr.hosts.login import Login


class Closed(NamedTuple):
    why: HostError


Inbox = Queue[tuple["Channel", messages.FromAgent | Closed]]


class Channel:
    """To an agent on this machine, or with `login`, to that of a host."""

    def __init__(
        self,
        inbox: Inbox,
        courier: Courier,
        login: "Login | None" = None,
        join: Callable[[], Join] | None = None,
    ) -> None:
        self._inbox, self._courier, self._login, self._join = inbox, courier, login, join
        # In a session of its own, so that Ctrl-C reaches only the driver, which then tidies up.
        self._process = (
            login.process
            if login
            else subprocess.Popen(
                messages.command("agent"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        )
        self.heard = 0  # messages so far
        self._is_greeting = login is not None
        self._outbox: Queue[messages.ToAgent] = Queue()
        self._requests: SimpleQueue[Fetch | Put | None] = SimpleQueue()
        self._listener = in_background(self._listen)

    def send(self, order: messages.ToAgent) -> None:
        self._outbox.put(order)

    def _speak(self, first: Join | Heartbeat) -> None:
        """On a thread, so that neither Ctrl-C nor a frozen agent can leave half a message sent."""
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError), self._process.stdin as pipe:
            sender = wire.Sender(pipe)
            order: messages.ToAgent = first
            while not isinstance(order, Stop):
                sender.send(order)
                try:
                    order = self._outbox.get(timeout=messages.HEARTBEAT_S)
                except Empty:
                    order = Heartbeat()
            sender.send(order)

    def _listen(self) -> None:
        why: HostError = HostAway("its agent ended")
        try:
            first: Join | Heartbeat = Heartbeat()
            if self._login and self._join:
                self._login.run("minimr.runners.agent")
                first, self._is_greeting = self._join(), False
                requests = iter(self._requests.get, None)
                in_background(lambda: self._courier.serve(requests, self.send))
            in_background(lambda: self._speak(first))
            self._relay()
            why = self._login.explain_end() if self._login else why
        except (OSError, msgspec.DecodeError) as error:
            why = error if isinstance(error, HostError) else HostError(str(error))
        finally:
            self._requests.put(None)
            self._outbox.put(Stop())
            self._process.kill()
            if self._login:
                self._login.close()
            else:
                self._process.wait()
            self._inbox.put((self, Closed(why)))

    def _relay(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            for message in wire.receive(pipe, messages.FromAgent):
                self.heard += 1
                if isinstance(message, Printed):
                    with contextlib.suppress(OSError, ValueError):
                        sys.stderr.write(message.text)  # what a job prints is no result
                elif isinstance(message, Fetch | Put):
                    self._requests.put(message)
                elif not isinstance(message, Heartbeat):
                    self._inbox.put((self, message))

    def stop(self) -> None:
        """The agent ends its workers and tidies up."""
        if self._is_greeting:
            self.cut()
        else:
            self._outbox.put(Stop())

    def wait(self, seconds: float) -> None:
        # The listener ends when the agent does, and waiting for a thread is prompter than polling.
        self._listener.join(max(0, seconds))
        self.cut()
        self._process.wait()

    def cut(self) -> None:
        self._process.kill()
