"""For each word, the files that hold it.

minimr run examples/inverted_index.py books/
"""

import re

import minimr


class InvertedIndex(minimr.Job):
    def map(self, path, line):
        for word in re.findall(r"\w+", line.lower()):
            yield word, path

    def combine(self, word, paths):
        for path in dict.fromkeys(paths):
            yield word, path

    def reduce(self, word, paths):
        yield word, sorted(set(paths))
