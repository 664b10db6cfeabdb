"""How often each word occurs.

minimr run examples/wordcount.py books/
"""

import minimr


class WordCount(minimr.Job):
    def map(self, path, line):
        for word in line.split():
            yield word, 1

    reduce = minimr.Sum
