"""Calling an object's methods from another process, over mutual TLS or a pair of pipes.

The methods' own annotations are the protocol: each message is checked against them. A last
parameter of type `Iterable[T]`, or a result of type `Iterator[T]`, travels as a stream.
"""

import collections.abc
import contextlib
import errno
import functools
import logging
import os
import select
import socket
import ssl
import threading
import time
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from blockstore import errors, tls, wire
from blockstore.errors import Unavailable
from blockstore.records import Address

MAX_MESSAGE_BYTES = 128 << 20
HANDSHAKE_S = 5.0
SILENCE_S = 60.0
REST_S = 2.0  # after which a connection is not used again: its host may have rebooted unheard
_MAX_STRANGERS = 128  # connections in their handshake; one more drops the oldest

log = logging.getLogger(__name__)


class _Signature(NamedTuple):
    arguments: Any
    result: Any
    sent_item: Any  # of the stream that follows the call, if one does
    returned_item: Any


@functools.cache
def _signature(cls: type, name: str) -> _Signature:
    if not any(getattr(vars(base).get(name), "is_remote", False) for base in cls.__mro__):
        raise AttributeError(name)
    hints = typing.get_type_hints(getattr(cls, name))
    result, given = hints.pop("return"), list(hints.values())
    sends = given and typing.get_origin(given[-1]) is collections.abc.Iterable
    sent = typing.get_args(given.pop())[0] if sends else None
    returns = typing.get_origin(result) is collections.abc.Iterator
    returned = typing.get_args(result)[0] if returns else None
    return _Signature(tuple[*given], result, sent, returned)  # type: ignore[valid-type]


class _Message(msgspec.Struct, array_like=True):
    kind: str  # a method's name; or "value", "end" or "error"
    body: msgspec.Raw


class _Connection:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer, self._sender = reader, writer, wire.Sender(writer)
        self.used_at = time.monotonic()

    def send(self, kind: str, body: object = None) -> None:
        self._sender.send((kind, body))

    def receive(self) -> _Message:
        if (frame := wire.read_frame(self._reader, MAX_MESSAGE_BYTES)) is None:
            raise ConnectionError("the connection was closed")
        return _decode(frame, _Message)  # type: ignore[no-any-return]

    def is_at_rest(self) -> bool:
        """One that has something to read has been closed by the other side."""
        (poll := select.poll()).register(self._reader, select.POLLIN)
        return not poll.poll(0)

    def close(self) -> None:
        self._reader.close()
        with contextlib.suppress(OSError):  # it may hold the rest of a message that was cut short
            self._writer.close()
        tls.forget_errors()


def _over(secured: ssl.SSLSocket, silence_s: float) -> _Connection:
    with secured:  # which stays open until both its files are closed
        secured.settimeout(silence_s)
        secured.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _Connection(secured.makefile("rb"), secured.makefile("wb"))


def _decode(data: Any, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConnectionError(f"a message makes no sense: {error}") from None


class Server:
    """Serves one object, with a thread for each connection. Port 0 is any free one of `ports`."""

    def __init__(self, address: Address, key: Path, ports: tuple[int, int] | None = None) -> None:
        self._context = tls.context(key, is_server=True)
        self._listener = _listen(address, ports)
        self.address: Address = address[0], self._listener.getsockname()[1]
        self._strangers: dict[socket.socket, None] = {}

    def serve(self, target: object) -> None:
        while self._listener.fileno() >= 0:
            with contextlib.suppress(OSError):
                plain, _ = self._listener.accept()
                secured = self._context.wrap_socket(plain, True, do_handshake_on_connect=False)
                self._strangers[secured] = None
                threading.Thread(target=self._talk, args=(secured, target), daemon=True).start()
                for oldest in list(self._strangers)[:-_MAX_STRANGERS]:
                    socket.socket.shutdown(oldest, socket.SHUT_RDWR)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # which wakes the thread that accepts
        self._listener.close()

    def _talk(self, secured: ssl.SSLSocket, target: object) -> None:
        with contextlib.suppress(OSError), secured:
            try:
                secured.settimeout(HANDSHAKE_S)
                secured.do_handshake()
            finally:
                del self._strangers[secured]
            _serve(_over(secured, SILENCE_S), target)


def _listen(address: Address, ports: tuple[int, int] | None) -> socket.socket:
    host, port = address
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for choice in range(ports[0], ports[1] + 1) if ports and not port else [port]:
        try:
            return socket.create_server((host, choice), family=family, backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            if error.errno != errno.EADDRINUSE:
                break
    raise Unavailable(f"cannot listen on {host}{f':{choice}' * bool(choice)}: {cause}")


def serve_pipes(reader: IO[bytes], writer: IO[bytes], target: object) -> None:
    """Serve the one caller at their other end, until it leaves."""
    _serve(_Connection(reader, writer), target)


def _serve(connection: _Connection, target: object) -> None:
    with contextlib.suppress(OSError), contextlib.closing(connection):
        while True:
            _answer(connection, target)


def _answer(connection: _Connection, target: object) -> None:
    call = connection.receive()
    cls: type = type(target)
    try:
        signature = _signature(cls, call.kind)
    except AttributeError:
        raise ConnectionError("there is no such method") from None
    arguments = _decode(call.body, signature.arguments)
    stream = _received(connection, signature.sent_item) if signature.sent_item else None
    outcome: tuple[str, object]
    try:
        result = getattr(target, call.kind)(*arguments, *([stream] if stream else []))
        for item in result if signature.returned_item else ():
            connection.send("value", item)
        outcome = ("end", None) if signature.returned_item else ("value", result)
    except OSError as error:
        name = None if error.filename is None else str(error.filename)
        outcome = "error", (type(error).__name__, error.errno, error.strerror or str(error), name)
    except Exception as error:
        log.exception("%s failed", call.kind)
        outcome = (
            "error",
            ("OSError", None, f"the node failed, and its log says more: {error!r}", None),
        )
    for _ in stream or ():  # the caller will not listen until it has sent it all
        pass
    connection.send(*outcome)


def _received(connection: _Connection, item: Any) -> Iterator[Any]:
    while (message := connection.receive()).kind == "value":
        yield _decode(message.body, item)


class _StandIn:
    """Stands for an object of class `cls` in another process.

    A call is never repeated. If it raises `Unavailable`, it may or may not have been carried out.
    """

    def __init__(self, cls: type, where: str, idle: list[_Connection]) -> None:
        self._cls, self._where, self._idle = cls, where, idle

    def __getattr__(self, method: str) -> Callable[..., Any]:
        signature = _signature(self._cls, method)

        def call(*arguments: Any) -> Any:
            replies = self._exchange(method, signature, list(arguments))
            return replies if signature.returned_item else [*replies].pop()

        return call

    def _exchange(self, method: str, signature: _Signature, arguments: list[Any]) -> Iterator[Any]:
        stream = arguments.pop() if signature.sent_item else None
        with self._connection() as connection:
            connection.send(method, arguments)
            if stream is not None:
                for item in stream:
                    connection.send("value", item)
                connection.send("end")
            while (reply := connection.receive()).kind == "value":
                yield _decode(reply.body, signature.returned_item or signature.result)
                if not signature.returned_item:
                    break
        if reply.kind == "error":
            raise _error(*_decode(reply.body, tuple[str, int | None, str, str | None]))

    @contextlib.contextmanager
    def _connection(self) -> Iterator[_Connection]:
        try:
            connection = self._rested() or self._connect()
            try:
                yield connection
            except BaseException:
                connection.close()
                raise
        except OSError as error:
            tls.forget_errors()
            cause = (
                "it holds another key" if isinstance(error, ssl.SSLCertVerificationError) else None
            )
            raise Unavailable(
                f"cannot reach {self._where}: {cause or errors.explained(error)}"
            ) from error
        connection.used_at = time.monotonic()
        self._idle.append(connection)

    def _rested(self) -> _Connection | None:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_at_rest():
                connection.close()
            return connection
        return None

    def _connect(self) -> _Connection:
        raise ConnectionError("the connection was closed")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class Remote(_StandIn):
    """For an object that a `Server` serves. Any thread may use it."""

    def __init__(
        self,
        cls: type,
        name: str,
        address: Address,
        context: ssl.SSLContext,
        silence_s: float = SILENCE_S,
    ) -> None:
        super().__init__(cls, f"{name} at {address[0]}:{address[1]}", [])
        self._address, self._context, self._silence_s = address, context, silence_s

    def _rested(self) -> _Connection | None:
        while (found := super()._rested()) and time.monotonic() - found.used_at > REST_S:
            found.close()
        return found

    def _connect(self) -> _Connection:
        with socket.create_connection(self._address, HANDSHAKE_S) as plain:
            return _over(self._context.wrap_socket(plain), self._silence_s)


class Piped(_StandIn):
    """For an object that `serve_pipes` serves. It takes one call at a time."""

    def __init__(self, cls: type, name: str, reader: IO[bytes], writer: IO[bytes]) -> None:
        super().__init__(cls, name, [_Connection(reader, writer)])


def _error(kind: str, code: int | None, cause: str, path: str | None) -> OSError:
    if kind in ("Damaged", "Unavailable", "Incompatible"):
        return getattr(errors, kind)(cause)  # type: ignore[no-any-return]
    return OSError(cause) if code is None else OSError(code, cause, path)
