import enum
import random
from collections import Counter, namedtuple

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import any_key, emitting, gather, inline, rank

import minimr
from minimr.shuffle import keys, ordering, partition


@given(st.lists(any_key, min_size=1, max_size=20))
@settings(max_examples=300)
def test_encodings_compare_as_keys_do_and_decode_exactly(some):
    encoded = keys.encode(some)
    assert repr(keys.decode(encoded)) == repr(some)
    rows = encoded.data.to_pylist()
    assert rows == [keys.encode([key]).data[0].as_py() for key in some]
    for first, its_bytes in zip(some, rows, strict=True):
        for second, other_bytes in zip(some, rows, strict=True):
            assert (rank(first) < rank(second)) == (its_bytes < other_bytes)


def test_the_hash_never_changes():
    some = [
        "",
        "word",
        "a longer key than one word",
        "x" * 100,
        None,
        1,
        1.0,
        float("nan"),
        (1, "a"),
    ]
    assert partition.by_hash(keys.encode(some).data, 1000).tolist() == [
        0,
        37,
        750,
        105,
        585,
        530,
        530,
        807,
        992,
    ]


@pytest.mark.parametrize("key", [int, float, str, lambda n: f"/a/long/shared/prefix/{n}/suffix"])
def test_the_hash_spreads_similar_keys_evenly(key):
    shares = Counter(
        partition.by_hash(keys.encode(list(map(key, range(32_000)))).data, 16).tolist()
    )
    assert 1800 < min(shares.values()) <= max(shares.values()) < 2200


@pytest.mark.parametrize("prefix", [b"", b"shared" * 3, b"shared" * 20])
def test_the_radix_sort_agrees_with_python(prefix):
    draw = random.Random(0)
    rows = {prefix + bytes(draw.choices(b"\0\1a\xff", k=draw.randrange(25))) for _ in range(40_000)}
    shuffled = sorted(rows, key=lambda row: row[::-1])
    order = ordering.sort_order(pa.array(shuffled, pa.large_binary()))
    assert [shuffled[row] for row in order] == sorted(rows)


def test_equal_keys_meet_across_processes_under_the_first(run):
    some = [1.0, 1, True, np.int64(1), np.float32(1), -0.0, 0, float("nan"), np.nan, None, None]
    some += [np.str_("a"), "a", ("a", np.int8(1)), ("a", True), 10, 9]
    job, numbers = emitting([(key, 1) for key in some], reduce=minimr.Count)
    found = sorted(run(job, numbers, block_size=2, reducers=7), key=lambda pair: rank(pair[0]))
    assert repr(found) == (
        "[('a', 2), (None, 2), (-0.0, 2), (1.0, 5), (9, 1), (10, 1), (nan, 2), (('a', 1), 2)]"
    )


def test_a_partitioner_sees_one_key_for_equal_keys():
    pairs = [(key, 1) for key in (1, 1.0, True, 2.5, 2.5)]
    job = emitting(pairs, reduce=minimr.Count, partition=lambda key, n: len(repr(key)) % n)
    assert list(inline(*job, block_size=2, reducers=5)) == [(1, 3), (2.5, 2)]


def nested(depth):
    return (nested(depth - 1),) if depth else 0


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ([1], "the key is a list"),
        ({"a": 1}, "the key is a dict"),
        ((1, frozenset()), "a key holds a frozenset"),
        (namedtuple("Point", "x")(1), "the key is a Point"),
        (enum.IntEnum("Colour", "RED").RED, "the key is a Colour"),
        (np.datetime64(1, "ns"), "the key is a datetime64"),
        (np.arange(2), "the key is a ndarray"),
        (nested(33), "32 deep"),
    ],
)
def test_another_key_is_an_error_at_its_record(key, message):
    with pytest.raises(minimr.JobError, match=f"(?s){message}.*numbers, line 2 "):
        inline(*emitting([("fine", 1), (key, 1), ("fine", 1)], reduce=gather))
