"""The input of `mapper_raw`."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from minimr import scratch
from minimr.inputs import listing
from minimr.inputs.formats import Batch, Format
from minimr.streaming import settings

if TYPE_CHECKING:
    from minimr.inputs.source import Source


@dataclasses.dataclass(frozen=True)
class WholeFiles(Format):
    """For `mapper_raw`: one record, which is a local path and the file's URI."""

    folder: str  # from which inputs are named

    packs: ClassVar[bool] = False
    splits: ClassVar[bool] = False

    def read(self, source: "Source") -> Iterator[Batch]:
        file = source.chunk.file
        uri = settings.uri(file.name, self.folder)
        if listing.is_here(file):
            yield _OneFile(file.location, uri)
            return
        with contextlib.closing(scratch.Scratch(scratch.default_root())) as folder:
            name = os.path.basename(file.name)
            with tempfile.NamedTemporaryFile(suffix=f"-{name}", dir=folder.path) as copy:
                shutil.copyfileobj(source.file, copy)
                copy.flush()
                yield _OneFile(copy.name, uri)


class _OneFile(Struct):
    path: str
    uri: str

    def records(self) -> list[Any]:
        return [(self.path, self.uri)]

    def columns(self) -> Any:
        raise NotImplementedError

    def position(self, index: int) -> int:
        return 0
