"""The formats with one record a line: plain text and JSON Lines."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from minimr.errors import InputError
from minimr.inputs.cutting import split_lines
from minimr.inputs.framing import Lines
from minimr.inputs.source import BadRecord, Block, Source
from minimr.settings import KB
from minimr.shuffle import tables


def blocks(source: Source, **options: Any) -> Iterator[Block]:
    body = source.bom_bytes() if source.chunk.start <= 3 else 0
    return source.blocks(Lines(), body, **options)


def with_plain_ends(data: bytes) -> bytes:
    """Each line ends in LF, the last one too."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


class TextBatch:
    def __init__(self, block: Block) -> None:
        self._block, self.data = block, with_plain_ends(block.data)

    def records(self) -> list[Any]:
        lines = self.data.decode().split("\n")
        lines.pop()
        return lines

    def columns(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([split_lines(self.data)], ["line"])

    def position(self, index: int) -> int:
        return self._block.positions[index]


def read_text(source: Source) -> Iterator[TextBatch]:
    return map(TextBatch, blocks(source))


class JsonBatch:
    def __init__(self, source: Source, block: Block, schema: pa.Schema | None) -> None:
        self._name, self._schema, self._is_spent = source.chunk.file.name, schema, False
        try:
            self._records = list(map(msgspec.json.decode, block.data.splitlines()))
            self._block = block
        except (ValueError, RecursionError):
            self._records = []
            self._block = block.keep(lambda position, line: self._parse(source, position, line))

    def _parse(self, source: Source, position: int, line: bytes) -> bool:
        """Slower, but it also takes the NaN and Infinity that Python writes."""
        if not line.isspace():
            try:
                self._records.append(json.loads(line.decode()))
                return True
            except json.JSONDecodeError as error:
                cause = f"not one JSON value on one line: {error.msg} at column {error.pos + 1}"
            except (ValueError, RecursionError):
                cause = "the JSON value is nested too deeply, or holds too long a number"
            source.reject(BadRecord(position, line, cause))
        return False

    def __len__(self) -> int:
        return len(self._records)

    def records(self) -> list[Any]:
        """Parsed anew if they are asked for again, since a mapper may have changed them."""
        was_spent, self._is_spent = self._is_spent, True
        return list(map(json.loads, self._block.data.splitlines())) if was_spent else self._records

    def columns(self) -> pa.RecordBatch:
        try:
            if set(map(type, self._records)) != {dict}:
                raise tables.NotTabular("a line is not a JSON object")
            kind = None if self._schema is None else pa.struct(self._schema)
            return pa.RecordBatch.from_struct_array(tables.from_objects(self._records, kind))
        except tables.NotTabular as error:
            raise InputError(
                f"{self._name}, from byte {self.position(0):,}, makes no table for map_batch: "
                f"{error}. Use map for records of mixed shapes"
            ) from None

    def position(self, index: int) -> int:
        return self._block.positions[index]


def read_json(source: Source, schema: pa.Schema | None) -> Iterator[JsonBatch]:
    # Parsed, a block takes ten times the room, and should still fit the processor's cache.
    found = blocks(source, block_bytes=64 * KB)
    return filter(len, (JsonBatch(source, block, schema) for block in found))
