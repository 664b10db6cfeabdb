import gzip
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, inline, output_text, write

import minimr
from minimr.streaming import Stream, fields, lines

KEY_FIELDS = "org.apache.hadoop.mapred.lib.KeyFieldBased"


def streamed(job, content, **options):
    result = inline(job, write("in", content), output_format="bytes", **options)
    return [open(part, "rb").read() for part in result.parts]


@given(
    st.lists(st.text("a:\t\0é", max_size=8), min_size=1),
    st.sampled_from(["\t", ":", "::", "é"]),
    st.integers(1, 3),
)
def test_a_key_ends_at_its_nth_separator(texts, separator, count):
    rows, mark = [text.encode() for text in texts], separator.encode()
    cut = [row.split(mark, count) for row in rows]
    expected = [(mark.join(c[:count]), c[count] if len(c) > count else None) for c in cut]
    assert list(lines.to_pairs(b"\n".join(rows) + b"\n", mark, count)) == expected


def test_the_line_protocol():
    content = b"\xef\xbb\xbfb\t2\t3\r\n\xff\na\n\nb\t1"
    assert streamed(Stream(reducer="cat -A"), content) == [
        b"^I$\t\na^I$\t\nb^I2^I3$\t\nb^I1$\t\nM-^?^I$\t\n"
    ]
    assert streamed(Stream("cat", reducers=0), "b\t1\na\n") == [b"b\t1\na\t\n"]


def test_a_file_of_data_does_not_hide_a_command_of_its_name():
    write("cat", "a furry thing")
    assert streamed(Stream("cat", reducers=0), "a\t1\n") == [b"a\t1\n"]


def test_a_program_may_stop_reading_or_print_without_end():
    content = "line\n" * 1_000_000
    assert streamed(Stream("head -n 1", reducers=0), content, block_size="9MB") == [b"line\t\n"]
    (part,) = streamed(Stream("sed p", "wc -l"), content, memory="8MB")
    assert part == b"2000000\t\n"


def test_a_combiner_changes_only_what_is_shuffled():
    add = "awk '{n[$1] += $2} END {for (k in n) print k \"\\t\" n[k]}'"
    plain, combined = (
        inline(
            Stream("sed 's/$/\\t1/'", add, c), write("in", "a\n" * 50_000), output_format="bytes"
        )
        for c in (None, add)
    )
    assert open(combined.parts[0]).read() == open(plain.parts[0]).read() == "a\t50000\n"  # noqa: SIM115
    assert combined.stats.shuffled_bytes < plain.stats.shuffled_bytes


def test_a_secondary_sort():
    define = {
        "stream.map.output.field.separator": ".",
        "stream.num.map.output.key.fields": 3,
        "map.output.key.field.separator": ".",
        "mapred.partitioner.class": f"{KEY_FIELDS}Partitioner",
        "mapreduce.partition.keypartitioner.options": "-k1,1",
        "mapreduce.job.output.key.comparator.class": f"{KEY_FIELDS}Comparator",
        "mapreduce.partition.keycomparator.options": "-k1,1 -k2,2nr",
    }
    rows = [f"{name}.{n}.x.value" for n in (9, -1, 10, 100) for name in "abcdef"]
    parts = streamed(Stream(reducer="cat", reducers=3, define=define), "\n".join(rows))
    assert sum(map(bool, parts)) > 1
    for name in "abcdef":
        together = "".join(f"{name}.{n}.x\tvalue\n" for n in (100, 10, 9, -1)).encode()
        assert any(together in part for part in parts)


@pytest.mark.parametrize(
    ("options", "ordered"),
    [
        ("-r", ["b", "ab", "a\0", "a", ""]),
        ("-n", ["-2.5", "x", ".5", "9 b", "10", "9007199254740992", "9007199254740993"]),
        ("-k2.2,2.3", ["z 9aa9", "y 1ab1"]),
        ("-k2 -k1,1r", ["b", "a", "a a z", "a b"]),
    ],
)
def test_key_options(options, ordered):
    def rank(text):
        return [part.rank(text.encode(), b" ") for part in fields.parse(options)]

    assert sorted(ordered, key=rank) == ordered


MAPPER = """#!{}\r
import os, sys
for line in sys.stdin:
    print("reporter:counter:Lines,read,2", file=sys.stderr)
    names = "mapreduce_map_input_file", "mapreduce_task_partition", "my_own_setting", "GIVEN"
    print(line.strip(), *map(os.getenv, names), open("table").read(), sep="\\t")
print("reporter:status:nearly", "a log line", sep="\\n", file=sys.stderr)
"""


def test_the_command_line():
    write("in/a", "one\n")
    write("in/b.gz", gzip.compress(b"two\n"))
    script = write("code/my map.py", MAPPER.format(sys.executable))
    done = command(
        *("stream", "-Dmy.own-setting=s", "-files", write("t", "T") + "#table", "-file", script),
        *("-input", "in/a", "in/b.gz", "-output", "out", "-mapper", "'my map.py' -q"),
        *("-cmdenv", "GIVEN=g=h", "-reducer", "NONE", "--workers", 1),
    )
    assert output_text("out").replace(os.getcwd(), "/here") == (
        "one\tfile:///here/in/a\t0\ts\tg=h\tT\ntwo\tfile:///here/in/b.gz\t1\ts\tg=h\tT\n"
    )
    assert "status: nearly\na log line\n" in done.stderr and "Lines,read: 4" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-archives a.zip", "-archives is not supported"),
        ("-inputformat KeyValueTextInputFormat", "KeyValueTextInputFormat is not supported"),
        ("-D mapreduce.output.fileoutputformat.compress=true", "compress is not supported"),
        ("-partitioner my.Own", "my.Own is not supported"),
        ("-reducer aggregate", "aggregate is a Java class"),
        ("-numReduceTasks some", "whole number"),
        ("-mapper cut -f1", "-f1 is not supported"),
        ("-mapper sed p", "quote a command"),
        ("-mapper nowhere", "cannot run nowhere"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(flags, message):
    done = command("stream", "-input", write("in", "a"), *flags.split())
    assert done.returncode == 2 and message in done.stderr


def test_a_failing_program():
    mapper = "sh -c 'echo half; echo out of luck >&2; exit 3'"
    with pytest.raises(minimr.JobError, match=r"on in: sh .* status 3\nout of luck"):
        streamed(Stream(mapper), "a")
    lenient = Stream(mapper, define={"stream.non.zero.exit.is.failure": "false"})
    assert streamed(lenient, "a") == [b"half\t\n"]
