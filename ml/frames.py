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


def names_files(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and not isinstance(data, np.ndarray)


def column_names(data: Any) -> list[str] | None:
    names = list(getattr(data, "column_names", data.columns)) if is_frame(data) else [None]
    return names if all(isinstance(name, str) for name in names) else None  # type: ignore[return-value]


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
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if isinstance(values, pa.Array) else values.combine_chunks()
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types
        column = pa.array([None if value is None else str(value) for value in values])
    if isinstance(values, np.ndarray) and column.type == pa.string():
        with np.errstate(all="ignore"):
            try:  # an array has one type for all its columns, which says nothing of any
                return pa.array(values.astype(np.float64))
            except ValueError:
                pass
    return _column(column)


def parse(data: Any, request: Request) -> Parsed:
    """A table to predict for. Columns with no names are those of training, but for the label."""
    table = to_arrow(data, [name for name in request.names if name != request.optional])
    places = locate(request, table.schema.names, "the table")
    return cells.parse(cells.from_table(table, places, request, int), request, _refuse)


def _refuse(bad: BadRecord) -> None:
    raise InputError(f"{bad.cause}, in row {bad.position + 1:,}")
