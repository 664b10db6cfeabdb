import bz2
import gzip
import io
import lzma
import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RECORDS, inline, records, write

import minimr
from minimr.inputs.framing import Lines

LINES = minimr.Job(map_batch=lambda path, batch: [(None, batch["line"])])
BOM = "\ufeff"


@given(
    st.lists(
        st.sampled_from(["a", "é", "😀", "\n", "\r\n", "\r", BOM, "\x0b", "\u2028"]), max_size=12
    ),
    st.integers(1, 9),
)
def test_the_records_are_the_same_at_any_split_size(pieces, block_size):
    text = "".join(pieces)
    expected = [line.rstrip("\n") for line in io.StringIO(text.removeprefix(BOM), newline=None)]
    found = list(inline(RECORDS, write("in", text), block_size=block_size))
    assert [line for _, line in found] == expected
    assert [line for _, line in inline(LINES, "in", block_size=block_size)] == expected
    assert found == list(inline(RECORDS, "in"))
    assert all(text.encode()[position:].startswith(line.encode()) for position, line in found)


def test_every_split_size_on_real_workers(run):
    write("in", BOM + "é€\r\n\r\n" + "long" * 5 + "\nlast")
    for block_size in range(1, 40):
        assert [line for _, line in run(RECORDS, "in", block_size=block_size)] == [
            *("é€", "", "long" * 5, "last")
        ]


@pytest.mark.parametrize("block_size", [65_537, 262_144, "64MB"])
def test_lines_longer_than_a_read_and_crlf_at_its_edge(block_size):
    lines = ["a" * 65_535, "b" * 196_606, "c" * 1_500_000, "d"]
    assert records(write("in", "\r\n".join(lines)), block_size=block_size) == lines


@pytest.mark.parametrize("block_size", [10, "64MB"])
def test_a_crlf_is_one_line_end_wherever_a_read_stops(monkeypatch, block_size):
    lines = ["a" * 40, "b", "c" * 17, "d"]
    write("in", "\r\n".join(lines))
    for peek in range(2, 45):
        monkeypatch.setattr("minimr.inputs.source._PEEK_BYTES", peek)
        assert records("in", block_size=block_size) == lines


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(Lines, "max_record_bytes", 1000)
    with pytest.raises(minimr.InputError, match=r"(?s)longer than the limit.*line 2 "):
        records(write("in", "ok\n" + "x" * 1_000_000))


def with_arrow(codec):
    def compress(data):
        with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), codec) as stream:
            stream.write(data)
        return sink.getvalue().to_pybytes()

    return compress


COMPRESSORS = {
    "gz": gzip.compress,
    "GZ": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": with_arrow("zstd"),
    "lz4": with_arrow("lz4"),
}
NUMBERS = [str(n) for n in range(100_000)]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_stream_whole_even_when_concatenated(run, suffix):
    member = COMPRESSORS[suffix]("\n".join([*NUMBERS, ""]).encode())
    result = run(LINES, write(f"in.{suffix}", member * 2), block_size=1000)
    assert [line for _, line in result] == NUMBERS * 2
    assert result.stats.map_tasks == 1


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("lost", [1, 5000])
def test_a_truncated_file_is_an_error_that_names_it(suffix, lost):
    whole = COMPRESSORS[suffix]("\n".join(NUMBERS).encode())
    with pytest.raises(minimr.InputError, match=f"cannot read cut.{suffix}"):
        inline(LINES, write(f"cut.{suffix}", whole[:-lost]))


@pytest.mark.parametrize(
    "encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32", "utf-8-sig", "utf-7"]
)
@pytest.mark.parametrize("name", ["in", "in.gz"])
def test_other_encodings(encoding, name):
    data = "café\r\nnaïve €\n".encode(encoding)
    write(name, gzip.compress(data) if name.endswith("gz") else data)
    assert records(name, encoding=encoding, block_size=3) == ["café", "naïve €"]


@pytest.mark.parametrize("block_size", [3, 1000])
def test_undecodable_text_names_the_line_and_the_option(run, block_size):
    with pytest.raises(minimr.InputError, match=r"(?s)0xe9.*--encoding.*in in, line 3 \(byte 9\)"):
        run(RECORDS, write("in", b"one\r\ntwo\ncaf\xe9\n"), block_size=block_size)


def test_a_file_that_shrinks_is_an_error():
    job = minimr.Job(map=lambda path, line: write(path, "") and ())
    with pytest.raises(minimr.InputError, match="became shorter"):
        inline(job, write("in", "line\n" * 10), block_size=10)


def test_json_lines():
    write("in", BOM + '{"a": 1, "big": 12345678901234567890123}\r\n\n  \n[NaN, "\\ud800"]\n"x"')
    for block_size in 1, 1000:
        found = records("in", format="jsonl", block_size=block_size)
        assert repr(found) == repr(
            [{"a": 1, "big": 12345678901234567890123}, [float("nan"), "\ud800"], "x"]
        )


@pytest.mark.parametrize("bad", ['{"a": ', "1 2", "[" * 100_000])
def test_bad_json_names_its_line(bad):
    with pytest.raises(minimr.InputError, match=r"(?s)JSON.*in in, line 2 "):
        records(write("in", f"1\n{bad}\n3\n"), format="jsonl")


def test_json_batches_share_one_schema(run):
    job = minimr.Job(
        map_batch=lambda path, batch: [(str(batch.schema), batch["n"])], format="jsonl"
    )
    write("in", '{"n": 1}\n{"n": null}\n{"day": "2020-01-01", "n": 2.5}\n')
    schema = "n: double\nday: string"
    assert repr(list(run(job, "in", block_size=5))) == repr([(schema, n) for n in (1.0, None, 2.5)])
    for block_size in 5, 1000:
        with pytest.raises(minimr.InputError, match=re.escape("makes no table for map_batch")):
            run(job, write("in", '{"n": 1}\n{"n": "one"}\n'), block_size=block_size)
