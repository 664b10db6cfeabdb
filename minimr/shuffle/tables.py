"""Pairs and records as ordinary Arrow tables, for `map_batch` and for Parquet."""

from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from minimr.shuffle import values
from minimr.shuffle.pairs import Pairs


class NotTabular(Exception):
    """The values share no Arrow type."""


def from_pairs(pairs: Pairs, schema: pa.Schema | None = None) -> pa.RecordBatch:
    """The columns `key` and `value`. A tuple is a struct with the fields "0", "1" and so on."""
    columns = {}
    for name, column in ("key", pairs.key_column()), ("value", pairs.values):
        kind = None if schema is None else schema.field(name).type
        if values.holds_pickles(column.type) or kind not in (None, column.type):
            column = from_objects(list(map(_tabular, values.decode(column))), kind)
        columns[name] = column
    return pa.RecordBatch.from_pydict(columns)


def _tabular(value: Any) -> Any:
    if isinstance(value, tuple):
        return {str(number): _tabular(item) for number, item in enumerate(value)}
    return value.tolist() if isinstance(value, np.ndarray | np.number | np.bool_) else value


def from_objects(objects: list[Any], kind: pa.DataType | None) -> pa.Array:
    kinds = set(map(type, objects))
    if {str, bytes} <= kinds or {bool, float} <= kinds:  # Arrow would convert these unasked
        raise NotTabular(f"they mix {' and '.join(sorted(k.__name__ for k in kinds))}")
    try:
        return pa.array(objects, kind)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise NotTabular(error) from None


def to_dicts(columns: pa.RecordBatch) -> list[dict[str, Any]]:
    rows = zip(*map(_to_list, columns.columns), strict=True)
    return list(map(dict, map(zip, repeat(columns.schema.names), rows)))


def _to_list(column: pa.Array) -> list[Any]:
    kind = column.type
    is_flat = pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return values.decode(column) if is_flat else list(column.to_pylist())


def unify(first: pa.Schema | None, second: pa.Schema) -> pa.Schema:
    """A schema that holds the rows of both."""
    if first is None or first == second:
        return second
    return pa.schema(_common(pa.struct(first), pa.struct(second), ""))


def _common(first: pa.DataType, second: pa.DataType, name: str) -> pa.DataType:
    kinds = {first, second} - {pa.null()}
    if len(kinds) < 2:
        return kinds.pop() if kinds else first
    for widest, narrower in (pa.float64(), pa.int64()), (pa.string(), pa.large_string()):
        if kinds == {widest, narrower}:
            return widest
    if all(map(pa.types.is_decimal, kinds)):
        return pa.decimal128(38, max(first.scale, second.scale))
    if all(map(pa.types.is_list, kinds)):
        return pa.list_(_common(first.value_type, second.value_type, name))
    if all(map(pa.types.is_struct, kinds)):
        fields = {field.name: field.type for field in first}
        for field in second:
            path = f"{name}.{field.name}".lstrip(".")
            fields[field.name] = _common(fields.get(field.name, pa.null()), field.type, path)
        return pa.struct(fields)
    raise NotTabular(f"{name!r} is {first} in some rows and {second} in others")
