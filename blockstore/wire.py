"""Typed messages over a byte stream: a length, then that many bytes of MessagePack."""

import struct
import threading
from collections.abc import Iterator
from typing import IO, Any

import msgspec

_LENGTH = struct.Struct("<Q")


class Sender:
    """Writes whole messages, from any thread."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    def send(self, message: object) -> None:
        body = msgspec.msgpack.encode(message)
        with self._lock:
            self._stream.write(_LENGTH.pack(len(body)))
            self._stream.write(body)
            self._stream.flush()


def receive(stream: IO[bytes], schema: Any) -> Iterator[Any]:
    """Yield messages of the given type until the stream ends."""
    decoder = msgspec.msgpack.Decoder(schema)
    while (body := read_frame(stream)) is not None:
        yield decoder.decode(body)


def read_frame(stream: IO[bytes], limit_bytes: int | None = None) -> bytes | None:
    """None at the stream's end, and for a message that the sender's death cut short."""
    if len(header := stream.read(_LENGTH.size)) < _LENGTH.size:
        return None
    (length,) = _LENGTH.unpack(header)
    if limit_bytes is not None and length > limit_bytes:
        raise ConnectionError(f"a message of {length:,} bytes is over the limit")
    return body if len(body := stream.read(length)) == length else None
