import random
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import WORDS, emitting, folder_bytes, gather, inline, write

import minimr


@pytest.fixture(params=["workers", "inline"])
def run(request, run):
    return run if request.param == "workers" else inline


def test_a_chain_maps_the_earlier_steps_pairs(run):
    by_count = minimr.Job(map=lambda word, count: [(count, word)], reduce=gather)
    sizes = minimr.Job(map_batch=lambda path, batch: [("counts", batch["key"])], reduce=minimr.Sum)
    write("in", "a b a\nc b d\n")
    found = run(WORDS.then(by_count), "in", block_size=3, reducers=3)
    assert {count: sorted(words) for count, words in found} == {1: ["c", "d"], 2: ["a", "b"]}
    assert (
        list(run(WORDS.then(by_count).then(sizes), "in"))
        == list(run(sizes, found))
        == [("counts", 3)]
    )


def test_hooks_run_once_a_task_on_a_fresh_job(run):
    class Lines(minimr.Job):
        def __init__(self):
            self.seen = []

        def setup(self):
            minimr.task().count(minimr.task().phase)
            yield "setups", 1

        def map(self, path, line):
            self.seen.append(line)

        def teardown(self):
            yield "lines", len(self.seen)

        reduce = minimr.Sum

    result = run(Lines, write("in", "a\nb\nc\n"), block_size=2, reducers=2)
    assert sorted(result) == [("lines", 3), ("setups", 3)]
    assert result.counters == {"map": 3}


def test_hooks_surround_a_python_reducer(run):
    job = minimr.Job(setup=lambda: [("first", 0)], reduce=gather, teardown=lambda: [("last", 0)])
    assert list(run(job, write("in", "a"))) == [("first", 0), ("in", ["a"]), ("last", 0)]


def test_the_task_tells_a_plain_function_where_it_is(run):
    def describe(path, line):
        task = minimr.task()
        task.count("lines")
        task.count("halves", 0.5)
        yield line, (task.split, task.position, task.params["p"], task.broadcast[line])

    result = run(
        minimr.Job(map=describe),
        write("in", "a\nb\nc\n"),
        block_size=4,
        params={"p": 7},
        broadcast={"a": 1, "b": 2, "c": 3},
    )
    assert dict(result) == {"a": (0, 0, 7, 1), "b": (0, 2, 7, 2), "c": (1, 4, 7, 3)}
    assert result.counters == {"halves": 1.5, "lines": 3}
    with pytest.raises(minimr.UsageError, match="only in a running job"):
        minimr.task()


def test_random_draws_follow_the_seed_step_and_split(run):
    draw = minimr.Job(map=lambda key, value: [(minimr.task().rng.random(), key)])
    first, again, other = (
        list(run(draw.then(draw), write("in", "a\nb\n"), block_size=2, seed=seed))
        for seed in (1, 1, 2)
    )
    assert first == again
    assert len({number for pair in first + other for number in pair}) == 8


def test_a_custom_partitioner(run):
    job = emitting([(n, None) for n in range(6)], partition=lambda key, count: key % count)
    run(*job, "out", reducers=2)
    assert Path("out/part-00001").read_text() == "1\n3\n5\n"
    with pytest.raises(minimr.JobError, match=r"(?s)from 0 to 1, not 2.*at key 'k'"):
        run(*emitting([("k", 1)], partition=lambda key, count: count), reducers=2)


def test_values_sort_by_a_function(run):
    pairs = [("k", {"t": t, "n": n}) for n, t in enumerate([2, 9, 2, 10])]
    job = emitting(pairs, reduce=gather, sort_values=lambda event: -event["t"])
    ((_, events),) = run(*job, block_size=2)
    assert [event["n"] for event in events] == [3, 1, 0, 2]


def test_a_total_order_balances_sorted_input(run):
    run(
        *emitting([(n, None) for n in range(20_000)], total_order=True),
        "out",
        reducers=4,
        block_size="8KB",
    )
    parts = [part.read_text().split() for part in sorted(Path("out").glob("part-*"))]
    assert [int(n) for part in parts for n in part] == list(range(20_000))
    assert all(4000 < len(part) < 6000 for part in parts)


def test_each_input_has_its_own_mapper_and_format(run):
    class Join(minimr.Job):
        def people(self, path, row):
            yield int(row["id"]), row["name"]

        def events(self, path, event):
            yield event["who"], event["what"]

        map = (people, events)
        reduce = staticmethod(gather)

    people = minimr.Input([write("p1", "id,name\n1,Ann\n"), write("p2", "name,id\nBob,2\n")], "csv")
    events = write("events", '{"who": 1, "what": 2.5}\n')
    assert dict(run(Join, [people, events], format="jsonl")) == {1: ["Ann", 2.5], 2: ["Bob"]}


@pytest.mark.parametrize(
    ("keys", "values", "expected"),
    [
        (np.array([1, 2], np.uint8), np.array([0.5, 1], np.float32), [(1, 0.5), (2, 1.0)]),
        (np.array(["a", "b"]), "same", [("a", "same"), ("b", "same")]),
        (pa.array(["a", None]).dictionary_encode(), pa.array([1, None]), [("a", 1), (None, None)]),
        (pa.chunked_array([[1.0], [-0.0]]), pa.array([[1], []]), [(1.0, [1]), (-0.0, [])]),
        (np.array([2**64 - 1], np.uint64), [{"a": 1}], [(2**64 - 1, {"a": 1})]),
        (("x", np.array([True])), (np.array([3]), "y"), [(("x", True), (3, "y"))]),
        ("total", np.int64(5), [("total", 5)]),
        (np.arange(1), np.ones((1, 2)), [(0, np.ones(2))]),
        (np.arange(0), 1, []),
    ],
)
def test_map_batch_takes_any_kind_of_column(keys, values, expected):
    job = minimr.Job(map_batch=lambda path, batch: [(keys, values)])
    assert repr(list(inline(job, write("in", "a")))) == repr(expected)


def test_map_batch_may_reuse_its_arrays(run):
    def reuse(path, batch):
        numbers = np.zeros(2, np.int64)
        for _ in range(3):
            numbers += 1
            yield numbers, numbers

    job = minimr.Job(map_batch=reuse, reduce=minimr.Sum)
    assert dict(run(job, write("in", "a"))) == {1: 2, 2: 4, 3: 6}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"map": lambda path, line: ("ab", "cd")}, "expected a .key, value. pair, not 'ab'"),
        ({"map": lambda path, line: [(1, 2, 3)]}, "expected a .key, value. pair"),
        ({"map_batch": lambda path, batch: [([1], [1, 2])]}, "different lengths"),
        ({"combine": lambda key, values: [("other", 1)], "reduce": gather}, "must keep its key"),
        ({"reduce": lambda key: ()}, "reduce failed: TypeError"),
    ],
)
def test_mistakes_in_a_job_are_explained(run, parts, message):
    with pytest.raises(minimr.JobError, match=message):
        run(minimr.Job(**parts), write("in", "a"))


class Mrjob(minimr.Job):
    def mapper(self, key, line):
        yield line, 1


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (Mrjob, {}, "mapper would never run"),
        (len, {}, "expected a minimr.Job"),
        (minimr.Job(map=len, map_batch=len), {}, "not both"),
        (minimr.Job(map=[len, len]), {}, "2 mappers and there are 1 inputs"),
        (minimr.Job(combine=minimr.Mean, reduce=gather), {}, "cannot be a combiner"),
        (minimr.Job(reduce="sum"), {}, "must be a function"),
        (WORDS, {"block_size": "lots"}, "a size such as"),
        (WORDS, {"memory": 0}, "a size such as"),
        (WORDS, {"reducers": 0}, "from 1 to 10,000"),
        (WORDS, {"format": "xml"}, "unknown format"),
        (WORDS, {"output_format": "xml"}, "unknown output format"),
        (WORDS, {"encoding": "klingon"}, "unknown text encoding"),
    ],
)
def test_nonsense_is_refused_before_work(job, options, message):
    with pytest.raises(minimr.UsageError, match=message):
        inline(job, write("in", "a"), **options)


def test_the_same_input_gives_the_same_bytes_on_any_runner(cluster):
    draw = random.Random(0)
    write("in", "".join(f"k{draw.randrange(500)} {draw.random()}\n" for _ in range(60_000)))
    job = minimr.Job(
        map=lambda path, line: [(line.split()[0], float(line.split()[1]))], reduce=minimr.Sum
    )
    ways = {
        "a": {"runner": "inline"},
        "b": {"workers": 1},
        "c": {"workers": 3},
        "d": {"cluster": cluster},
    }
    for name, way in ways.items():
        stats = minimr.run(job, "in", name, **way).stats
        assert min(stats.map_tasks, stats.reduce_tasks) > 1
        assert folder_bytes(name) == folder_bytes("a")


def test_progress_reaches_the_end_of_each_phase(run):
    seen = []
    run(WORDS, write("in", "a b\n" * 100), block_size=100, progress=seen.append)
    last = {now.phase: now for now in seen}
    assert (last["map"].bytes_done, last["map"].tasks_done) == (400, 4)
    assert Counter(now.bytes_done == now.bytes for now in last.values()) == {True: 2}
