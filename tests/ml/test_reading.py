import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import dataset, kernels_as, rows_of, write

import minimr
from minimr import ml
from minimr.ml.reading import decimals

ROWS = [[1.5, "red", "yes"], [None, "blue", "no"], [-3.0, None, "yes"], [40.0, "red", "no"]]
CSV = "size,colour,ok\n1.5,red,yes\n,blue,no\n-3,,yes\n40,red,no\n"
BODY = CSV.partition("\n")[2]
ARFF = """% about
@RELATION 'a thing'
@attribute size REAL
@Attribute 'colour' { 'red', blue } % comment
@attribute ok {yes,no}

@DATA
% more
"""
SPELLINGS = {
    "clean": CSV,
    "no header": BODY,
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "tabs": CSV.replace(",", "\t"),
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CSV.replace("1.5", '"1,5"'),
    "spaces after commas, and marks": "1.5, red, yes\nNA, blue, no\n-3, ?, yes\n4e1, red, no\n\n",
    "aligned": " 1.5  red  yes \n   ? blue   no\n  -3    ?  yes\n +40  red   no\n",
    "title": "Report\n\n" + CSV + ",,\n",
    "title and no header": "|A note\n" + BODY,
    "ARFF": ARFF + "1.5, 'red', yes\n?,blue,no % why\n\n-3,?,\"yes\"\n40,red,no",
    "plain ARFF": ARFF + "1.5,red,yes\n?,blue,no\n-3,?,yes\n40,red,no\n",
    "sparse ARFF": ARFF + "{0 1.5}\n{0 ?, 1 blue, 2 no}\n{0 -3,1 ?}\n{0 40, 1 'red', 2 no}\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("block_size", [7, None])
def test_a_table_reads_the_same_however_it_is_saved(spelling, block_size, kernels):
    assert rows_of(dataset(write("in", SPELLINGS[spelling]), 3, block_size=block_size)) == ROWS


def test_compressed_parquet_and_frames():
    frame = pd.DataFrame(ROWS, columns=["size", "colour", "ok"])
    frame.to_parquet("in.parquet")
    zipped = write("in.arff.gz", gzip.compress(SPELLINGS["ARFF"].encode()))
    categorical = frame.astype({"colour": "category"})
    for source in "in.parquet", zipped, frame, categorical, ROWS, np.array(ROWS, object):
        assert rows_of(dataset(source, 3)) == ROWS


def test_files_may_differ_in_order_case_separator_and_header():
    write("in/a", CSV)
    write("in/b", "OK;extra;Size;colour\nno;x;7;green\n")
    write("in/c", "8,red,yes\n")
    write("in/d", "")
    assert rows_of(dataset("in", "ok")) == [*ROWS, [7, "green", "no"], [8, "red", "yes"]]


@pytest.mark.parametrize(
    "text, names",
    [
        ("a,b\nx,p\ny,q\n", ["a", "b"]),
        ("x,p\ny,q\nx,q\n", ["column_1", "column_2"]),
        ("0,1,2,3\n.5,1,2,1\n.7,3,4,0\n", ["0", "1", "2", "3"]),
        ("id,2020\n1,5\n2,6\n", ["id", "2020"]),
    ],
)
def test_whether_the_first_row_is_a_header(text, names):
    assert [column.name for column in dataset(write("in", text), 2).schema.columns] == names


def test_overrides():
    write("in", "a,b,c,d\n1,2,3,x\n4,5,6,y\n")
    data = dataset("in", "z", columns=list("wxyz"), ignore="w", nominal=[2])
    assert [c.kind for c in data.schema.columns] == ["ignored", "nominal", "numeric", "label"]
    assert rows_of(data) == [["2", 3, "x"], ["5", 6, "y"]]
    assert dataset("in", 4, header=False).schema.rows == 3


def test_values_that_look_alike():
    c, y = dataset(write("in", "c,y\n\xe9,yes\ne\u0301,Yes\n"), "y").schema.columns
    assert (c.values, y.note) == (("\xe9",), "'Yes' and 'yes' count as different values")


def test_an_unclear_comma_is_asked_about():
    write("in", "n;y\n1,234;a\n5;b\n")
    with pytest.raises(minimr.InputError, match=r"'1,234' may stand for decimals or thousands"):
        rows_of(dataset("in", "y"))
    assert rows_of(dataset("in", "y", decimal=","))[0] == [1.234, "a"]
    assert rows_of(dataset("in", "y", decimal="."))[0] == [1234, "a"]


def test_a_column_that_turns_to_text_late(kernels):
    write("in", "n,m,y\n" + "1,2,a\n2,3,b\n" * 30_000 + "many,4,a\n")
    n, m, _ = dataset("in", "y").schema.columns
    assert (n.kind, n.values, m.kind) == ("nominal", ("1", "2", "many"), "numeric")
    assert "'many'" in n.note
    with pytest.raises(minimr.InputError, match=r"(?s)'n' is numeric, and 'many'.*line 60002 "):
        rows_of(dataset("in", "y", numeric=["n"]))
    forgiving = dataset("in", "y", numeric=["n"], skip_bad=1)
    assert (forgiving.schema.rows, len(forgiving.table.bad_records)) == (60_000, 1)


def test_ids_and_free_text_are_left_out_and_reported():
    write("in", "id,some,y\n" + "".join(f"u{n},s{n % 150},{n % 2}\n" for n in range(12_000)))
    data = dataset("in", "y")
    ids, some, _ = data.schema.columns
    assert (ids.kind, some.kind) == ("ignored", "nominal")
    assert "over 10,000 values" in ids.note
    assert not data.statistics().nominal["id"].by_value()


def test_libsvm():
    write("train", "+1 3:1 10:2.5 # why\n-1\n\n1.0 qid:4 3:-1\n" + "-1 3:0\n" * 50_000 + "1 0:7\n")
    data = dataset("train")
    rows = rows_of(data)
    assert rows[:3] + rows[-1:] == [
        [0, 1, 2.5, "1"],
        [0, 0, 0, "-1"],
        [0, -1, 0, "1"],
        [7, 0, 0, "1"],
    ]
    assert rows_of(dataset(write("test", "1 10:4 99:1\n")), schema=data.schema) == [[0, 0, 4, "1"]]


@pytest.mark.parametrize(
    "text, label, message",
    [
        (CSV, "colr", "did you mean 'colour'"),
        (CSV, None, "say which column is the label"),
        (CSV + "1,red,yes,more\n", "ok", r"(?s)4 cells and the table has 3.*line 6 "),
        (CSV + "inf,red,yes\n", "ok", r"(?s)'size' holds inf.*line 6 "),
        ("", 1, "no rows"),
        ("a,b\n", "b", "no rows"),
        ("a,b\n1,\n2,?\n", "b", "none of its 2 rows"),
        ("a,b\n" + "".join(f"1,{n}\n" for n in range(6000)), "b", "over 5,000 classes"),
        ("@relation r\n@attribute a numeric\n", None, "no @data"),
        ("@relation r\n@attribute a relational\n@data\n", None, r"(?s)relational.*line 2 "),
        (ARFF + "1,red,yes,{2}\n", None, r"(?s)weight.*line 9 "),
        (ARFF + "{7 1}\n", None, "line 9 "),
        ("1 1:2\n1 1:x\n", None, r"(?s)'x' is no number.*line 2 "),
        ("1 1:2\n1 1\n", None, r"(?s)index:value.*line 2 "),
    ],
    ids=range(14),
)
def test_bad_input_names_its_cause(text, label, message, kernels):
    with pytest.raises(minimr.MinimrError, match=message):
        rows_of(dataset(write("in", text), label))


def test_a_pairs_file_is_never_taken_for_the_cache():
    job = minimr.Job(map=lambda path, line: [(None, b"not a pickle")])
    minimr.run(job, write("in", CSV), "pairs", output_format="pairs", runner="inline")
    with pytest.raises(minimr.InputError, match="pairs file is not a table"):
        rows_of(dataset("pairs"), schema=dataset("in", "ok").schema)


_numbers = st.one_of(
    st.from_regex(r"-?[0-9]{0,9}\.[0-9]{1,9}|[-+]?[0-9]{1,18}\.?", fullmatch=True),
    st.floats(-1e100, 1e100).map(repr),
    st.just(""),
)


@pytest.mark.parametrize("mode", ["compiled", "interpreted"])
@given(st.lists(st.tuples(_numbers, _numbers), max_size=8), st.sampled_from(["\n", "\r\n"]))
def test_the_compiled_parser_gives_the_floats_that_python_does(mode, pairs, end):
    pairs, scan, scans = [("1", "2"), *pairs], decimals.Scanner.scan, []
    with kernels_as(mode), pytest.MonkeyPatch.context() as patch:
        patch.setattr(decimals.Scanner, "scan", lambda *a: scans.append(scan(*a)) or scans[-1])
        found = rows_of(
            dataset(write("in", f"a,y,b{end}" + "".join(f"{a},k,{b}{end}" for a, b in pairs)), "y")
        )
    assert scans and all(scans)
    assert repr(found) == repr([[*(float(c) if c else None for c in pair), "k"] for pair in pairs])


@pytest.mark.parametrize("header", ["2019,2020,2021,y", "2021,2020,2019,y"])
def test_names_that_are_numbers(header):
    schema = dataset(write("in", "2019,2020,2021,y\n1,2,3,a\n4,5,6,b\n"), "y").schema
    assert (schema.rows, schema.classes) == (2, ("a", "b"))
    row = header.replace("202", "").replace("201", "").replace("y", "a")
    assert rows_of(dataset(write("test", f"{header}\n{row}\n")), schema=schema) == [[9, 0, 1, "a"]]


def test_a_frames_index_is_no_feature_and_its_categories_stay_nominal():
    frame = pd.DataFrame(
        {"zip": pd.Categorical([10001, 94110, 10001]), "y": list("aba")}, [5, 1, 2]
    )
    frame.to_parquet("in.parquet")
    frame.to_csv("in.csv")
    assert rows_of(dataset(frame, "y")) == rows_of(dataset("in.parquet", "y"))
    assert rows_of(dataset(frame, "y"))[1] == ["94110", "b"]
    assert rows_of(dataset("in.csv", "y"))[1] == [94110, "b"]


def test_a_frame_matches_its_own_csv():
    days = pd.to_datetime(["2020-01-01", "2020-01-02"])
    columns = {"flag": [True, False], "day": days, "band": pd.cut([1, 9], 2), "mixed": [pd.NA, "x"]}
    frame = pd.DataFrame(columns | {"id": [10.0**15, 2.0], "y": [False, True]})
    frame.to_csv("in", index=False)
    schema = dataset("in", "y", nominal="id").schema
    assert rows_of(dataset(frame), schema=schema) == rows_of(dataset("in"), schema=schema)


@pytest.mark.parametrize(
    "files",
    [
        ["x;z;y\n0,5;1.100;a\n", "x;z;y\n1;1.100;b\n"],
        ["x;z;y\n1;1.100;b\n", "x;z;y\n0,5;1.100;a\n"],
        ["x;y\n" + "1;a\n" * 60 + "0,5;b\n"],
    ],
    ids=range(3),
)
def test_a_decimal_mark_that_is_not_settled_for_all_rows(files):
    paths = [write(f"in{n}", text) for n, text in enumerate(files)]
    with pytest.raises(minimr.InputError, match="--decimal"):
        rows_of(dataset(paths, "y"))
    assert rows_of(dataset(paths, "y", decimal=","))[0][-2] in (1100, 1)


@pytest.mark.parametrize("row", ["2,red,yes {5}", "{0 2,2 no} {5}"])
def test_an_arff_weight_is_never_part_of_a_class(row):
    assert rows_of(dataset(write("in", ARFF + "{0 9,2 no}  % c\n{0 9,2 no}%\n")))[1] == [
        9,
        "red",
        "no",
    ]
    with pytest.raises(minimr.InputError, match="weight"):
        rows_of(dataset(write("in", ARFF + row)))


def test_na_is_no_class_among_numbers():
    assert dataset(write("in", "a,y\n1,0\n2,1\n3,NA\n"), "y").schema.classes == ("0", "1")
    assert dataset(write("in", "a,y\n1,EU\n3,NA\n"), "y").schema.classes == ("EU", "NA")


def test_the_label_never_stands_in_for_a_feature():
    schema = dataset(write("in", "Y,n,y\n1,1,0\n2,1,1\n"), "y").schema
    with pytest.raises(minimr.InputError, match="no column named 'Y'"):
        rows_of(dataset(write("test", "n,y\n1,0\n")), schema=schema)


def test_a_sparse_table_has_the_statistics_and_lines_of_the_full_one():
    draw, names = np.random.default_rng(0), ["label", *map(str, range(1, 9))]
    x = draw.integers(-9, 9, (700, 8)) * (draw.random((700, 8)) < np.linspace(0.05, 1, 8))
    x = np.column_stack([x[:, :6], draw.random(700) + 1, np.full(700, 3)])
    rows = [["abc"[n % 3], *(f"{v:.8g}" if v else "0" for v in row)] for n, row in enumerate(x)]
    rows[5][2] = "nan"
    write("full", "".join(",".join(row) + "\n" for row in [names, *rows]))
    pairs = [[f"{n}:{v}" for n, v in enumerate(row) if n and v != "0"][::-1] for row in rows]
    write(
        "sparse", "".join(f"{r[0]} 8:9 {' '.join(p)}\n" for r, p in zip(rows, pairs, strict=True))
    )
    tables = [dataset(name, "label", block_size=4000) for name in ("full", "sparse")]
    full, sparse = (table.statistics() for table in tables)
    np.testing.assert_allclose(*(s.moments_of("abc", names[1:]) for s in (full, sparse)), atol=1e-9)
    for facts in (full, sparse):
        np.testing.assert_allclose([facts.low, facts.high], [x.min(0), x.max(0)], 1e-7)
        assert facts.distinct.counts().tolist() == [len(set(c)) % 700 for c in x.T]
    assert rows_of(tables[0]) == rows_of(tables[1])
    for table, name in zip(tables, ("a", "b"), strict=True):
        ml.stratify(table, name, folds=2)
    assert Path("a/part-00001").read_bytes() == Path("b/part-00001").read_bytes()


@pytest.mark.parametrize("name, last", [("in.svm", "q\n"), ("in", "q 1:2\n")])
def test_libsvm_may_start_with_rows_of_zeros(name, last):
    assert dataset(write(name, "p\n" * 400 + last)).schema.class_rows == (400, 1)
