"""Writing one part in one of the output formats."""

from collections.abc import Iterable
from typing import IO

import pyarrow as pa

from minimr.errors import OutputError
from minimr.outputs import CSV_HEADER, render
from minimr.shuffle import tables
from minimr.shuffle.pairs import Pairs

_RENDERERS = {"text": render.text, "jsonl": render.jsonl, "csv": render.csv, "bytes": render.raw}


def write_lines(file: IO[bytes], format: str, batches: Iterable[Pairs]) -> None:
    if format == "csv":
        file.write(CSV_HEADER)
    for batch in batches:
        file.write(_RENDERERS[format](batch).data)


def write_parquet(file: IO[bytes], schema: pa.Schema | None, groups: Iterable[Pairs]) -> None:
    """`schema` is None when no part has any pairs."""
    import pyarrow.parquet

    schema = schema or pa.schema({"key": pa.null(), "value": pa.null()})
    try:
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            for group in groups:
                writer.write_batch(tables.from_pairs(group, schema))
    except (tables.NotTabular, pa.ArrowNotImplementedError) as error:
        raise not_parquet(error) from None


def not_parquet(cause: Exception) -> OutputError:
    return OutputError(
        f"Parquet needs one type for the keys and one for the values, and these pairs have none: "
        f"{cause}. The output format pairs holds any value"
    )
