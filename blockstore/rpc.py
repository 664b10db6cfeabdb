"""Calling an object's methods from another process, over mutual TLS.

The methods' own annotations are the protocol: each message is checked against them. A last
parameter of type `Iterable[T]`, or a result of type `Iterator[T]`, travels as a stream.
"""

import collections.abc
import contextlib
import functools
import logging
import select
import socket
import ssl
import threading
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
    def __init__(self, secured: ssl.SSLSocket) -> None:
        secured.settimeout(SILENCE_S)
        secured.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self._reader = secured, secured.makefile("rb")
        self._sender = wire.Sender(typing.cast(IO[bytes], self))

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def flush(self) -> None:
        pass

    def send(self, kind: str, body: object = None) -> None:
        self._sender.send((kind, body))

    def receive(self) -> _Message:
        if (frame := wire.read_frame(self._reader, MAX_MESSAGE_BYTES)) is None:
            raise ConnectionError("the connection was closed")
        return _decode(frame, _Message)  # type: ignore[no-any-return]

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


def _decode(data: Any, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConnectionError(f"a message makes no sense: {error}") from None


class Server:
    """Serves one object, with a thread for each connection."""

    def __init__(self, address: Address, key: Path) -> None:
        self._context = tls.context(key, is_server=True)
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._listener = socket.create_server(address, family=family, backlog=1024)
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

    def _talk(self, secured: ssl.SSLSocket, target: object) -> None:
        with contextlib.suppress(OSError), secured:
            try:
                secured.settimeout(HANDSHAKE_S)
                secured.do_handshake()
            finally:
                del self._strangers[secured]
            with contextlib.closing(_Connection(secured)) as connection:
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


class Remote:
    """Stands for an object of class `cls` in another process. Any thread may use it.

    A call is never repeated. If it raises `Unavailable`, it may or may not have been carried out.
    """

    def __init__(self, cls: type, name: str, address: Address, context: ssl.SSLContext) -> None:
        self._cls, self._name, self._address, self._context = cls, name, address, context
        self._idle: list[_Connection] = []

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
            cause = (
                "it holds another key" if isinstance(error, ssl.SSLCertVerificationError) else None
            )
            where = f"{self._name} at {self._address[0]}:{self._address[1]}"
            raise Unavailable(
                f"cannot reach {where}: {cause or errors.explained(error)}"
            ) from error
        self._idle.append(connection)

    def _rested(self) -> _Connection | None:
        """One that has something to read has been closed by the other side."""
        with contextlib.suppress(IndexError):
            while True:
                (poll := select.poll()).register((connection := self._idle.pop()).socket)
                if poll.poll(0) == [(connection.socket.fileno(), select.POLLOUT)]:
                    return connection
                connection.close()
        return None

    def _connect(self) -> _Connection:
        with socket.create_connection(self._address, HANDSHAKE_S) as plain:
            return _Connection(self._context.wrap_socket(plain))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _error(kind: str, code: int | None, cause: str, path: str | None) -> OSError:
    if kind in ("Damaged", "Unavailable", "Incompatible"):
        return getattr(errors, kind)(cause)  # type: ignore[no-any-return]
    return OSError(cause) if code is None else OSError(code, cause, path)
