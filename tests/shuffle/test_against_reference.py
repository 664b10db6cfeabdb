"""The whole engine against a MapReduce small enough to be plainly right.

Results are compared by repr, which tells 1 from 1.0 from True, 0.0 from -0.0, and () from [].
"""

import functools
import math
import operator

from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import any_key, any_value, emitting, gather, inline, rank

import minimr
from minimr.shuffle import runfile


def reference(pairs, reduce):
    groups = {}
    for key, value in pairs:
        groups.setdefault(rank(key), (key, []))[1].append(value)
    return [pair for _, (key, values) in sorted(groups.items()) for pair in reduce(key, values)]


def pairs_of(values):
    """Pairs drawn from a few keys, so that most keys have several values."""
    key_sets = st.one_of(
        st.lists(kind, min_size=1, max_size=12)
        for kind in (any_key, any_key, st.text(max_size=3), st.integers(-9, 9))
    )
    return key_sets.flatmap(
        lambda keys: st.lists(st.tuples(st.sampled_from(keys), values), min_size=4, max_size=40)
    )


options = st.fixed_dictionaries(
    {
        "block_size": st.sampled_from([1, 2, 7, 30, 1000]),
        "reducers": st.integers(1, 5),
        "memory": st.sampled_from([1, 10_000, 30_000, "64MB"]),
    }
)


def assert_matches(result, expected):
    parts = [[pair for batch in runfile.read(part) for pair in batch] for part in result.parts]
    for part in parts:
        ranks = [rank(key) for key, _ in part]
        assert ranks == sorted(ranks)
    # Sorted stably, a key that went to two reducers would show twice.
    assert repr(sorted(result, key=lambda pair: rank(pair[0]))) == repr(expected)


@given(pairs_of(any_value), options)
@example(
    [(key, n) for n, key in enumerate([-0.0, 0.0, 0, False, 1.0, True, 1, -0.0])],
    {"block_size": 2, "reducers": 5, "memory": "64MB"},
)
@settings(max_examples=150)
def test_every_pair_arrives_once_with_its_type_in_order(pairs, options):
    result = inline(*emitting(pairs, reduce=gather), **options)
    assert len(result.parts) == options["reducers"]
    assert_matches(result, reference(pairs, gather))


def concatenate(key, lists):
    yield key, [item for items in lists for item in items]


@given(pairs_of(any_value.map(lambda value: [value])), options, st.booleans())
def test_a_combiner_changes_nothing(pairs, options, declared):
    parts = {"reduce": minimr.Sum} if declared else {"combine": concatenate, "reduce": concatenate}
    assert_matches(inline(*emitting(pairs, **parts), **options), reference(pairs, concatenate))


def extreme(pick, values):
    return next((value for value in values if value != value), None) or pick(values)


FOLDS = {
    minimr.Sum: lambda values: functools.reduce(operator.add, values),
    minimr.Count: len,
    minimr.Mean: lambda values: functools.reduce(operator.add, values) / len(values),
    minimr.Min: lambda values: extreme(min, values),
    minimr.Max: lambda values: extreme(max, values),
}
# Sums of these floats are exact in any order.
exact_floats = st.sampled_from([0.0, -0.0, 0.5, -2.0, 3.0, math.inf, math.nan])
numbers = [st.integers(-(2**63), 2**63 - 1), st.integers(), exact_floats]
numbers += [st.integers(-5, 5), st.integers(-5, 5) | exact_floats]


@given(st.sampled_from(numbers).flatmap(pairs_of), st.sampled_from(list(FOLDS)), options)
@settings(max_examples=150)
def test_declared_reducers_match_python(pairs, reducer, options):
    expected = reference(pairs, lambda key, values: [(key, FOLDS[reducer](values))])
    assert_matches(inline(*emitting(pairs, reduce=reducer), **options), expected)


@given(pairs_of(any_value), options)
@settings(max_examples=50)
def test_a_total_order_runs_across_parts(pairs, options):
    result = inline(*emitting(pairs, total_order=True), **options)
    assert repr(list(result)) == repr(sorted(pairs, key=lambda pair: rank(pair[0])))


@given(pairs_of(any_key), options)
@settings(max_examples=50)
def test_a_secondary_sort_is_stable(pairs, options):
    result = inline(*emitting(pairs, reduce=gather, sort_values=True), **options)
    expected = reference(pairs, lambda key, values: [(key, sorted(values, key=rank))])
    found = {rank(key): repr(values) for key, values in result}
    assert found == {rank(key): repr(values) for key, values in expected}


def test_a_small_budget_spills_and_changes_nothing(run):
    pairs = [(f"k{n * 7919 % 501}" if n % 3 else "hot", n) for n in range(30_000)]
    result = run(*emitting(pairs, reduce=gather), memory="40KB", reducers=2, block_size="20KB")
    assert result.stats.spills > 40  # more than one merge is wide
    assert_matches(result, reference(pairs, gather))
