import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import write

import minimr
from minimr.mrjob import MRJob, MRStep, protocol


def outcome(cls, text, *arguments):
    job = cls(["-r", "inline", *arguments]).sandbox(stdin=io.BytesIO(text))
    with job.make_runner() as runner:
        runner.run()
        return list(job.parse_output(runner.cat_output())), runner.counters()


class Shapes(MRJob):
    def mapper(self, _, line):
        yield ("k", 1), {1: (2, 3)}
        yield {"a": None}, line

    def reducer(self, key, values):
        yield repr(key), repr(list(values))


def test_pairs_arrive_as_their_protocol_brings_them():
    assert outcome(Shapes, b"caf\xe9\r\n")[0] == [
        ("['k', 1]", "[{'1': [2, 3]}]"),
        ("{'a': None}", "['café']"),
    ]
    for internal in protocol.PickleProtocol, protocol.ReprProtocol:
        exact = type("Exact", (Shapes,), {"INTERNAL_PROTOCOL": internal})
        assert ("('k', 1)", "[{1: (2, 3)}]") in outcome(exact, b"x")[0]


class Steps(MRJob):
    SORT_VALUES = True

    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--times", type=int, default=1)
        self.add_file_arg("--skip")

    def load(self):
        self.skipped = Path(self.options.skip).read_text().split()
        yield "start", 0

    def words(self, _, line):
        self.increment_counter("a,b", "lines")
        yield from ((w, self.options.times) for w in line.split() if w not in self.skipped)

    def begin(self):
        self.held = []

    def hold(self, word, counts):
        self.held.append((word, sum(counts)))

    def release(self):
        return self.held

    def total(self, word, counts):
        yield None, sum(counts)

    def steps(self):
        hooks = {"combiner_init": self.begin, "combiner": self.hold, "combiner_final": self.release}
        return [
            MRStep(mapper_init=self.load, mapper=self.words, reducer=self.total, **hooks),
            MRStep(reducer=lambda _, counts: [("all", list(counts))]),
        ]


def test_steps_hooks_arguments_counters_and_sorted_values():
    before = dict(os.environ)
    found = outcome(Steps, b"a a a a b\nb c d", "--times", "3", "--skip", write("x/stop", "d"))
    assert found == ([("all", [0, 12, 3, 6])], [{"a;b": {"lines": 2}}, {}])  # sorted as text
    assert os.environ == before


def test_programs_among_the_steps():
    class Mixed(MRJob):
        OUTPUT_PROTOCOL = protocol.RawValueProtocol

        def steps(self):
            return [
                MRStep(mapper_pre_filter="grep a", mapper=lambda _, line: [(line, 1)]),
                MRStep(reducer_cmd="uniq"),
                MRStep(mapper=lambda word, one: [(None, word * 2)]),
                MRStep(mapper_cmd=["tr", "a", "A"]),
            ]

    assert outcome(Mixed, b"ab\nb\nab\na")[0] == [(None, "AA"), (None, "AbAb")]
    assert outcome(Mixed, b"b")[0] == []


def test_whole_files():
    class Sizes(MRJob):
        def mapper_raw(self, path, uri):
            yield uri, os.path.getsize(path)

    assert outcome(Sizes, b"", write("in", "a\nb"))[0] == [(f"file://{os.getcwd()}/in", 3)]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"HADOOP_INPUT_FORMAT": "x"}, "HADOOP_INPUT_FORMAT is not supported"),
        ({"JOBCONF": {"mapreduce.map.memory.mb": 1}}, "memory.mb is not supported"),
        ({"PARTITIONER": "x"}, "use SORT_VALUES"),
        ({"INPUT_PROTOCOL": protocol.PickleProtocol}, "--trust"),
        ({"INTERNAL_PROTOCOL": protocol.JSONValueProtocol}, "has no keys"),
        ({"combiner_cmd": lambda self: "cat"}, "combiner_cmd"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(parts, message):
    with pytest.raises(minimr.UsageError, match=message):
        outcome(type("Odd", (Shapes,), parts), b"")


SCRIPT = """
import csv
from minimr.mrjob.job import MRJob
csv.register_dialect("own", delimiter=";")
seen = []
class Count(MRJob):
    def configure_args(self):
        super().configure_args()
        self.add_passthru_arg("--cluster", default="its own option")
    def mapper(self, _, line):
        seen.append(next(csv.reader([line], "own"))[0])
    def mapper_final(self):
        return ((word, 1) for word in seen)
    def reducer(self, word, ones):
        yield word, sum(ones)
if __name__ == "__main__":
    Count.run()
"""


def test_as_a_script():
    def run(text, *inputs):
        command = [sys.executable, write("my-job.py", SCRIPT), "-q", "--num-cores=1", *inputs]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    assert run("é;x\na\n", "-", write("more", "é")).stdout == '"a"\t1\n"\\u00e9"\t2\n'
    failed = run("a\n\n")
    assert failed.returncode == 1 and "line 2" in failed.stderr and "minimr replay" in failed.stderr


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The real mrjob's Python, and the folder of its example jobs."""
    subprocess.check_call([sys.executable, "-m", "venv", env := tmp_path_factory.mktemp("mrjob")])
    subprocess.check_call([env / "bin/pip", "install", "-q", "mrjob==0.7.4", "setuptools<80"])
    return env / "bin/python", *env.glob("lib/*/site-packages/mrjob/examples")


@pytest.mark.install
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="mrjob does not import there")
def test_mrjobs_own_examples_give_its_output(original):
    python, examples = original
    write("stop_words.txt", (examples / "stop_words.txt").read_bytes())
    for name, *options in map(str.split, _EXAMPLES):
        source = (script := examples / f"mr_{name}.py").read_text()
        source = source.replace("from mrjob.py2 import to_unicode", "to_unicode = str")
        ported = write("job.py", re.sub(r"(?m)^from mrjob", "from minimr.mrjob", source))
        arguments = "--no-conf", "-q", *options, *examples.glob("docs-to-classify/*")
        theirs = subprocess.check_output([python, script, "-r", "local", *arguments])
        ours = subprocess.check_output([sys.executable, ported, *arguments])
        if name == "text_classifier":  # its dicts and sums follow the order of sets and of values
            ours, theirs = map(_as_data, (ours, theirs))
        assert theirs and sorted(ours.splitlines()) == sorted(theirs.splitlines()), name


def _as_data(output):
    pairs = (b"[%b]" % line.replace(b"\t", b",") for line in output.splitlines())
    parsed = (json.loads(pair, parse_float=lambda text: round(float(text), 8)) for pair in pairs)
    return "\n".join(json.dumps(pair, sort_keys=True) for pair in parsed)


_EXAMPLES = (
    *("count_lines_by_file", "count_lines_right", "grep -e the", "log_sampler --sample-size 9999"),
    *("most_used_word", "next_word_stats", "wc", "word_freq_count"),
    *("words_containing_u_freq_count", "text_classifier"),
)
