"""Values as Arrow columns that give back exactly what went in.

A column is typed when all its values share one plain type, with nulls for None. Short tuples of
plain values are a struct. Anything else is a column of pickles. Arrow is never left to guess a
type, since it would turn [1, 2.5] into floats and tuples into lists.
"""

import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa

from minimr.errors import PairError, brief, type_name
from minimr.shuffle import binary
from minimr.shuffle.binary import STRING

PICKLES = pa.large_binary()
_PROTOCOL = 5
MAX_STRUCT_WIDTH = 8


class Pickled(bytes):
    """A value as it was at the moment when it was yielded."""

    __slots__ = ()


_ARROW_TYPES: dict[type, pa.DataType] = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    str: STRING,
    bytes: pa.binary(),
    type(None): pa.null(),
}
_PLAIN = frozenset(_ARROW_TYPES)


def freeze(value: Any) -> Any:
    """The value in a form that its maker can no longer change."""
    kind = type(value)
    if kind in _PLAIN or kind is Pickled:
        return value
    if kind is tuple and 0 < len(value) <= MAX_STRUCT_WIDTH and _PLAIN.issuperset(map(type, value)):
        return value
    return _pickle(value)


def _pickle(value: Any) -> Pickled:
    try:
        return Pickled(pickle.dumps(value, _PROTOCOL))
    except Exception:
        try:  # slower, but it takes lambdas and local classes
            return Pickled(cloudpickle.dumps(value, _PROTOCOL))
        except Exception as error:
            raise PairError(
                f"a value must pickle, and this {type_name(value)} does not: "
                f"{brief(value)} ({error})"
            ) from None


def encode(frozen: Sequence[Any], kinds: set[type] | None = None) -> pa.Array:
    """Encode values that passed `freeze`. `kinds` saves a scan if their types are known."""
    kinds = kinds or set(map(type, frozen))
    if kinds == {Pickled}:
        return pa.array(frozen, PICKLES)
    if kinds == {tuple} and len(set(map(len, frozen))) == 1:
        return tuples_of([encode([row[i] for row in frozen]) for i in range(len(frozen[0]))])
    kind, *others = kinds - {type(None)} or {type(None)}
    if kind in _PLAIN and not others:
        try:
            return pa.array(frozen, _ARROW_TYPES[kind])
        except (OverflowError, UnicodeEncodeError, pa.ArrowException):
            pass  # an integer past 64 bits, or a lone surrogate
    return _pickle_all(frozen)


def from_objects(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values))
    return encode(values, kinds) if kinds <= _PLAIN else encode(list(map(freeze, values)))


def repeated(value: Any, count: int) -> pa.Array:
    one = from_objects([value])
    if one.type in (pa.int64(), pa.float64()):  # which NumPy repeats several times faster
        return pa.array(np.full(count, value))
    return pa.repeat(one[0], count)


def from_column(column: pa.Array) -> pa.Array:
    """Encode a user's column, which has passed `widen`."""
    if column.type in _ARROW_TYPES.values():
        return column
    return from_objects(column.to_pylist())


def widen(column: pa.Array) -> pa.Array:
    """The same values in the Arrow type that stands for their Python type, if one does."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return column.cast(pa.int64())
    if pa.types.is_floating(kind):
        return column.cast(pa.float64())
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return column.cast(STRING)
    return column


def tuples_of(columns: Sequence[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(columns, names=[str(i) for i in range(len(columns))])


def _pickle_all(frozen: Sequence[Any]) -> pa.Array:
    dumps = pickle.dumps
    return pa.array([v if type(v) is Pickled else dumps(v, _PROTOCOL) for v in frozen], PICKLES)


def decode(column: pa.Array) -> list[Any]:
    if pa.types.is_struct(column.type):
        return list(zip(*map(decode, column.flatten()), strict=True))
    if column.type == PICKLES:
        return list(map(pickle.loads, binary.to_list(column)))
    if column.null_count:
        return list(column.to_pylist())
    return binary.to_list(column)


def are_sound(column: pa.Array) -> bool:
    """Whether a stranger's column is of a kind that `encode` makes."""
    if pa.types.is_struct(column.type):
        is_tuples = column.type.num_fields > 0 and not column.null_count
        return is_tuples and all(map(are_sound, column.flatten()))
    return column.type in _ARROW_TYPES.values() or (
        column.type == PICKLES and not column.null_count
    )


def holds_pickles(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(holds_pickles(field.type) for field in kind)
    return bool(kind == PICKLES)


def concat(columns: Sequence[pa.Array]) -> pa.Array:
    kinds = {column.type for column in columns}
    if len(kinds) == 1:
        return pa.concat_arrays(columns)
    if all(map(pa.types.is_struct, kinds)) and len({kind.num_fields for kind in kinds}) == 1:
        positions = zip(*(column.flatten() for column in columns), strict=True)
        return tuples_of([concat(position) for position in positions])
    kind, *others = kinds - {pa.null()}
    if not others and kind in _ARROW_TYPES.values():
        return pa.concat_arrays([column.cast(kind) for column in columns])
    return pa.concat_arrays(
        [c if c.type == PICKLES else pa.array(map(_pickle, decode(c)), PICKLES) for c in columns]
    )
