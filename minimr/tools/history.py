"""A private, bounded record of recent jobs, for `minimr report` and `minimr replay`."""

import contextlib
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from blockstore.home import home
from minimr.errors import UsageError
from minimr.result import Stats
from minimr.settings import MB
from minimr.stage import Span, Stage

VERSION = 1
MAX_JOBS = 50
MAX_BYTES = 256 * MB  # of all of them
_MAX_SPANS = 20_000  # of one job
_MAX_LOG_BYTES = MB  # of one job
_TOP = 20
_RECORD_FILE, REPLAY_FILE = "job.json", "replay.pickle"


class Partition(msgspec.Struct, frozen=True):
    number: int
    pairs_in: int
    pairs_out: int
    spills: int


class Phase(msgspec.Struct, frozen=True):
    step: int
    name: str
    tasks: int
    reused: int
    records_in: int
    pairs_out: int
    bytes_out: int
    spills: int
    distances: dict[str, int]
    spans: list[Span]
    keys: list[tuple[str, int]]  # the commonest that it yielded, with estimates of how often
    partitions: list[Partition]  # the largest


class _Versioned(msgspec.Struct, frozen=True):
    minimr_history: int


class Record(_Versioned, frozen=True):
    id: str
    title: str
    started: float
    seconds: float
    error: str | None
    stats: Stats
    counters: dict[str, int | float | None]  # JSON has no NaN
    phases: list[Phase]
    profile: dict[str, float]


def _root() -> Path:
    return home() / "history"


def new_id() -> str:
    """They sort by time."""
    return f"{time.time_ns() // 1000:x}"


def phases_of(stages: Sequence[Stage]) -> list[Phase]:
    spans_left, log_left = _MAX_SPANS, _MAX_LOG_BYTES
    phases = []
    for stage in reversed(stages):  # the end of a job says most about how it ended
        spans = []
        for span in sorted(stage.spans, key=lambda span: span.fate == "done")[: max(0, spans_left)]:
            log_left -= len(span.log)
            spans.append(span if log_left >= 0 else msgspec.structs.replace(span, log=""))
        spans_left -= len(spans)
        phases.append(_phase(stage, sorted(spans, key=lambda span: span.started)))
    return phases[::-1]


def _phase(stage: Stage, spans: list[Span]) -> Phase:
    outcomes, (step, _, name) = stage.results, stage.label
    keys: Counter[str] = Counter()
    for outcome in outcomes.values():
        keys.update(outcome.common_keys)
    partitions = [Partition(n, o.records_in, o.pairs_out, o.spills) for n, o in outcomes.items()]
    partitions.sort(key=lambda partition: -partition.pairs_in)
    return Phase(
        step,
        name,
        tasks=len(stage.tasks),
        reused=len(stage.reused),
        records_in=sum(partition.pairs_in for partition in partitions),
        pairs_out=sum(partition.pairs_out for partition in partitions),
        bytes_out=sum(outcome.size for outcome in outcomes.values()),
        spills=sum(partition.spills for partition in partitions),
        distances=Counter(stage.distances.values()),
        spans=spans,
        keys=keys.most_common(_TOP),
        partitions=partitions[:_TOP] if name == "reduce" else [],
    )


def save(record: Record, replay: bytes | None) -> bool:
    """A job does not fail for want of its history, so this only says whether it is kept."""
    try:
        _root().mkdir(mode=0o700, exist_ok=True)
        (folder := _root() / record.id).mkdir(mode=0o700)
        if replay:
            (folder / REPLAY_FILE).write_bytes(replay)
        (draft := folder / "draft").write_bytes(content := _encoded(record))
        draft.rename(folder / _RECORD_FILE)
        # Most are small, and weighing them all would cost a quick job more than its record does.
        _prune(weigh=len(content) + len(replay or b"") > MAX_BYTES // MAX_JOBS // 4)
    except OSError:
        return False
    return True


def _encoded(record: Record) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:  # a file's name that is not UTF-8
        import json

        return json.dumps(msgspec.to_builtins(record), ensure_ascii=False).encode(errors="replace")


def _prune(weigh: bool) -> None:
    room = MAX_BYTES * 3 // 4
    for age, name in enumerate(sorted(os.listdir(root := _root()), reverse=True)):
        if weigh:
            room -= sum(file.stat().st_size for file in (root / name).iterdir())
        if age >= MAX_JOBS or room < 0:
            shutil.rmtree(root / name, ignore_errors=True)


def ids() -> list[str]:
    """The newest first."""
    return sorted((path.parent.name for path in _root().glob(f"*/{_RECORD_FILE}")), reverse=True)


def folder_of(job: str | None, having: str = _RECORD_FILE) -> Path:
    """With no id, of the last job that has such a file."""
    known = [id for id in ids() if job in (None, id)]
    for id in known:
        if (_root() / id / having).exists():
            return _root() / id
    what = "no record or key to replay" if having == REPLAY_FILE else "no job"
    if job is None or known:
        raise UsageError(f"the history has {what}{f' for {job}' if job else ''}")
    raise UsageError(f"the history has no job {job}; `minimr history` lists those that it has")


def load(job: str | None = None) -> Record:
    content = (path := folder_of(job) / _RECORD_FILE).read_bytes()
    with contextlib.suppress(msgspec.DecodeError):
        if msgspec.json.decode(content, type=_Versioned).minimr_history == VERSION:
            return msgspec.json.decode(content, type=Record)
    raise UsageError(f"{path} is damaged, or from another version of minimr")


def records() -> Iterator[Record]:
    """Those that can be read, the newest first."""
    for id in ids():
        with contextlib.suppress(UsageError, FileNotFoundError):
            yield load(id)


def clear() -> int:
    count = len(ids())
    if _root().exists():
        shutil.rmtree(_root())
    return count
