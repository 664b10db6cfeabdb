import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import mutual_info_score
from sklearn.tree import DecisionTreeClassifier
from support import blobs, dataset, write_table

from minimr import UsageError, ml
from minimr.ml import gossip
from minimr.ml.bayes import Bayes, BayesModel
from minimr.ml.gossip.codebook import Codebook


@pytest.fixture
def values():
    found = np.random.default_rng(0).lognormal(size=400)
    found[::9] = np.nan
    return found


def test_the_statistics_of_a_collective(values):
    agents, known = gossip.Collective(len(values), loss=0.05), values[~np.isnan(values)]
    assert agents.size() == 400
    assert agents.sum(values) == pytest.approx(known.sum())
    assert agents.ratio(values > 1, values > 0.5) == pytest.approx(np.mean(known[known > 0.5] > 1))
    assert agents.variance(values + 1e8) == pytest.approx(known.var())
    edges = [0.5, 1, 2, known.max()]
    assert agents.histogram(values, edges).tolist() == np.histogram(known, edges)[0].tolist()


@pytest.mark.parametrize("shape", [np.sqrt, np.round, lambda x: -(x**40), lambda x: 0 * x])
def test_quantiles_are_exact(values, shape):
    shares = [0, 0.1, 0.5, 0.99, 1]
    found = gossip.Collective(len(values), agents=16).quantiles(shape(values), shares)
    assert found.tolist() == np.nanquantile(shape(values), shares, method="inverted_cdf").tolist()


def test_discretised_bins_hold_equal_counts_and_none_is_empty():
    agents = gossip.Collective(100, agents=10)
    assert agents.discretise(np.arange(100), 4).tolist() == [24, 49, 74]
    assert agents.discretise(np.arange(100) % 2, 10).tolist() == [0]
    assert agents.discretise(np.full(100, np.nan)).tolist() == []


def test_a_collective_that_cannot_settle_says_so():
    with pytest.raises(UsageError, match="no answer after 2,000 cycles"):
        gossip.Collective(2, loss=0.999).size()


def test_the_criteria():
    counts = np.array([[2, 3], [4, 0], [3, 2], [0, 0]])
    bits = mutual_info_score(None, None, contingency=counts[:3]) / np.log(2)
    shares = np.array([5, 4, 5]) / 14
    assert gossip.information_gain(counts) == pytest.approx(bits)
    assert gossip.gain_ratio(counts) == pytest.approx(bits / -(shares @ np.log2(shares)))
    assert gossip.gini(counts) == pytest.approx(2 * 9 * 5 / 14**2 - 10 / 14 * 2 * 6 / 25)
    assert gossip.chi_squared(counts) == pytest.approx(chi2_contingency(counts[:3]).statistic)


@pytest.fixture
def mixed():
    """Numbers near 1e8, a column of 0 and 1, a constant, categories, gaps and a class of one."""
    x, y = blobs(rows=700)
    y[5] = 3
    rows = [
        [a + 1e8, int(b > 2), 5, "" if n % 7 == 0 else c, "abc"[int(d) % 3] if n % 5 else ""]
        for n, (a, b, c, d) in enumerate(x)
    ]
    with dataset(write_table("in.csv", rows, y), "y") as data:
        yield data


@pytest.mark.parametrize("smoothing", ["floor", "sklearn"])
def test_with_one_row_each_agents_have_the_exact_naive_bayes(mixed, smoothing):
    exact = Bayes(smoothing).train(mixed)
    for model in gossip.GossipBayes(700, loss=0.05, smoothing=smoothing).models(mixed, 5):
        assert type(model) is BayesModel
        np.testing.assert_allclose(model.prior, exact.prior)
        np.testing.assert_allclose(model.mean, exact.mean, rtol=0, atol=1e-6)
        np.testing.assert_allclose(model.variance, exact.variance, rtol=1e-6, atol=1e-12)
        np.testing.assert_allclose(model.nominal, exact.nominal)


def test_a_site_and_a_simulated_agent_tell_the_same_of_the_same_rows(mixed):
    _, rows = gossip.GossipBayes().deal(mixed)
    codebook = Codebook.of(mixed.schema, [1e8, 0, 0, 0])
    site = codebook.summary(mixed.statistics(), codebook)
    agent = codebook.summaries(mixed.schema, rows, np.zeros(len(rows), int))
    np.testing.assert_allclose(site.sums, agent.sums, atol=1e-4)
    np.testing.assert_array_equal(site.maxima, agent.maxima)
    counted = [codebook.statistics(told).distinct for told in (site, agent)]
    assert [one.counts().tolist() for one in counted] == [[0, 2, 1, 0]] * 2


@pytest.mark.parametrize(("criterion", "theirs"), [("gain", "entropy"), ("gini", "gini")])
def test_the_tree_is_scikit_learns(criterion, theirs):
    x, y = blobs(rows=900, columns=3)
    x = np.digitize(x, [-1, -0.3, 0.3, 1])
    with dataset(write_table("in.csv", x, y), "y") as data:
        model = gossip.GossipTree(20, loss=0.05, criterion=criterion, depth=3, bins=50).train(data)
    expected = DecisionTreeClassifier(criterion=theirs, max_depth=3, min_samples_leaf=5).fit(x, y)
    assert model.predict(x).tolist() == expected.predict(x).tolist()


@pytest.mark.parametrize("criterion", ["gain-ratio", "chi-squared"])
def test_a_tree_of_categories_and_gaps_is_saved_and_shown(criterion):
    rows = [["red", 1], ["red", 9], ["blue", 1], ["blue", 9], ["red", ""], ["green", 1]] * 10
    labels = ["yes" if row == ["red", 1] else "no" for row in rows]
    with dataset(write_table("in.csv", rows, labels), "y") as data:
        gossip.GossipTree(criterion=criterion).train(data).save("tree")
    assert ml.load("tree").predict(rows).tolist() == labels
    assert "if x0 is 'red':" in str(ml.load("tree")) and "yes (10 of 10)" in str(ml.load("tree"))


def test_columns_are_scored():
    rows = [["ab"[n % 2], n // 2 % 2] for n in range(40)]
    with dataset(write_table("in.csv", rows, [n % 2 for n in range(40)]), "y") as data:
        scores = gossip.GossipTree().scores(data)
    assert scores["x0"] == pytest.approx(
        {"gain": 1, "gain-ratio": 1, "gini": 0.5, "chi-squared": 40}
    )
    assert max(scores["x1"].values()) == pytest.approx(0)
