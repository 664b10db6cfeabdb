"""Each workload as a minimr user would write it.

Run as a program, it times a job's own code, with no engine: python jobs.py NAME INPUT OUTPUT
"""

import difflib
import gc
import sys
import time
from collections import defaultdict
from pathlib import Path

from peers import CORES, sessions, visit, write_part

import minimr


class Words(minimr.Job):
    def map(self, path, line):
        for word in line.split():
            yield word, 1

    reduce = minimr.Sum


class WordsInPython(Words):
    def reduce(self, word, counts):
        yield word, sum(counts)

    combine = reduce


class Sessions(minimr.Job):
    def map(self, path, line):
        yield visit(line)

    def reduce(self, user, times):
        yield user, sessions(times)


class ManyKeys(minimr.Job):
    def map(self, path, line):
        yield line[:3], line

    def reduce(self, key, lines):
        yield key, sum(map(len, lines))


class OneKey(ManyKeys):
    def map(self, path, line):
        yield "all", line


def _likeness(one, other):
    return round(100 * difflib.SequenceMatcher(None, one, other).ratio())


class SlowMap(minimr.Job):
    """A fuzzy match in `map`"""

    def map(self, path, line):
        yield _likeness(line, "user4711 /page/12"), 1

    def reduce(self, likeness, ones):
        yield likeness, sum(ones)


class SlowReduce(minimr.Job):
    """A fuzzy match in `reduce`"""

    def map(self, path, line):
        yield line.partition("\t")[0], line

    def reduce(self, user, lines):
        yield user, max(_likeness(line, "user4711 /page/12") for line in lines)


def _bare(job, path, out):
    lines, groups = Path(path).read_text().splitlines(), defaultdict(list)
    gc.disable()  # its walks over the groups are not the job's own work
    started = time.perf_counter()
    for line in lines:
        for key, value in job.map(path, line):
            groups[key].append(value)
    pairs = [pair for key, values in groups.items() for pair in job.reduce(key, values)]
    seconds = time.perf_counter() - started
    write_part(out, pairs)
    Path(out, "seconds").write_text(str(seconds / CORES))


if __name__ == "__main__":
    _bare(globals()[sys.argv[1]](), *sys.argv[2:])
