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

    def send(self, message: msgspec.Struct) -> None:
        body = msgspec.msgpack.encode(message)
        with self._lock:
            self._stream.write(_LENGTH.pack(len(body)))
            self._stream.write(body)
            self._stream.flush()


def receive(stream: IO[bytes], schema: Any) -> Iterator[Any]:
    """Yield messages of the given type until the stream ends.

    A message that the sender's death cut short is dropped.
    """
    decoder = msgspec.msgpack.Decoder(schema)
    while len(header := stream.read(_LENGTH.size)) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if len(body := stream.read(length)) < length:
            return
        yield decoder.decode(body)
