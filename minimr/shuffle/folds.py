"""The work of the declared reducers.

Values become *states* (`start`), the states of a key merge into one, any number of times and
from left to right (`fold`), and the last state becomes the answer (`finish`).
"""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from minimr.errors import JobError, brief
from minimr.reducers import Count, Declared, Max, Mean, Min, Sum
from minimr.shuffle import keys, ordering, values
from minimr.shuffle.binary import Array
from minimr.shuffle.collect import Freeze
from minimr.shuffle.ordering import Grouping
from minimr.shuffle.pairs import Pairs

_UNSET = object()
_DECODE_BYTES = 1 << 20


def freezer(reducer: Declared | None) -> Freeze:
    """How to hold a value that only this reducer will see: often it need not be pickled."""
    if reducer is Count:
        return lambda value: None
    if reducer in (Sum, Mean):
        return lambda value: values.freeze(_addend(value))
    return values.freeze


def start(reducer: Declared, pairs: Pairs) -> Pairs:
    if reducer in (Count, Mean):
        ones = pa.array(np.ones(len(pairs), np.int64))
        states = ones if reducer is Count else values.tuples_of([pairs.values, ones])
        return Pairs(pairs.keys, states)
    return pairs


def fold(reducer: Declared, pairs: Pairs) -> Pairs:
    """One state for each key, in order of first appearance."""
    grouping = ordering.group(pairs.keys)
    if reducer is Mean:
        sums = [_sums(reducer, column, grouping) for column in pairs.values.flatten()]
        return Pairs(grouping.distinct, values.tuples_of(sums))
    kernel = _extremes if reducer in (Min, Max) else _sums
    return Pairs(grouping.distinct, kernel(reducer, pairs.values, grouping))


def finish(reducer: Declared, pairs: Pairs) -> Pairs:
    if reducer is not Mean:
        return pairs
    means = []
    for key, (total, count) in pairs:
        try:
            means.append(total / count)
        except Exception as error:
            raise _refusal(reducer, key, error) from None
    return Pairs(pairs.keys, values.from_objects(means))


def _numbers(column: pa.Array) -> Array | None:
    is_numeric = column.type in (pa.int64(), pa.float64()) and not column.null_count
    return column.to_numpy() if is_numeric else None


def _sums(reducer: Declared, column: pa.Array, grouping: Grouping) -> pa.Array:
    numbers = _numbers(column.cast(pa.int64()) if column.type == pa.bool_() else column)
    if numbers is None or _might_wrap(numbers):
        return _fold_objects(reducer, _add, column, grouping)
    sums = np.full(len(grouping.distinct.data), -0.0, numbers.dtype)  # -0.0 + x is x, for any x
    with np.errstate(all="ignore"):
        np.add.at(sums, grouping.codes, numbers)
    return pa.array(sums)


def _might_wrap(numbers: Array) -> bool:
    if numbers.dtype.kind != "i":
        return False
    return max(int(numbers.max()), -int(numbers.min())) * len(numbers) >= 1 << 63


def _extremes(reducer: Declared, column: pa.Array, grouping: Grouping) -> pa.Array:
    numbers, codes = _numbers(column), grouping.codes
    if numbers is None:
        return _fold_objects(reducer, _least if reducer is Min else _greatest, column, grouping)
    best = np.empty(len(grouping.distinct.data), numbers.dtype)
    best[codes] = numbers
    with np.errstate(all="ignore"):
        (np.minimum if reducer is Min else np.maximum).at(best, codes, numbers)
    # 0.0 and -0.0 tie, and a tie goes to the first.
    winners = np.flatnonzero((numbers == best[codes]) | (numbers != numbers))
    first = np.full(len(best), len(numbers))
    np.minimum.at(first, codes[winners], winners)
    return column.take(first)


def _fold_objects(
    reducer: Declared, merge: Callable[[Any, Any], Any], column: pa.Array, grouping: Grouping
) -> pa.Array:
    states = [_UNSET] * len(grouping.distinct.data)
    step = max(1, len(column) * _DECODE_BYTES // (column.nbytes + 8 * len(column)))
    for row in range(0, len(column), step):
        codes = grouping.codes[row : row + step].tolist()
        objects = values.decode(column[row : row + step])
        if merge is _add:
            objects = list(map(_addend, objects))
        for code, value in zip(codes, objects, strict=True):
            try:
                states[code] = value if states[code] is _UNSET else merge(states[code], value)
            except Exception as error:
                (key,) = keys.decode(grouping.distinct.slice(code, code + 1))
                raise _refusal(reducer, key, error) from None
    return values.from_objects(states)


def _refusal(reducer: Declared, key: Any, error: Exception) -> JobError:
    return JobError(f"{reducer!r} failed on the values of key {brief(key)}: {error}")


def _addend(value: Any) -> Any:
    """NumPy's integers would wrap, and its booleans would add as `or`."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    return int(value) if type(value) is bool else value


def _add(total: Any, value: Any) -> Any:
    if type(total) is type(value) is list:
        total.extend(value)  # it is our own copy, and growing it in place keeps a long sum linear
        return total
    return total + value


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating | Decimal) and bool(value != value)


def _least(best: Any, value: Any) -> Any:
    return value if not _is_nan(best) and (_is_nan(value) or value < best) else best


def _greatest(best: Any, value: Any) -> Any:
    return value if not _is_nan(best) and (_is_nan(value) or best < value) else best
