"""A block on disk: a header, and then chunks that are each checksummed and compressed alone.

The writer makes each checksum and the reader checks it, so it covers the network too. It is seeded
with the block's id and the chunk's number, so that right bytes in the wrong place also fail.
"""

import os
import struct
from collections.abc import Iterator
from typing import IO

import lz4.block
import msgspec
import xxhash

from blockstore.disk import Hurried
from blockstore.errors import Damaged, check_version
from blockstore.records import BlockHeader, Chunk

VERSION = 1
CHUNK_BYTES = 1 << 18

_MAGIC = b"\x89minimr-block\n"
_START = struct.Struct(f"<{len(_MAGIC)}sHH")  # the version, and the header's size
_CHECKSUM = struct.Struct("<Q")
_FRAME = struct.Struct("<IQ")  # a chunk's size as stored, and its checksum


def chunk_count(size: int) -> int:
    return -(-size // CHUNK_BYTES)


def _checksum(block: int, number: int, data: bytes | memoryview) -> int:
    return xxhash.xxh3_64_intdigest(data, block + number)


def pack(header: BlockHeader, number: int, data: bytes) -> Chunk:
    """A chunk is compressed exactly when it is stored shorter than it is."""
    if header.layout.compressed:
        data = min(data, lz4.block.compress(data, store_size=False), key=len)
    return Chunk(_checksum(header.id, number, data), memoryview(data))


def check(block: int, number: int, chunk: Chunk) -> None:
    if _checksum(block, number, chunk.data) != chunk.checksum:
        raise Damaged(f"chunk {number} fails its checksum")


def expand(block_bytes: int, number: int, chunk: Chunk) -> memoryview:
    """Of a chunk that has passed `check`."""
    size = min(CHUNK_BYTES, block_bytes - number * CHUNK_BYTES)
    if len(chunk.data) == size:
        return chunk.data
    return memoryview(lz4.block.decompress(chunk.data, uncompressed_size=size))


def write_header(file: Hurried, header: BlockHeader) -> None:
    body = msgspec.msgpack.encode(header)
    head = _START.pack(_MAGIC, VERSION, len(body)) + body
    file.write(head + _CHECKSUM.pack(xxhash.xxh3_64_intdigest(head)))


def write_chunk(file: Hurried, chunk: Chunk) -> None:
    file.write(_FRAME.pack(len(chunk.data), chunk.checksum))
    file.write(chunk.data)


def read_header(file: IO[bytes], block: int) -> BlockHeader:
    _, version, size = _START.unpack(start := _read(file, _START.size))
    body, (checksum,) = _read(file, size), _CHECKSUM.unpack(_read(file, _CHECKSUM.size))
    if xxhash.xxh3_64_intdigest(start + body) != checksum:
        raise Damaged("its header fails its checksum")
    check_version(f"block {block:x}", version, VERSION)
    if (header := msgspec.msgpack.decode(body, type=BlockHeader)).id != block:
        raise Damaged("its file holds another block")
    return header


def read_chunks(file: IO[bytes], header: BlockHeader, first: int, stop: int) -> Iterator[Chunk]:
    """They are not checked. `file` stands just after its header."""
    skipped = 0 if header.layout.compressed else first
    file.seek(skipped * (_FRAME.size + CHUNK_BYTES), os.SEEK_CUR)
    for number in range(skipped, min(stop, chunk_count(header.size))):
        size, checksum = _FRAME.unpack(_read(file, _FRAME.size))
        if size > CHUNK_BYTES:
            raise Damaged(f"chunk {number} has an impossible size")
        if number < first:
            file.seek(size, os.SEEK_CUR)
        else:
            yield Chunk(checksum, memoryview(_read(file, size)))


def _read(file: IO[bytes], size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise Damaged("its file is cut short")
    return data
