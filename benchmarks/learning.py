"""The benchmarks of learning, on a generated table of 250,000 rows and 500 columns."""

import json

import inputs
import numpy as np
from harness import MINIMR, compare, row

from minimr import ml

TREE = "--learner", "sklearn.tree.DecisionTreeClassifier"
CONFIDENCE = "0.99"


def _train(path, *options):
    return [MINIMR, "train", path, "--label", "class", *options, "-o"]


def _written(bench, name):
    pairs = (line.decode().split("\t") for line in bench.lines(name))
    return {key: json.loads(value) for key, value in pairs}


def bayes(bench):
    path = bench.input(inputs.table, suffix=".csv")
    # This first run also compiles the parser, which happens once for each installation.
    first, peak = bench.time_and_memory("minimr", _train(path))
    peers = {"Spark MLlib": "spark", "pandas with scikit-learn": "sklearn", "Polars": "polars"}
    commands = {name: bench.peer(f"bayes_{peer}", path) for name, peer in peers.items()}
    times = bench.race({"minimr": _train(path)} | commands)
    model, expected = ml.load(bench.output("minimr")), _written(bench, "pandas with scikit-learn")
    np.testing.assert_allclose(model.mean, expected["mean"], atol=1e-12)
    np.testing.assert_allclose(model.variance, expected["variance"], atol=1e-8)
    for peer in peers:
        compare("Naive Bayes", times["minimr"], times, [peer])
    row("Naive Bayes, first run and largest process", f"{first:.2f} s, {peak:.0f} MB")


def bagging(bench):
    path = bench.input(inputs.table, suffix=".csv")
    times = bench.race({"minimr": _train(path, *TREE), "dask-ml": bench.peer("bagging_dask", path)})
    bench.time("bare", bench.peer("bagging_bare", path))
    times["bare `fit` / cores"] = _written(bench, "bare")["seconds"]
    for peer in "dask-ml", "bare `fit` / cores":
        compare("Bagged trees, groups of 10,000", times["minimr"], times, [peer])


def voting(bench):
    training, test = (bench.input(t, suffix=".csv") for t in (inputs.table, inputs.test_table))
    bench.time("model", _train(training, *TREE, "--group-size", str(int(1000 * bench.scale))))
    ways = {"`--all-votes`": ["--all-votes"], "settled": [], "sure": ["--confidence", CONFIDENCE]}
    predict = MINIMR, "predict", bench.output("model"), test
    commands = {name: [*predict, *options, "-o"] for name, options in ways.items()}
    times = bench.race(commands | {"scikit-learn": bench.peer("voting_sklearn", test)})
    full, settled, sure = (np.loadtxt(bench.output(name), skiprows=1) for name in ways)
    assert (full == settled).all() and (full == np.loadtxt(bench.output("scikit-learn"))).all()
    compare("Voting, 250 trees: until settled", times["settled"], times, ["scikit-learn"])
    title = f"Voting at a confidence of {CONFIDENCE}, which changed {np.mean(full != sure):.3%}"
    for baseline in "scikit-learn", "`--all-votes`":
        compare(title, times["sure"], times, [baseline])


SUITES = [bayes, bagging, voting]
