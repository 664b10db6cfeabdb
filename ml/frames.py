"""Tables in memory: arrays, and data frames of pandas, Polars or Arrow."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from minimr import InputError, UsageError
from minimr.extend import BadRecord
from minimr.ml.reading import cells
from minimr.ml.reading.cells import Parsed
from minimr.ml.reading.request import Request, locate

_NOTHING = "None", "<NA>", "NaT"


def names_files(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def is_frame(data: Any) -> bool:
    return hasattr(data, "shape") and hasattr(data, "columns")


def column_names(data: Any) -> list[str] | None:
    names = list(getattr(data, "column_names", data.columns)) if is_frame(data) else [None]
    return list(map(str, names)) if any(isinstance(name, str) for name in names) else None


def to_arrow(data: Any, names: Sequence[str] | None = None) -> pa.RecordBatch:
    """`names` are for columns that have none."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        columns = data.columns
    elif is_frame(data):
        columns = [data[name] for name in data.columns]
    else:
        array = np.asarray(data, object if isinstance(data, list | tuple) else None)
        if array.ndim != 2:
            raise UsageError(f"a table has rows and columns, and this has the shape {array.shape}")
        columns = list(array.T)
    names = column_names(data) or names or [f"column_{n + 1}" for n in range(len(columns))]
    if len(names) != len(columns):
        raise InputError(f"the table has {len(columns)} columns, and {len(names)} are expected")
    if len(set(names)) < len(names):
        raise InputError("the table has more than one column of the same name")
    return pa.RecordBatch.from_arrays(list(map(_column, columns)), names=list(names))


def _column(values: Any) -> pa.Array:
    if hasattr(values, "sparse"):
        values = values.to_numpy()
    try:
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        column = values if is_arrow else pa.array(values, from_pandas=True)
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        is_plain = cells.holds_numbers(column.type) or column.type == pa.null()
        return column if is_plain else cells.as_text(column)
    except (pa.ArrowException, OverflowError):  # mixed types, or objects
        texts = (str(value) for value in values)
        return pa.array([None if text in _NOTHING else text for text in texts], pa.string())


def _with_numbers(table: pa.RecordBatch) -> pa.RecordBatch:
    """For an array, whose one type says nothing of any column: text that is all numbers."""

    def numbers(column: pa.Array) -> pa.Array:
        try:
            return column.cast(pa.float64()) if column.type == pa.string() else column
        except pa.ArrowInvalid:
            return column

    return pa.RecordBatch.from_arrays(list(map(numbers, table.columns)), table.schema.names)


def for_training(data: Any) -> pa.RecordBatch:
    return to_arrow(data) if is_frame(data) else _with_numbers(to_arrow(data))


def parse(data: Any, request: Request) -> Parsed:
    """A table to predict for. Columns with no names are those of training, but for the label."""
    table = to_arrow(data, [name for name in request.names if name != request.optional])
    places = locate(request, table.schema.names, "the table")
    return cells.parse(cells.from_table(table, places, request, int), request, _refuse)


def _refuse(bad: BadRecord) -> None:
    raise InputError(f"{bad.cause}, in row {bad.position + 1:,}")
