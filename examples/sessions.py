"""How many sessions each user had, from a log of user, time and anything else, with tabs between.

minimr run examples/sessions.py access.log
"""

from itertools import pairwise

import minimr

GAP_S = 1800


class Sessions(minimr.Job):
    sort_values = True  # times arrive in order, so even a huge user needs no memory

    def map(self, path, line):
        user, time, *_ = line.split("\t")
        yield user, int(time)

    def reduce(self, user, times):
        yield user, 1 + sum(later - earlier > GAP_S for earlier, later in pairwise(times))
