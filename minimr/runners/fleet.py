"""The master's view of its hosts: whether each is up, and the workers that it has."""

import itertools
import logging
import os
import time
import weakref
from collections.abc import Callable, Iterable
from queue import Empty, Queue
from typing import NamedTuple

from minimr.errors import HostAway, HostError, JobError
from minimr.runners import messages
from minimr.runners.channel import Channel, Closed, Inbox
from minimr.runners.courier import Courier
from minimr.runners.messages import Exited, Joined, Ready, Spawn, Terminate

_POLL_S = 0.1
_SILENCE_S = 10 * messages.HEARTBEAT_S
_STOP_S = 5.0
_MAX_FALSE_STARTS = 3  # for each worker, in a row
_MAX_PAUSE_S = 30.0  # before a lost host is tried again
_PATIENCE_S = 60.0  # with no host at all

log = logging.getLogger("minimr")


class Lost(NamedTuple):
    """A host is gone, with these workers."""

    workers: set[int]


class Host:
    def __init__(self, name: str, connect: Callable[[Inbox, Courier], Channel]) -> None:
        self.name, self.connect = name, connect
        self.workers = 1  # how many it is to have
        self.ready: set[int] = set()
        self.starting: set[int] = set()
        self.channel: Channel | None = None
        self.joined: Joined | None = None
        self.trouble: HostError | None = None  # why it was last lost, until it has a worker again
        self.heard = 0, 0.0  # how many messages, and since when
        self.false_starts = 0
        self.pause_s = self.retry_at = 0.0

    @property
    def staff(self) -> set[int]:
        return self.ready | self.starting

    def send(self, order: messages.ToAgent) -> None:
        if self.channel:
            self.channel.send(order)


class Fleet:
    """Starts each host's agent on first use, and again if it is lost."""

    def __init__(self, hosts: list[Host]) -> None:
        self.hosts, self.courier = hosts, Courier()
        self.host_of: dict[int, Host] = {}  # each live worker's
        self.loaded: dict[int, str] = {}  # the id of the parcel that each worker has
        # Time that the driver has spent awake: being suspended must not look like a timeout.
        self.clock = 0.0
        self._ticked, self._swept, self._last_up = time.monotonic(), 0.0, 0.0
        self._numbers = itertools.count()
        self._inbox: Inbox = Queue()
        self._channels: dict[Channel, Host] = {}
        self.close = weakref.finalize(self, _stop, self._channels, os.getpid())

    def staff(self, most: int) -> None:
        """Start workers until each host has its own number, or `most`."""
        for host in self.hosts:
            if host.false_starts >= _MAX_FALSE_STARTS * host.workers:
                host.false_starts = 0
                cause = "the workers keep dying as they start; anything they printed is above"
                if len(self.hosts) == 1:
                    raise JobError(cause)
                self._drop(host, HostError(f"{host.name}: {cause}"))
            if host.channel is None and self.clock >= host.retry_at:
                host.channel = host.connect(self._inbox, self.courier)
                host.heard, self._channels[host.channel] = (0, self.clock), host
            for _ in range(min(most, host.workers) - len(host.staff) if host.channel else 0):
                host.starting.add(number := next(self._numbers))
                self.host_of[number] = host
                host.send(Spawn(number))

    def check_any_left(self) -> None:
        if not all(host.trouble for host in self.hosts):
            self._last_up = self.clock
        elif self.clock - self._last_up > _PATIENCE_S:
            self._last_up = self.clock
            troubles = "".join(f"\n  {host.trouble}" for host in self.hosts[:10])
            raise HostError(f"no host is left{troubles}")

    def send(self, order: Terminate | messages.Load | messages.Assign) -> None:
        if host := self.host_of.get(order.worker):
            host.send(order)

    def receive(self, wait: bool = True) -> tuple[Host, messages.FromAgent | Lost] | None:
        """The next message, or None after a short wait."""
        try:
            channel, message = self._inbox.get(wait, _POLL_S)
        except Empty:
            return None
        finally:
            self._tick()
        if (host := self._channels.get(channel)) is None:
            return self.receive(wait)
        match message:
            case Closed(why):
                return host, self._lose(host, why)
            case Joined():
                host.joined, host.workers = message, message.workers
            case Ready(worker):
                host.starting.discard(worker)
                host.ready.add(worker)
                if host.trouble and host.joined:
                    log.warning("%s is back.", host.name)
                host.false_starts, host.pause_s, host.trouble = 0, 0, None
            case Exited(worker):
                host.false_starts += worker in host.starting
                host.starting.discard(worker)
                host.ready.discard(worker)
                self._forget(worker)
        return host, message

    def _forget(self, worker: int) -> None:
        del self.host_of[worker]
        self.loaded.pop(worker, None)

    def _tick(self) -> None:
        before, self._ticked = self._ticked, time.monotonic()
        self.clock += min(self._ticked - before, 2 * _POLL_S)
        if self.clock - self._swept < _POLL_S:
            return
        self._swept = self.clock
        for channel, host in self._channels.items():
            if channel.heard != host.heard[0]:
                host.heard = channel.heard, self.clock
            elif channel.heard and self.clock - host.heard[1] > _SILENCE_S:
                self._drop(host, HostAway(f"{host.name}: it was silent for {_SILENCE_S:g} s"))

    def _drop(self, host: Host, why: HostError) -> None:
        if host.channel:
            self._inbox.put((host.channel, Closed(why)))
            host.channel.cut()

    def _lose(self, host: Host, why: HostError) -> Lost:
        assert host.channel is not None
        if host.joined and not host.trouble:
            log.warning("Lost %s. Its work is redone, and it is tried again.", why)
        del self._channels[host.channel]
        for worker in (workers := host.staff):
            self._forget(worker)
        host.ready, host.starting = set(), set()
        host.channel, host.joined, host.trouble = None, None, why
        host.retry_at = self.clock + host.pause_s
        host.pause_s = min(_MAX_PAUSE_S, max(1, 2 * host.pause_s))
        return Lost(workers)

    def dismiss(self, workers: Iterable[int], patience_s: float = float("inf")) -> None:
        """Kill these workers, and wait until they are gone."""
        doomed, deadline = set(workers), self.clock + patience_s
        for worker in doomed:
            self.send(Terminate(worker))
        while left := doomed & self.host_of.keys():
            if self.clock > deadline:  # an agent that is cut off ends its workers itself
                for host in {self.host_of[worker] for worker in left}:
                    self._drop(host, HostAway(f"{host.name}: it does not answer"))
            self.receive()


def _stop(channels: dict[Channel, Host], owner: int) -> None:
    if os.getpid() != owner:
        return
    for channel in channels:
        channel.stop()
    deadline = time.monotonic() + _STOP_S
    for channel in channels:
        channel.wait(deadline - time.monotonic())
