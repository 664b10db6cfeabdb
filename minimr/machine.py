"""How many cores and how much memory this process may really use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for group in _control_groups():
        share = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(share) == 2:  # no limit is spelled "max" or -1, which leaves only the period
            limits.append(math.ceil(share[0] / share[1]))
    return min(limit or 1 for limit in limits)


def available_memory() -> int:
    import psutil

    limits = [psutil.virtual_memory().available]
    for group in _control_groups():
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def _control_groups() -> Iterator[Path]:
    """The folders of this process's cgroups and their ancestors, for versions 1 and 2."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            yield _CGROUPS / controllers / folder


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _read(path).split() if word.isdigit()]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
