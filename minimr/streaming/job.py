"""A job whose parts are programs. Arrow is imported where it is used, and so not by the driver."""

import dataclasses
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from minimr.errors import UsageError
from minimr.inputs.formats import Batch, Format
from minimr.streaming import child, fields, settings
from minimr.tasks.columnar import Columnar

if TYPE_CHECKING:
    from minimr.inputs.source import Source
    from minimr.shuffle.pairs import Pairs

_IDENTITY = {f"org.apache.hadoop.mapred.lib.Identity{role}" for role in ("Mapper", "Reducer")}


@dataclasses.dataclass(frozen=True)
class RawLines(Format):
    """Lines as bytes. A task reads one file, since it is told which."""

    packs: ClassVar[bool] = False

    def read(self, source: "Source") -> Iterator[Batch]:
        from minimr.streaming import lines

        return lines.read_raw(source)


class Stream(Columnar):
    """A part that is None passes lines on. With 0 reducers, the mapper's lines are the output.

    >>> run(Stream("./map.py", "uniq -c"), "logs/", "counts", output_format="bytes")
    """

    format = RawLines()
    # What mrjob needs to be otherwise: it has no lone separator, and steps that follow this one.
    always_separates = True
    yields_lines = True

    def __init__(
        self,
        mapper: str | None = None,
        reducer: str | None = None,
        combiner: str | None = None,
        *,
        reducers: int | None = None,
        define: Mapping[str, object] = {},
        environment: Mapping[str, str] = {},
    ) -> None:
        self._settings = given = settings.Settings(define)
        self._mapper, self._reducer, self._combiner = map(_command, (mapper, reducer, combiner))
        self._environment = dict(environment)
        self.title = given.text(settings.NAME) or "stream"
        count = given.number(settings.REDUCES, 0) if reducers is None else reducers
        # One, as in Hadoop: a program may count on seeing every key.
        self._sorts, self.reducers = count != 0, count or 1
        checks_exit = (given.text(settings.EXIT_IS_FAILURE) or "").lower() != "false"
        self.successes = range(1) if checks_exit else range(-255, 256)  # exit statuses
        self._layouts = {
            side: (
                given.separator(f"stream.{side}.output.field.separator"),
                given.number(f"stream.num.{side}.output.key.fields", 1) or 1,
            )
            for side in ("map", "reduce")
        }
        self._to_reducer = given.separator("stream.reduce.input.field.separator")
        self._to_output = given.separator(settings.OUTPUT_SEPARATOR)
        self._within_key = given.separator(settings.KEY_SEPARATOR)
        self._sort_fields = self._partition_fields = list[fields.Fields]()
        if given.uses(settings.COMPARATOR, "KeyFieldBasedComparator"):
            self._sort_fields = fields.parse(given.text(settings.SORT_KEYS) or "")
        if given.uses(settings.PARTITIONER, "KeyFieldBasedPartitioner"):
            leading = given.number(settings.PARTITION_FIELDS, 0)
            options = f"-k1,{leading}" if leading else given.text(settings.PARTITION_KEYS)
            self._partition_fields = fields.parse(options or "")
        if self._sorts and (self._partition_fields or self._sort_fields):
            self.partition = self._partition
        parts = self._mapper, self._reducer, self._combiner
        self._commands = [word for part in parts for word in part or ()]

    def _partition(self, key: Any, count: int) -> int:
        whole = key[-1] if self._sort_fields else key
        chosen = [part.cut(whole, self._within_key) for part in self._partition_fields]
        return zlib.crc32(b"\0".join(chosen or [whole])) % count

    def map_pairs(self, batches: Iterable[Any]) -> Iterator["Pairs"]:
        from minimr.inputs.columnar import PairsBatch

        blocks = (
            self._lines(batch.pairs, b"\t") if isinstance(batch, PairsBatch) else batch.data
            for batch in batches
        )
        pairs = self._through(self._mapper, blocks, "map")
        return map(self._ranked, pairs) if self._sorts else map(self._output, pairs)

    def combine_pairs(self, spill: "Pairs") -> Iterable["Pairs"]:
        from minimr.shuffle import ordering

        if self._combiner is None:
            return [spill]
        return map(self._ranked, self._reduced(self._combiner, [ordering.sort(spill)], "map"))

    def reduce_pairs(self, ordered: Iterable["Pairs"]) -> Iterator["Pairs"]:
        if self._reducer is None:
            return map(self._output, map(self._unranked, ordered))
        return map(self._output, self._reduced(self._reducer, ordered, "reduce"))

    def _reduced(
        self, program: list[str], ordered: Iterable["Pairs"], side: str
    ) -> Iterator["Pairs"]:
        pieces = (piece for pairs in ordered for piece in pairs.pieces(1 << 20))
        blocks = (self._lines(self._unranked(piece), self._to_reducer) for piece in pieces)
        return self._through(program, blocks, side)

    def _through(
        self, program: list[str] | None, blocks: Iterable[Any], side: str
    ) -> Iterator["Pairs"]:
        from minimr.streaming import lines

        if program:
            environment = self._settings.environment() | self._environment
            blocks = child.through(program, environment, blocks, self.successes)
        return (lines.to_pairs(bytes(block), *self._layouts[side]) for block in blocks)

    def _lines(self, pairs: "Pairs", separator: bytes) -> Any:
        from minimr.shuffle import binary
        from minimr.streaming import lines

        return binary.content(lines.to_lines(pairs, separator, self.always_separates))

    def _output(self, pairs: "Pairs") -> "Pairs":
        from minimr.shuffle.collect import from_columns

        if not self.yields_lines:
            return pairs
        return from_columns((None, [self._lines(pairs, self._to_output).tobytes()]))

    def _ranked(self, pairs: "Pairs") -> "Pairs":
        """Under a comparator, a key is what it sorts by, and then the key itself."""
        from minimr.shuffle import keys, ordering
        from minimr.shuffle import pairs as batches

        if not self._sort_fields:
            return pairs
        distinct, codes = ordering.group(pairs.keys)
        ranked = [
            (*(part.rank(key, self._within_key) for part in self._sort_fields), key)
            for key in keys.decode(distinct)
        ]
        return batches.Pairs(keys.Keys(keys.encode(ranked).data.take(codes)), pairs.values)

    def _unranked(self, pairs: "Pairs") -> "Pairs":
        from minimr.shuffle import keys
        from minimr.shuffle import pairs as batches

        if not self._sort_fields:
            return pairs
        whole = keys.unpack(pairs.keys.data, len(self._sort_fields) + 1)[-1]
        return batches.Pairs(keys.Keys(whole), pairs.values)


def _command(text: str | None) -> list[str] | None:
    if text is None or text in _IDENTITY:
        return None
    if text == "aggregate" or text.startswith("org.apache."):
        raise UsageError(f"{text} is a Java class of Hadoop's, and is not supported")
    return child.words_of(text)
