import datetime
import threading
from collections import Counter, OrderedDict
from decimal import Decimal

import numpy as np
import pytest
from support import emitting, gather, inline, write

import minimr


@pytest.mark.parametrize(
    "values",
    [
        [1, 2.5],
        [1, 1, 1, True, 1],
        [None, None, 3, None],
        ["a", b"a"],
        [(1, 2), [1, 2], {"a": 1}, (1, "b"), (1,), ()],
        [2**70, -(2**63), "\ud800"],
        [np.float32(1.5), np.int8(3), np.arange(3), np.str_("a")],
        [Decimal("1.10"), datetime.date(2020, 2, 29), OrderedDict(b=1), bytearray(b"x")],
    ],
)
@pytest.mark.parametrize("block_size", [2, 1000])
def test_values_keep_their_types_between_processes(run, values, block_size):
    job = emitting([("k", value) for value in values], reduce=gather)
    assert repr(list(run(*job, block_size=block_size))) == repr([("k", values)])


def test_a_value_arrives_as_it_was_when_yielded(run):
    def reuse(path, line):
        items = []
        for word in line.split():
            items.append(word)
            yield "list", items
            yield "within a tuple", (items,)

    found = dict(run(minimr.Job(map=reuse, reduce=gather), write("in", "a b")))
    assert found == {"list": [["a"], ["a", "b"]], "within a tuple": [(["a"],), (["a", "b"],)]}


def test_a_value_that_does_not_pickle_is_named():
    job = minimr.Job(map=lambda path, line: [(line, threading.Lock())])
    with pytest.raises(minimr.JobError, match=r"(?s)must pickle.*lock.*in, line 1"):
        inline(job, write("in", "a"))


@pytest.mark.parametrize(
    ("reducer", "values", "expected"),
    [
        (minimr.Sum, [2**62] * 5, 5 * 2**62),
        (minimr.Sum, [np.int8(100)] * 3, 300),
        (minimr.Sum, [True, np.True_, True], 3),
        (minimr.Sum, [True], 1),
        (minimr.Sum, [Decimal("0.1")] * 3, Decimal("0.3")),
        (minimr.Sum, [np.arange(2), np.arange(2) / 2], np.array([0, 1.5])),
        (minimr.Sum, [Counter("ab"), Counter("a")], Counter("aab")),
        (minimr.Mean, [Decimal(1), Decimal(2)], Decimal("1.5")),
        (minimr.Mean, [2**62, 2**62, 2**62], 2.0**62),
        (minimr.Count, [None, None, threading.Lock], 3),
        (minimr.Min, ["b", "a", "c"], "a"),
        (minimr.Max, [(1, "b"), (2, "a"), (2, "b")], (2, "b")),
        (minimr.Max, [Decimal(1), Decimal("NaN"), Decimal(2)], Decimal("NaN")),
        (minimr.Min, [1.0, float("nan"), 0.0], float("nan")),
    ],
)
@pytest.mark.parametrize("block_size", [2, 1000])
def test_declared_reducers_on_other_values(reducer, values, expected, block_size):
    job = emitting([("k", value) for value in values], reduce=reducer)
    assert repr(list(inline(*job, block_size=block_size))) == repr([("k", expected)])


def test_a_sum_that_makes_no_sense_names_the_key():
    with pytest.raises(minimr.JobError, match=r"Sum failed on the values of key 'k'.*NoneType"):
        inline(*emitting([("k", 1), ("k", None)], reduce=minimr.Sum))


def test_none_is_a_valid_accumulator():
    job = emitting([("k", 1), ("k", 2)], combine=lambda key, values: [(key, None)], reduce=gather)
    assert list(inline(*job, block_size=2)) == [("k", [None, None])]


@pytest.mark.parametrize("wanted", [0, 1, 700])
def test_a_reducer_may_leave_values_unread(run, wanted):
    def first_few(key, values):
        yield key, [value for _, value in zip(range(wanted), values, strict=False)]

    job = emitting([(n % 3, n) for n in range(3000)], reduce=first_few)
    found = dict(run(*job, memory="32KB", reducers=1))
    assert found == {key: list(range(key, 3000, 3))[:wanted] for key in range(3)}


def test_values_kept_past_their_key_are_an_error_and_not_a_wrong_answer():
    class Hoarder(minimr.Job):
        def map(self, path, line):
            return [("k", n) for n in range(1000)]

        def reduce(self, key, values):
            self.kept = values

        def teardown(self):
            if minimr.task().phase == "reduce":
                yield "sum", sum(self.kept)

    with pytest.raises(minimr.JobError, match="after its reducer had finished"):
        inline(Hoarder, write("in", "a"), memory="32KB")
