"""Tables as an input format of the engine."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any, ClassVar

from minimr import InputError
from minimr.extend import File, Format, Source, peek
from minimr.ml.reading import arff, cells, libsvm, parquet
from minimr.ml.reading.cells import Parsed
from minimr.ml.reading.delimited import Delimited
from minimr.ml.reading.reader import Reader
from minimr.ml.reading.request import Dialect, Request

_READERS: dict[str | None, type[Reader]] = {
    "csv": Delimited,
    "arff": arff.Arff,
    "libsvm": libsvm.Libsvm,
    "parquet": parquet.Parquet,
}


def open_reader(source: Source, dialect: Dialect, request: Request) -> Reader:
    return _READERS[dialect.format or _format_of(source)](source, dialect, request)


def _format_of(source: Source) -> str:
    head = source.head(1 << 16)[source.bom_bytes() :]
    if parquet.is_parquet(head):
        return "parquet"
    suffixes = PurePath(source.chunk.file.name.lower()).suffixes[-2:]  # one may be for compression
    if arff.is_arff(head) or ".arff" in suffixes:
        return "arff"
    return "libsvm" if libsvm.is_libsvm(head) or {".svm", ".libsvm"} & set(suffixes) else "csv"


@dataclasses.dataclass(frozen=True)
class _Batch:
    parsed: Parsed
    position: Callable[[int], int]

    def columns(self) -> Parsed:
        return self.parsed

    def records(self) -> list[Any]:
        return [self.parsed]


@dataclasses.dataclass(frozen=True)
class TextTables(Format):
    dialect: Dialect
    request: Request

    guesses_start: ClassVar[bool] = True

    def read(self, source: Source) -> Iterator[Any]:
        reader = open_reader(source, self.dialect, self.request)
        if isinstance(reader, parquet.Parquet) == self.is_text:
            raise InputError(f"Parquet and text files cannot be one data set: see {reader.file}")
        for batch in reader.batches(self.request):
            if (parsed := cells.parse(batch, self.request, source.reject)).num_rows:
                yield _Batch(parsed, batch.position)


class ParquetTables(TextTables):
    is_text = False
    guesses_start = False


def format_for(files: list[File], encoding: str, dialect: Dialect, request: Request) -> Format:
    with peek(files[0], encoding) as source:
        is_parquet = (dialect.format or _format_of(source)) == "parquet"
    return (ParquetTables if is_parquet else TextTables)(dialect, request)
