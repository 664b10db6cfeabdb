import os

import pytest
from support import write

from minimr import machine


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/a/b",
            {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000", "a/memory.max": "4096"},
        ),
        (
            "2:cpu,cpuacct:/a\n1:memory:/a",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/a/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_cgroup_limits_are_honoured(tmp_path, monkeypatch, membership, files):
    for name, content in {"membership": membership, **files}.items():
        write(name, content)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    assert (machine.cores(), machine.available_memory()) == (1, 4096)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_affinity_is_honoured():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert machine.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)
