"""Memory and file handles stay bounded, whatever the shape of the data."""

import resource

import psutil
import pytest
from support import write

import minimr

MB = 1 << 20


def peak_memory():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


@pytest.mark.skipif(not psutil.LINUX, reason="reads /proc")
@pytest.mark.parametrize("shape", ["one key", "many keys", "large values after small"])
def test_300_mb_pass_through_a_32_mb_budget(shape):
    def flood(path, line):
        if shape == "large values after small":
            yield from ((0, "") for _ in range(50_000))
            yield from ((n % 7, f"{n:{MB // 2}}") for n in range(600))
        else:
            yield from ((shape == "many keys" and n, f"{n:1024}") for n in range(300 * 1024))

    class Measured(minimr.Job):
        map = staticmethod(flood)

        def setup(self):
            self.before = psutil.Process().memory_info().rss

        def reduce(self, key, values):
            minimr.task().count("bytes", sum(map(len, values)))

        def teardown(self):
            minimr.task().count(f"{minimr.task().phase} growth", peak_memory() - self.before)

    counters = minimr.run(Measured, write("in", "x"), memory="32MB", workers=1).counters
    assert counters["bytes"] == 300 * MB
    assert max(counters["map growth"], counters["reduce growth"]) < 80 * MB


def test_hundreds_of_runs_and_partitions_need_few_file_handles():
    class FewHandles(minimr.Job):
        def setup(self):
            resource.setrlimit(resource.RLIMIT_NOFILE, (60, 60))

        def map(self, path, line):
            return [(n, 1) for n in range(200)]

        def reduce(self, key, ones):
            yield key, sum(ones)

    lines = write("in", "x\n" * 100)
    with minimr.Cluster(2) as cluster:
        deep = minimr.run(FewHandles, lines, block_size=2, memory="8KB", cluster=cluster)
        wide = minimr.run(FewHandles, lines, reducers=100, cluster=cluster)
    assert deep.stats.spills > 100
    assert dict(deep) == dict(wide) == dict.fromkeys(range(200), 100)
