"""Each workload as a minimr user would write it."""

from peers import sessions, visit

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
