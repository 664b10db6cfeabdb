"""The checked options of one run, and the buffer sizes that follow from them."""

import math
import operator
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from minimr import machine
from minimr.errors import UsageError

KB, MB, GB = 1 << 10, 1 << 20, 1 << 30
MAX_REDUCERS = 10_000
MAX_WORKERS = 1_024

# Buffers stop growing at this budget, and the default budget is never below it. So the
# default, which depends on the machine, has no effect on a float's rounding or on any byte.
FULL_BUDGET = 256 * MB

WORKER_ENVIRONMENT = {
    # A worker has one core. Arrow follows OpenMP's setting.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMEXPR_NUM_THREADS": "1",
    "ARROW_IO_THREADS": "1",
    # A set of strings is then walked in the same order by every worker and every retry.
    "PYTHONHASHSEED": "0",
    # One heap for NumPy and Arrow, which keeps freed buffers: fresh pages cost more than the work.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_THRESHOLD_": str(32 * MB),
    "MALLOC_TRIM_THRESHOLD_": str(128 * MB),
    # Hashing and sorting jump about in that heap, which is much faster in huge pages.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


class Settings(Struct, frozen=True):
    memory: int
    block_size: int | None
    reducers: int | None
    seed: int
    retries: int
    task_timeout: float
    skip_bad: int
    history: bool = True
    profile: bool = False

    @classmethod
    def checked(
        cls,
        memory: int | str,
        block_size: int | str | None,
        reducers: int | None,
        seed: int,
        retries: int,
        task_timeout: float | None,
        skip_bad: int,
        history: bool,
        profile: bool,
    ) -> "Settings":
        """From options as a user gives them."""
        return cls(
            parse_size("memory", memory),
            None if block_size is None else parse_size("the block size", block_size),
            None if reducers is None else whole_number("reducers", reducers, 1, MAX_REDUCERS),
            whole_number("seed", seed, 0),
            whole_number("retries", retries, 0),
            _timeout(task_timeout),
            whole_number("skip_bad", skip_bad, 0),
            bool(history),
            bool(profile),
        )

    @property
    def buffer_bytes(self) -> int:
        """How much is held before a spill. Sorting it takes up to three times as much again."""
        return max(1, min(self.memory, FULL_BUDGET) // 4)

    @property
    def frame_bytes(self) -> int:
        """The size of a batch of pairs in flight."""
        return min(MB, max(256, self.buffer_bytes // 32))


def _timeout(seconds: float | None) -> float:
    if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
        raise UsageError(f"the task timeout must be a number of seconds, not {seconds!r}")
    return seconds or math.inf


def worker_count(workers: int | None) -> int:
    if workers is not None:
        return whole_number("workers", workers, 1, MAX_WORKERS)
    return max(1, min(machine.cores(), machine.available_memory() // FULL_BUDGET))


def default_memory(available: int, workers: int) -> int:
    return max(FULL_BUDGET, available // 2 // workers)


def parse_size(option: str, size: int | str) -> int:
    """Bytes, from a number or from text such as "64MB". Units are powers of 1024."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(size).strip().lower())
    count = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if count < 1:
        raise UsageError(f"{option} must be a size such as 4096, 500KB or 64MB, not {size!r}")
    return count


def assignments(option: str, given: Iterable[str]) -> dict[str, str]:
    found = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise UsageError(f"{option} takes NAME=VALUE, not {text!r}")
        found[name] = value
    return found


def whole_number(option: str, number: Any, least: int, most: int | None = None) -> int:
    if hasattr(number, "__index__") and least <= number <= (number if most is None else most):
        return operator.index(number)
    allowed = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    raise UsageError(f"{option} must be a whole number {allowed}, not {number!r}")
