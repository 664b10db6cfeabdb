"""Public names for those who build input formats and tools on the engine, as `minimr.ml` does.

Unlike `minimr` itself, this module loads Arrow and NumPy. docs/extending.md is its guide.
"""

import contextlib
from collections.abc import Iterator

from minimr import native
from minimr.choosing import opened_runner
from minimr.errors import brief
from minimr.inputs.columnar import read_parquet
from minimr.inputs.cutting import split_words
from minimr.inputs.delimited import DelimitedReader
from minimr.inputs.formats import Batch, Format, codec_name
from minimr.inputs.framing import Lines
from minimr.inputs.layout import Layout, sample
from minimr.inputs.listing import File, open_location, reading
from minimr.inputs.source import BadRecord, Block, Refused, Source
from minimr.inputs.splits import Chunk
from minimr.job import steps_of
from minimr.outputs.publish import check_output
from minimr.outputs.render import csv_lines
from minimr.outputs.single import OutputFile
from minimr.scratch import Scratch, default_root
from minimr.settings import whole_number
from minimr.signing import is_signed, sign, user_key
from minimr.tasks.execute import summary, user_traceback
from minimr.tasks.spec import Failure, Place

__all__ = [
    "BadRecord",
    "Batch",
    "Block",
    "DelimitedReader",
    "File",
    "Format",
    "Layout",
    "Lines",
    "OutputFile",
    "Refused",
    "Scratch",
    "Source",
    "brief",
    "check_output",
    "csv_lines",
    "default_root",
    "is_signed",
    "native",
    "open_location",
    "opened_runner",
    "peek",
    "read_parquet",
    "reading",
    "sample",
    "sign",
    "split_words",
    "steps_of",
    "summary",
    "user_key",
    "user_traceback",
    "whole_number",
]

_PEEK_BYTES = 1 << 18


@contextlib.contextmanager
def peek(file: File, encoding: str) -> Iterator[Source]:
    """The start of a file, outside any task. Bad records are left for the job to meet."""
    chunk, codec = Chunk(file, end=_PEEK_BYTES), codec_name(encoding)
    try:
        with Source(chunk, codec, lambda bad: None) as source:
            yield source
    except Refused as refusal:
        place = Place("", chunk, refusal.bad.position, codec)
        raise Failure(refusal.bad.cause, "InputError", place).error() from None
