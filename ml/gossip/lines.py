"""A peer's connections, all over the store's wire layer and so under mutual TLS."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from blockstore import rpc, tls
from blockstore.errors import explained
from blockstore.records import Address
from minimr import UsageError
from minimr.ml.gossip.addresses import address_of


def listening(where: str, key: Path) -> rpc.Server:
    try:
        return rpc.Server(address_of(where), key)
    except OSError as error:
        raise UsageError(explained(error)) from None


class Lines:
    """Keeps the `most` lately used connections open: a handshake costs far more than a call."""

    def __init__(self, cls: type, key: Path, most: int) -> None:
        self._cls, self._context, self._most = cls, tls.context(key, is_server=False), most
        self._idle: dict[Address, rpc.Remote] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def to(self, address: Address) -> Iterator[rpc.Remote]:
        with self._lock:
            line = self._idle.pop(address, None)
        line = line or rpc.Remote(self._cls, "the peer", address, self._context)
        try:
            yield line
        finally:
            with self._lock:
                if self._idle.setdefault(address, line) is not line:
                    line.close()
                self._trim()

    def close(self) -> None:
        with self._lock:
            self._most = 0  # for the calls that are still under way
            self._trim()

    def _trim(self) -> None:
        while len(self._idle) > self._most:
            self._idle.pop(next(iter(self._idle))).close()
