import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import RECORDS, inline, records, write

import minimr

cells = st.lists(st.sampled_from(["a", "é", ",", '"', "\n", "\r\n", "x,y\n"]), max_size=4).map(
    "".join
)


@given(
    st.lists(st.tuples(cells, cells).filter(any), max_size=5),
    st.integers(1, 25),
    st.sampled_from(["\n", "\r\n"]),
)
@settings(max_examples=150)
def test_quoted_line_ends_survive_any_split(rows, block_size, line_end):
    csv.writer(text := io.StringIO(), lineterminator=line_end).writerows([("a", "b"), *rows])
    found = list(inline(RECORDS, write("in", text.getvalue()), format="csv", block_size=block_size))
    assert [row for _, row in found] == [{"a": a, "b": b} for a, b in rows]
    assert found == list(inline(RECORDS, "in", format="csv"))


def test_lines_in_quotes_that_look_like_rows_are_never_mapped_for_good(run):
    def count(path, row):
        minimr.task().count("rows")
        yield int(row["id"]), row["note"]  # raises on the first of the false rows

    note = "oops,x\n" + "7,y\n" * 30
    write("in", "id,note\n" + "".join(f'{n},"{note}"\n' for n in range(6)))
    for block_size in 5, 37, 200:
        result = run(minimr.Job(map=count), "in", format="csv", block_size=block_size)
        assert list(result) == [(n, note) for n in range(6)]
        assert result.counters == {"rows": 6}
        assert result.stats.retries > 0


def test_a_quote_within_a_cell_is_plain_text():
    write("in", 'size,item\n12",pizza\n"7""",record\n3,5" disk\n')
    for block_size in range(1, 45, 3):
        found = [tuple(row.values()) for row in records("in", format="csv", block_size=block_size)]
        assert found == [('12"', "pizza"), ('7"', "record"), ("3", '5" disk')]


def test_each_file_has_its_own_header_and_every_cell_is_text(run):
    write("in/1.csv", "a,b\n" + "007,NA\n" * 20_000 + "seven,\n")
    write("in/2.csv", "b;a\n2;1\n")
    write("in/3.csv", "a,b\n")
    write("in/4.csv", "")
    expected = [("007", "NA")] * 20_000 + [("seven", ""), ("1", "2")]
    by_row = minimr.Job(map=lambda path, row: [(row["a"], row["b"])])
    by_batch = minimr.Job(map_batch=lambda path, batch: [(batch["a"], batch["b"])])
    for job in by_row, by_batch:
        assert list(run(job, "in", format="csv", block_size="50KB")) == expected


@pytest.mark.parametrize(
    "text",
    [
        'name,price\nAnn,"1,5"\nBob,2\n',
        "name;price\r\nAnn;1,5\r\nBob;2",
        "name\tprice\rAnn\t1,5\rBob\t2\r",
        "name|price\nAnn|1,5\nBob|2\n",
        '\ufeff"name","price"\n"Ann","1,5"\n"Bob","2"\n',
        '\n\nname, price\n\nAnn,"1,5"\n,\n  \nBob,2\n,\n\n',
        'Price list\n\nname,price\nAnn,"1,5"\nBob,2\n',
        "Price list;\nMarch;\n;\nname;price\nAnn;1,5\nBob;2\n",
        "Prices, March\nname;price\nAnn;1,5\nBob;2\n",
        "sep=;\nname;price\nAnn;1,5\nBob;2\n",
    ],
)
@pytest.mark.parametrize("block_size", [4, 1000])
def test_files_as_people_save_them(text, block_size):
    expected = [{"name": "Ann", "price": "1,5"}, {"name": "Bob", "price": "2"}]
    assert records(write("in", text), format="csv", block_size=block_size) == expected


def test_skipped_lines_are_counted():
    result = inline(RECORDS, write("in", "Title\na,b\n1,2\n,\n\n3,4\n"), format="csv", block_size=5)
    assert result.stats.skipped_lines == 2


def test_one_column():
    found = records(write("in", 'note\nplain\n"a, b"\nc;d\n""\n'), format="csv")
    assert [row["note"] for row in found] == ["plain", "a, b", "c;d", ""]


def test_a_stated_layout():
    write("in", "made, by, hand\n1 2\n3 4\n")
    layout = minimr.Csv(separator=" ", columns=["x", "y"], skip=1)
    assert records("in", format=layout, block_size=3) == [
        {"x": "1", "y": "2"},
        {"x": "3", "y": "4"},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,4,5\n", "3 cells and the table has 2.*line 4 "),
        ('a,b\n"1\n1",2\n3\n', "1 cell and the table has 2.*line 4 "),
        ("a\n1,2\n3,4\n", "2 cells and the table has 1.*line 2 "),
        ('a,b\n1,2\n3,"4\n5,6\n', "quote is never closed.*line 3 "),
        ('a,"b\n1,2\n', "quote in the header is never closed"),
        ("a,b,a\n1,2,3\n", "more than one column named 'a'"),
        ("a,b;c\n1,2;3\n", "--separator"),
    ],
)
@pytest.mark.parametrize("block_size", [3, 1000])
def test_bad_files_are_explained(run, text, message, block_size):
    with pytest.raises(minimr.InputError, match=f"(?s){message}"):
        run(RECORDS, write("in", text), format="csv", block_size=block_size)


def test_a_run_of_spaces_is_one_separator():
    write("in", '  a   b \n 1  "x  y"\n   \n22 z  ')
    for block_size in 3, 1000:
        found = records("in", format=minimr.Csv(" "), block_size=block_size)
        assert found == [{"a": "1", "b": "x  y"}, {"a": "22", "b": "z"}]
