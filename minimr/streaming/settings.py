"""Hadoop's -D settings: those that minimr obeys, and a refusal of the others that Hadoop would."""

import os
import re
from collections.abc import Mapping
from typing import Any

from minimr.context import task
from minimr.errors import UsageError

REDUCES, TIMEOUT, NAME = "mapreduce.job.reduces", "mapreduce.task.timeout", "mapreduce.job.name"
PARTITIONER, COMPARATOR = "mapred.partitioner.class", "mapreduce.job.output.key.comparator.class"
PARTITION_KEYS = "mapreduce.partition.keypartitioner.options"
PARTITION_FIELDS = "num.key.fields.for.partition"
SORT_KEYS = "mapreduce.partition.keycomparator.options"
KEY_SEPARATOR = "mapreduce.map.output.key.field.separator"
OUTPUT_SEPARATOR = "mapreduce.output.textoutputformat.separator"
EXIT_IS_FAILURE = "stream.non.zero.exit.is.failure"

_OLDER_NAMES = {
    "mapred.reduce.tasks": REDUCES,
    "mapred.task.timeout": TIMEOUT,
    "mapred.job.name": NAME,
    "mapred.output.key.comparator.class": COMPARATOR,
    "mapred.text.key.partitioner.options": PARTITION_KEYS,
    "mapred.text.key.comparator.options": SORT_KEYS,
    "map.output.key.field.separator": KEY_SEPARATOR,
    "mapred.textoutputformat.separator": OUTPUT_SEPARATOR,
}
_OBEYED = {
    *(*_OLDER_NAMES.values(), PARTITIONER, PARTITION_FIELDS, EXIT_IS_FAILURE),
    *(f"stream.{side}.output.field.separator" for side in ("map", "reduce")),
    *(f"stream.num.{side}.output.key.fields" for side in ("map", "reduce")),
    "stream.reduce.input.field.separator",
}
_HADOOPS = re.compile(
    r"(mapred|mapreduce|stream|io|dfs|fs|yarn|hadoop|textinputformat|tmpfiles|tmparchives)\b"
)


class Settings:
    def __init__(self, given: Mapping[str, object]) -> None:
        texts = {name: str(value) for name, value in given.items()}
        self._values = {_OLDER_NAMES.get(name, name): text for name, text in texts.items()}
        self.folder = os.getcwd()  # the driver's, from which inputs are named
        for name in self._values.keys() - _OBEYED:
            if _HADOOPS.match(name):
                raise UsageError(f"the setting {name} is not supported; leave it out")

    def text(self, name: str) -> str | None:
        return self._values.get(name)

    def number(self, name: str, least: int) -> int | None:
        if (text := self.text(name)) is not None and not (text.isdecimal() and int(text) >= least):
            raise UsageError(f"{name} must be a whole number of {least} or more, not {text!r}")
        return None if text is None else int(text)

    def separator(self, name: str) -> bytes:
        """A shell hands \\t over as two characters, and no one means those."""
        text = self._values.get(name, "\t")
        if not text or "\n" in text:
            raise UsageError(f"{name} must be some text with no line end")
        return os.fsencode("\t" if text == "\\t" else text)

    def uses(self, name: str, supported: str) -> bool:
        """Whether it names that one class of Hadoop's. The default class is no use of it."""
        last = (self.text(name) or "HashPartitioner").rpartition(".")[2]
        if last not in (supported, "HashPartitioner"):
            raise UsageError(f"{self.text(name)} is not supported; {supported} is")
        return last == supported

    def run_options(self) -> dict[str, Any]:
        milliseconds = self.number(TIMEOUT, 0)
        return {} if milliseconds is None else {"task_timeout": milliseconds / 1000}

    def environment(self) -> dict[str, str]:
        """For the running task."""
        facts = task().facts
        is_map = facts.phase == "map"
        attempt = f"attempt_minimr_{facts.step:04}_{facts.phase[0]}_{facts.split:06}_"
        own = {
            ("mapreduce.task.partition", "mapred.task.partition"): str(facts.split),
            ("mapreduce.task.ismap", "mapred.task.is.map"): str(is_map).lower(),
            ("mapreduce.task.attempt.id", "mapred.task.id"): attempt + facts.attempt.split("-")[-1],
        }
        if facts.path:
            own["mapreduce.map.input.file", "map.input.file"] = uri(facts.path, self.folder)
        older = {old: self._values[new] for old, new in _OLDER_NAMES.items() if new in self._values}
        named = older | self._values | {name: text for names, text in own.items() for name in names}
        return {variable(name): text for name, text in named.items()}


def uri(path: str, folder: str) -> str:
    return path if "://" in path else f"file://{os.path.abspath(os.path.join(folder, path))}"


def variable(name: str) -> str:
    return re.sub("[^A-Za-z0-9]", "_", name)
