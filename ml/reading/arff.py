"""Weka's ARFF, dense or sparse. Its rows are rewritten as CSV where they differ from it."""

import functools
import re
from collections.abc import Iterator

from minimr import InputError
from minimr.extend import BadRecord, Block, DelimitedReader, Layout, Lines, Refused
from minimr.ml.reading.delimited import Delimited

_MAX_HEAD_BYTES = 64 << 20
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_DATA = re.compile(rb"(?i)(?<![^\r\n])[ \t]*@data\b[^\r\n]*")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(\w+))")
_CELL = re.compile(rf"({_QUOTED}|[^,%\t]*?) *(?:(\t\s*,?|,)\s*|%.*|$)")
_SPARSE_CELL = re.compile(rf"(\d+)\s+({_QUOTED}|[^,]*?)\s*(?:,\s*|$)")
_SPARSE_ROW = re.compile(rf"\{{((?:{_QUOTED}|[^}}])*+)\}}\s*(?:%.*)?")
_WEIGHT = re.compile(r"\{[^{}]*\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def is_arff(head: bytes) -> bool:
    return bool(re.match(rb"(?i)(?:\s|%[^\r\n]*)*+@relation\b", head))


class Arff(Delimited):
    def _read_head(self) -> None:
        head, data = self._head()
        position = self.source.bom_bytes()
        for line in Lines().records(head[position : data.start()]):
            text = line.decode(self.source.block_codec, "replace").strip()
            is_attribute = text and not text.lower().startswith(("%", "@relation"))
            if is_attribute and (cause := self._declare(text)):
                raise Refused(BadRecord(position, line, cause))
            position += len(line)
        self.label = self.names[-1] if self.names else None
        self.layout = Layout(",", self.names, data.end(), 0)

    def _head(self) -> tuple[bytes, re.Match[bytes]]:
        size = 1 << 16
        while True:
            head = self.source.head(size)
            if (data := _DATA.search(head)) and data.end() < size:
                return head, data
            if len(head) < size:
                raise InputError(f"{self.file} has no @data line")
            if size == _MAX_HEAD_BYTES:
                raise InputError(f"{self.file} has no @data line in its first 64 MB")
            size *= 4

    def _declare(self, line: str) -> str | None:
        """Returns what is wrong with the line, if anything."""
        if not (match := _ATTRIBUTE.match(line)):
            return "expected @attribute NAME TYPE"
        name, kind = _unquoted(match[1]), (match[3] or "string").lower()
        if name in self.numeric or name in self.nominal:
            return f"there is more than one attribute named {name!r}"
        if kind in ("numeric", "real", "integer"):
            self.numeric.add(name)
        elif kind in ("string", "date"):
            self.nominal[name] = [_unquoted(cell) for cell in _cells(match[2] or "") if cell]
        else:
            return f"an attribute of type {kind} cannot be read"
        self.names.append(name)
        return None

    def _blocks(self, reader: DelimitedReader) -> Iterator[Block]:
        for block in reader.blocks(Lines()):
            is_csv = not any(mark in block.data for mark in b"'\"%{\t")
            yield block if is_csv else self._as_csv(block, reader)

    def _as_csv(self, block: Block, reader: DelimitedReader) -> Block:
        rows, positions = [], []
        for position, line in zip(block.positions, block.data.splitlines(), strict=False):
            if (text := line.decode().strip()) and not text.startswith("%"):
                if (found := self._row(text)) is None:
                    cause = "the row is neither dense nor sparse ARFF, or it has a weight"
                    self.source.reject(BadRecord(position, line, cause))
                else:
                    rows.append(",".join(map(_as_csv_cell, found)) + "\n")
                    positions.append(position)
        return Block("".join(rows).encode(), reader.framing, lambda: positions)

    def _row(self, line: str) -> list[str] | None:
        if not line.startswith("{"):
            found = _cells(line)
            return None if _WEIGHT.search(found[-1]) else found
        if not (sparse := _SPARSE_ROW.fullmatch(line)):
            return None
        row, body, at = list(self._zeros), sparse[1].strip(), 0
        while at < len(body):
            if not (match := _SPARSE_CELL.match(body, at)) or int(match[1]) >= len(row):
                return None
            row[int(match[1])], at = match[2], match.end()
        return row

    @functools.cached_property
    def _zeros(self) -> list[str]:
        """What a sparse row leaves out: 0, or a nominal attribute's first value."""
        return [repr((self.nominal.get(name, ["0"]) or ["?"])[0]) for name in self.names]


def _cells(line: str) -> list[str]:
    found, line = [], line.strip()
    for match in _CELL.finditer(line):
        found.append(match[1])
        if not match[2]:
            break
    return found


def _unquoted(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])


@functools.lru_cache(1 << 12)
def _as_csv_cell(cell: str) -> str:
    if "'" not in cell and '"' not in cell:
        return cell
    return '"' + _unquoted(cell).replace('"', '""') + '"'
