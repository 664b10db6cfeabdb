import csv
import io
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import WORDS, emitting, inline, output_text, records, write

import minimr
from minimr.shuffle import PAIRS_MAGIC

LINES = {
    ("a", 1): "a\t1",
    ("a\tb\\", "c\r\n"): "a\\tb\\\\\tc\\r\\n",
    ("key", None): "key",
    (None, "value"): "value",
    (None, None): "",
    (1.0, 1e100): "1.0\t1e+100",
    (2**70, float("nan")): f"{2**70}\tNaN",
    ((1, "é\t"), True): '[1, "é\\t"]\ttrue',
    ("numpy", np.float32(0.5)): "numpy\t0.5",
}


@pytest.mark.parametrize("block_size", [2, 1000])
def test_text_does_not_depend_on_what_shares_a_batch(block_size):
    inline(*emitting(list(LINES)), "out", block_size=block_size)
    assert output_text("out") == "".join(f"{line}\n" for line in LINES.values())


texts = st.text(st.sampled_from('a é,"\n\r\\'), max_size=4)
some_pairs = st.lists(
    st.tuples(texts, texts | st.none() | st.integers() | st.lists(texts)), max_size=8
)


@given(some_pairs)
def test_json_lines_and_csv_read_back(pairs):
    inline(*emitting(pairs), "jsonl", output_format="jsonl", overwrite=True)
    found = list(map(json.loads, output_text("jsonl").split("\n")[:-1]))
    assert found == [{"key": key, "value": value} for key, value in pairs]

    inline(*emitting(pairs), "csv", output_format="csv", overwrite=True)
    cells = [
        v or "" if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False)
        for _, v in pairs
    ]
    expected = [{"key": key, "value": cell} for (key, _), cell in zip(pairs, cells, strict=True)]
    assert list(csv.DictReader(io.StringIO(output_text("csv"), newline=""))) == expected
    assert records("csv", format="csv") == expected


@pytest.mark.parametrize("value", [b"bytes", {1}, Decimal(1), "\ud800"])
@pytest.mark.parametrize("format", ["text", "jsonl", "csv"])
def test_what_text_cannot_hold_suggests_pairs(value, format):
    with pytest.raises(minimr.OutputError, match="--output-format pairs"):
        inline(*emitting([("k", value)]), "out", output_format=format)
    assert not Path("out").exists()


def test_parquet_parts_share_one_schema(run):
    pairs = [("a", None), ("b", {"n": 1}), ("c", {"n": 2.5, "tags": ["x"]})]
    run(*emitting(pairs), "out", output_format="parquet", block_size=1)
    assert len({pyarrow.parquet.read_schema(part) for part in Path("out").glob("part-*")}) == 1
    assert pyarrow.parquet.read_table("out").to_pydict() == {
        "key": ["a", "b", "c"],
        "value": [None, {"n": 1.0, "tags": None}, {"n": 2.5, "tags": ["x"]}],
    }


@pytest.mark.parametrize("values", [[1, "a"], ["a", b"a"], [object(), object()]])
@pytest.mark.parametrize("block_size", [2, 1000])
def test_parquet_refuses_mixed_types(values, block_size):
    with pytest.raises(minimr.OutputError, match="pairs holds any value"):
        inline(
            *emitting(list(enumerate(values))),
            "out",
            output_format="parquet",
            block_size=block_size,
        )


EXACT = [((1, 2.0), {Decimal(1)}), (None, b"x")]


def test_pairs_keep_types_and_are_valid_input(run):
    result = run(*emitting(EXACT), "out", output_format="pairs")
    assert repr(list(result)) == repr(list(run(minimr.Job(), "out"))) == repr(EXACT)


class Trap:
    def __reduce__(self):
        return write, ("sprung", "")


def test_a_strangers_pickles_load_only_on_trust(run, monkeypatch):
    traps = minimr.Job(map=lambda path, line: [("k", Trap())])
    run(traps, write("in", "a"), "pickles", output_format="pairs")
    run(WORDS, "in", "plain", output_format="pairs")
    monkeypatch.setenv("MINIMR_HOME", "another user")
    keys = minimr.Job(map=lambda key, value: [(key, None)])
    assert list(run(keys, "plain")) == [("a", None)]
    with pytest.raises(minimr.InputError, match=r"did not sign.*--trust"):
        run(keys, "pickles")
    assert not Path("sprung").exists()
    assert list(run(keys, "pickles", trust=True)) == [("k", None)]
    assert Path("sprung").exists()


def test_any_damage_to_a_pairs_file_is_noticed():
    inline(*emitting(EXACT), "out", output_format="pairs")
    whole = Path("out/part-00000").read_bytes()
    for at in range(0, len(whole), 13):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            with pytest.raises(minimr.InputError, match="cannot read damaged"):
                inline(minimr.Job(), write("damaged", damaged), format="pairs")


def test_a_newer_pairs_file_is_refused():
    with pytest.raises(minimr.InputError, match=r"version 2 .* upgrade"):
        inline(minimr.Job(), write("new", PAIRS_MAGIC + b"\2\0" + bytes(50)))
