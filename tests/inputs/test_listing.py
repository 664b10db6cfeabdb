import datetime
import gzip
import os
import zipfile

import fsspec
import pyarrow as pa
import pyarrow.parquet
import pytest
from support import RECORDS, WORDS, inline, records, write

import minimr

PATHS = minimr.Job(map=lambda path, line: [(path, line)])


def test_order_is_argument_then_sorted_path():
    for name in "z", "d/b", "d/a/x", "d/_skipped", "d/.hidden", "d/_logs/x", "g2.txt", "_g1.txt":
        write(name, name)
    found = [path for path, _ in inline(PATHS, ["z", "d", "*.txt", "d/_skipped"])]
    assert found == ["z", "d/a/x", "d/b", "_g1.txt", "g2.txt", "d/_skipped"]


def test_odd_names_and_links():
    write("d/[1] é.txt", "brackets")
    write(os.fsdecode(b"d/\xff"), "not UTF-8")
    os.symlink("..", "d/loop")
    assert records("d/[1] é.txt") == ["brackets"]
    assert records(".") == ["brackets", "not UTF-8"]


def test_a_glob_over_earlier_output_skips_its_marker():
    inline(WORDS, write("in", "a"), "out")
    assert records("out/*") == records("out") == ["a\t1"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing", "cannot read missing: no such file"),
        ("*.nothing", r"no files match \*.nothing"),
        ("bare", "no files to read in bare"),
        ("broken", "cannot read broken/link"),
        ("nonsense://x", "cannot read nonsense://x"),
        ("memory://absent", "no such file"),
    ],
)
def test_nothing_to_read_is_an_error(path, message):
    write("bare/_SUCCESS", "")
    os.mkdir("broken")
    os.symlink("nowhere", "broken/link")
    with pytest.raises(minimr.InputError, match=message):
        inline(WORDS, [write("fine", "a"), path])


def test_an_empty_file_gives_an_empty_result(run):
    assert list(run(WORDS, write("in", ""))) == []


def test_thousands_of_small_files_share_tasks(run):
    for n in range(2000):
        write(f"in/{n:04}.gz", gzip.compress(f"all n{n % 7}".encode()))
    result = run(WORDS, "in")
    assert dict(result)["all"] == 2000
    assert result.stats.map_tasks < 20


def test_too_many_splits_are_refused():
    with pytest.raises(minimr.UsageError, match="raise the block size"):
        inline(WORDS, write("in", "x" * 300_000), block_size=1)


def test_urls(run, tmp_path):
    fsspec.filesystem("memory").pipe({"/books/a.gz": gzip.compress(b"a"), "/books/_no": b"no"})
    with zipfile.ZipFile("books.zip", "w") as archive:
        archive.writestr("1.txt", "zip\n" * 50)
        archive.writestr("2.md", "no")
    urls = ["memory://books", f"zip://*.txt::{tmp_path}/books.zip", f"file://{tmp_path}/plain"]
    write("plain", "file")
    assert dict(run(WORDS, urls, block_size=30)) == {"a": 1, "zip": 50, "file": 1}


def test_parquet_splits_by_row_group_and_keeps_types(run):
    rows = [{"n": n, "s": str(n) if n % 3 else None, "day": datetime.date.min} for n in range(9000)]
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), "in", row_group_size=1000)
    result = run(RECORDS, "in", format="parquet", block_size=1)
    assert list(result) == list(enumerate(rows))
    assert result.stats.map_tasks > 2
    with pytest.raises(minimr.InputError, match="cannot read text"):
        run(RECORDS, write("text", "not Parquet"), format="parquet")
