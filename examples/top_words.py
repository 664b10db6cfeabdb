"""The commonest words: a chain of two steps, and a parameter.

minimr run examples/top_words.py books/ --param n=20
"""

import heapq

from wordcount import WordCount

import minimr


class Top(minimr.Job):
    reducers = 1

    def map(self, word, count):
        yield None, (-count, word)

    def combine(self, _, ranked):
        for entry in heapq.nsmallest(minimr.task().params.get("n", 10), ranked):
            yield None, entry

    def reduce(self, _, ranked):
        for _, (negated_count, word) in self.combine(None, ranked):
            yield word, -negated_count


job = WordCount().then(Top)
