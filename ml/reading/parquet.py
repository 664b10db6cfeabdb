"""Parquet, whose own types say which columns are numeric."""

from collections.abc import Iterator

import pyarrow as pa

from minimr import InputError
from minimr.extend import read_parquet, reading
from minimr.ml.reading import cells
from minimr.ml.reading.cells import Cells
from minimr.ml.reading.reader import Reader
from minimr.ml.reading.request import Request, locate


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1\x15")


class Parquet(Reader):
    def _read_head(self) -> None:
        import pyarrow.parquet

        with reading(self.file):
            schema = pyarrow.parquet.read_schema(self.source.file)
        self.names = list(self.dialect.columns or schema.names)
        if len(self.names) != len(schema):
            raise InputError(f"{self.file} has {len(schema)} columns, not {len(self.names)}")
        described = (schema.pandas_metadata or {}).get("columns", [])
        categories = {
            c.get("field_name") for c in described if c.get("pandas_type") == "categorical"
        }
        for name, field in zip(self.names, schema, strict=True):
            if field.name.startswith("__index_level_"):
                self.row_numbers.add(name)
            if cells.holds_numbers(field.type) and field.name not in categories:
                self.numeric.add(name)
            elif field.type != pa.null():
                self.nominal[name] = []

    def batches(self, request: Request) -> Iterator[Cells]:
        places = locate(request, self.names, self.file)
        for batch in read_parquet(self.source):
            yield cells.from_table(batch.columns(), places, request, batch.position)
