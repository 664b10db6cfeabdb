"""A table's `Statistics` as a row of numbers that gossip can add up, and back again.

sums     for each class: its rows; for each numeric column its count, its sum and its sum of
         squares, both taken from the column's centre; and a count for each nominal value
maxima   each numeric column's least number, negated, and then each one's greatest
flags    for each numeric column, a bit for the hash of each of its distinct numbers
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from minimr import InputError
from minimr.ml import schema as schemas
from minimr.ml.distinct import Distinct, hashes_of
from minimr.ml.gossip.crowds import check_room
from minimr.ml.gossip.pushpull import Summary
from minimr.ml.moments import Moments
from minimr.ml.reading.cells import Array
from minimr.ml.reading.request import Request, listed
from minimr.ml.schema import Rows, Schema
from minimr.ml.statistics import Statistics
from minimr.ml.tally import Tally

_BITS = 2_048  # enough to count MAX_DISTINCT numbers to within a few per cent


class Codebook(Struct, frozen=True, dict=True):
    """What each place in the row means. Sites that differ in what they have seen use the union.

    centres   a number amid each numeric column's, without which large squares would cancel
    """

    classes: tuple[str, ...]
    centres: dict[str, float]
    values: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, schema: Schema, centres: Sequence[float]) -> "Codebook":
        values = {c.name: c.values for c in schema.features if c.kind == "nominal"}
        numeric = zip(schema.request.numeric, map(float, centres), strict=True)
        return cls(schema.classes, dict(numeric), values)

    def __or__(self, other: "Codebook") -> "Codebook":
        """The same in any order, so that all the sites come to one codebook."""
        books = self, other
        numeric = {name for book in books for name in book.centres}
        nominal = {name for book in books for name in book.values}
        if both := sorted(numeric & nominal):
            raise InputError(
                f"{listed(both)} holds numbers at one site and categories at another; "
                "every site must name it with --nominal, --numeric or --ignore"
            )
        centres = {
            name: min(sorted(b.centres[name] for b in books if name in b.centres), key=abs)
            for name in numeric
        }
        values = {name: _union(*(b.values.get(name, ()) for b in books)) for name in nominal}
        return Codebook(_union(self.classes, other.classes), centres, values)

    @cached_property
    def _numeric(self) -> list[str]:
        return sorted(self.centres)

    @cached_property
    def _centres(self) -> Array:
        return np.array([self.centres[name] for name in self._numeric])

    @cached_property
    def _slots(self) -> dict[str, slice]:
        """Where, among a class's sums, the values of each nominal column are counted."""
        names = sorted(self.values)
        ends = np.cumsum([1 + 3 * len(self.centres), *(len(self.values[name]) for name in names)])
        return dict(zip(names, map(slice, ends, ends[1:]), strict=True))

    @property
    def _width(self) -> int:
        return 1 + 3 * len(self.centres) + sum(map(len, self.values.values()))

    @property
    def row_bytes(self) -> int:
        return 8 * len(self.classes) * self._width + (16 + _BITS // 8) * len(self.centres)

    def _empty(self, agents: int) -> Summary:
        check_room(agents, self.row_bytes)
        return Summary(
            np.zeros((agents, len(self.classes), self._width)),
            np.full((agents, 2, len(self.centres)), np.nan),
            np.zeros((agents, len(self.centres), _BITS // 8), np.uint8),
        )

    def summary(self, found: Statistics, own: "Codebook") -> Summary:
        """Of one site. Only the columns of its `own` codebook are told."""
        (sums,), (ends,), (flags,) = summary = self._empty(1)
        sums[:, 0] = [found.classes[name] for name in self.classes]
        columns = np.array([self._numeric.index(name) for name in own.centres], np.int64)
        known, mean, squares = found.moments_of(self.classes, list(own.centres))
        gaps = mean - self._centres[columns]
        for power, total in enumerate([known, known * gaps, squares + known * gaps * gaps]):
            sums[:, 1 + 3 * columns + power] = total
        for column, place in zip(columns, found.places(list(own.centres)), strict=True):
            ends[:, column] = -found.low[place], found.high[place]
            if (hashes := found.distinct.hashes(place)) is None:
                flags[column] = 0xFF
            else:
                np.bitwise_or.at(flags[column], *_bits(hashes))
        for name in own.values:
            sums[:, self._slots[name]] = found.nominal[name].table(self.classes, self.values[name])
        return _flat(summary)

    def summaries(self, schema: Schema, rows: Rows, owners: Array) -> Summary:
        """What `summary` would give each owner of rows, for a codebook made of this schema."""
        sums, ends, flags = summary = self._empty(owners.max() + 1)
        np.add.at(sums[:, :, 0], (owners, rows.y), 1)
        for feature, cells in zip(schema.features, rows.x.T, strict=True):
            is_known = ~np.isnan(cells)
            agents, labels, cells = owners[is_known], rows.y[is_known], cells[is_known]
            if feature.kind == "nominal":
                first = self._slots[feature.name].start
                np.add.at(sums, (agents, labels, first + cells.astype(np.int64)), 1)
                continue
            column = self._numeric.index(feature.name)
            gaps, (places, bits) = cells - self._centres[column], _bits(hashes_of(cells))
            for power in range(3):
                np.add.at(sums[:, :, 1 + 3 * column + power], (agents, labels), gaps**power)
            np.fmax.at(ends[:, :, column], agents, np.column_stack([-cells, cells]))
            np.bitwise_or.at(flags[:, column], (agents, places), bits)
        return _flat(summary)

    def statistics(self, totals: Summary, agent: int = 0) -> Statistics:
        """Counts are rounded. Of a column's distinct numbers, only how many there are is right."""
        sums, width = totals.sums[agent].reshape(len(self.classes), -1), len(self.centres)
        is_present = sums[:, 0] >= 0.5
        classes, sums = list(itertools.compress(self.classes, is_present)), sums[is_present]
        counts = np.rint(np.maximum(sums, 0)).astype(np.int64)
        known, first, second = (sums[:, 1 + power : 1 + 3 * width : 3] for power in range(3))
        gaps, squared = (total / np.maximum(known, 0.5) for total in (first, second))
        known = counts[:, 1 : 1 + 3 * width : 3]
        moments = Moments(known, self._centres + gaps, known * np.maximum(squared - gaps**2, 0))
        negated, high = totals.maxima[agent].reshape(2, width)
        bitmaps = totals.flags[agent].reshape(width, _BITS // 8)
        tallies = {name: Tally() for name in self.values}
        for name, tally in tallies.items():
            tally.add_table(classes, self.values[name], counts[:, self._slots[name]])
        return Statistics(
            self._numeric,
            Counter(dict(zip(classes, counts[:, 0].tolist(), strict=True))),
            moments,
            np.fmin(-negated, np.inf),
            np.fmax(high, -np.inf),
            Distinct.counting(list(map(_count_of, bitmaps))),
            tallies,
        )

    def schema(self, own: Schema, found: Statistics) -> Schema:
        """That of all the sites' rows, with the columns in the order of this site's own."""
        decimal = own.request.decimal
        request = Request(own.request.names, own.label.name, decimal=decimal)
        return schemas.infer(request, found, 0, self.values, {})


def _union(*names: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*names)))


def _flat(summary: Summary) -> Summary:
    return Summary(*(part.reshape(len(part), part[0].size) for part in summary))


def _bits(hashes: Array) -> tuple[Array, Array]:
    """The byte and the bit of each."""
    places, bits = np.divmod((hashes >> 22) % _BITS, 8)
    return places, (1 << bits).astype(np.uint8)


def _count_of(bitmap: Array) -> float:
    """Linear counting: the share of the bits that are still clear tells how many were hashed."""
    clear = _BITS - int(np.bitwise_count(bitmap).sum())
    return round(_BITS * math.log(_BITS / clear)) if clear else math.inf
