import json
from pathlib import Path

import pytest
from support import RECORDS, output_text, write

import minimr


def parse(path, line):
    yield "seen", 1
    yield "sum", int(line)


SUMS = minimr.Job(map=parse, reduce=minimr.Sum)


@pytest.mark.parametrize("block_size", [2, 1000])
def test_bad_records_are_set_aside_with_all_that_they_yielded(run, block_size):
    result = run(
        SUMS, write("in", b"1\ntwo\n3\n\xff\n5\n"), "out", skip_bad=2, block_size=block_size
    )
    assert output_text("out") == "seen\t3\nsum\t9\n"
    assert result.stats.bad_records == 2
    kept = list(map(json.loads, Path("out/_bad_records.jsonl").read_text().splitlines()))
    assert kept == list(result.bad_records())
    assert [(bad["file"], bad["position"], bad["record"]) for bad in kept] == [
        ("in", 2, "two"),
        ("in", 8, "\udcff"),
    ]
    assert "ValueError" in kept[0]["cause"]


@pytest.mark.parametrize("block_size", [2, 1000])
def test_one_more_than_the_allowance_fails_the_job(run, block_size):
    with pytest.raises(minimr.MinimrError, match="bad records"):
        run(SUMS, write("in", "a\n1\nb\nc\n"), skip_bad=2, block_size=block_size)


def test_rows_that_do_not_parse_keep_the_positions_of_the_rest(run):
    result = run(RECORDS, write("in", "a,b\n1,2\n3\n\n4,5\n"), format="csv", skip_bad=1)
    assert list(result) == [(4, {"a": "1", "b": "2"}), (11, {"a": "4", "b": "5"})]
    assert [bad["record"] for bad in result.bad_records()] == ["3"]
