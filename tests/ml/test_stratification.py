import csv
import itertools
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import dataset, rows_of, write

import minimr
from minimr import ml
from minimr.ml.dealing import Placer

labels = st.lists(st.sampled_from("aaaabbcd"), min_size=6, max_size=60)


def table(classes):
    return write("in", "n,y\n" + "".join(f"{n},{label}\n" for n, label in enumerate(classes)))


def dealt(path, **options):
    shutil.rmtree("out", ignore_errors=True)
    ml.stratify(path, "out", label="y", runner="inline", **options)
    parts = (csv.reader(part.open(newline="")) for part in sorted(Path("out").glob("part-*")))
    return [row for part in parts for row in itertools.islice(part, 1, None)]


def by_hand(rows):
    hands = defaultdict(Counter)
    for hand, _, label in rows:
        hands[hand][label] += 1
    return hands


def test_161_rows_make_ten_groups_of_17():
    rows = dealt(table("a" * 100 + "b" * 50 + "c" * 10 + "d"), group_size=16)
    assert by_hand(rows) == {str(n): {"a": 10, "b": 5, "c": 1, "d": 1} for n in range(10)}


@given(labels, st.integers(4, 20), st.integers(3, 40), st.integers(0, 5))
@settings(max_examples=30)
def test_groups(classes, size, block_size, seed):
    rows = dealt(table(classes), group_size=size, seed=seed)
    assert rows == dealt("in", group_size=size, seed=seed, block_size=block_size)
    assert rows == sorted(rows, key=lambda row: (int(row[0]), int(row[1])))
    hands, times = by_hand(rows), Counter(int(n) for _, n, _ in rows)
    assert len(hands) == max(1, round(len(classes) / size))
    assert sorted(times) == list(range(len(classes)))
    for label, count in Counter(classes).items():
        shares = [hand[label] for hand in hands.values()]
        assert min(shares) >= 1 and max(shares) - min(shares) <= 1
        assert sum(shares) == max(count, len(hands))


@given(labels, st.integers(2, 6), st.sampled_from([5, None]))
@settings(max_examples=20)
def test_folds_are_stratified_and_apart_and_are_those_that_are_written(classes, count, block_size):
    written = dealt(table(classes), folds=count)
    for label in set(classes):
        shares = [hand[label] for hand in by_hand(written).values()]
        assert len(shares) == count and max(shares) - min(shares) <= 1
    for fold, sides in enumerate(dataset("in", "y", block_size=block_size).folds(count)):
        rest, held = ([int(n) for n, _ in rows_of(side)] for side in sides)
        assert held == [int(n) for hand, n, _ in written if hand == str(fold)]
        assert sorted(rest + held) == list(range(len(classes)))


@given(labels, st.floats(0.1, 0.9))
@settings(max_examples=20)
def test_a_test_set_has_its_share_of_each_class(classes, share):
    assume(1 < share * len(classes) < len(classes) - 1)
    hands = by_hand(dealt(table(classes), test=share))
    assert hands["train"] + hands["test"] == Counter(classes)
    assert all(abs(hands["test"][c] - share * n) < 1.01 for c, n in Counter(classes).items())


def test_a_file_sorted_by_class_and_time_is_mixed():
    rows = dealt(table("a" * 5000 + "b" * 5000), group_size=1000)
    for group in map(str, range(10)):
        times = np.array([int(n) for hand, n, _ in rows if hand == group])
        assert np.bincount(times // 1000).min() > 60
        assert np.bincount(times % 10).min() > 60  # nor does it follow a cycle in the data
    assert rows != dealt("in", group_size=1000, seed=1)


def test_every_place_is_about_as_likely():
    first = [
        Placer([10], np.zeros(1, int), seed).places(np.zeros(1, int))[0] for seed in range(2000)
    ]
    assert np.bincount(first).min() > 150


def test_cells_stay_as_they_were():
    write("in", 'group;note;y\n007;"a, ""b""\nc\\";p\n1.50;;q\n')
    assert dealt("in") == [["0", "007", 'a, "b"\nc\\', "p"], ["0", "1.50", "", "q"]]
    assert Path("out/part-00000").read_text().startswith("group_,group,note,y\n")


def test_more_classes_than_a_group_has_rows():
    with pytest.raises(minimr.UsageError, match=r"26 classes.*raise --group-size"):
        dealt(table("abcdefghijklmnopqrstuvwxyz" * 3), group_size=10)
