"""These need the extras and Java. Where they are run, a missing one is a failure."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import blobs, command, write

pytestmark = pytest.mark.extras

HEAD = "@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute c {low,mid,high}\n"
WEKA = """
import sys, jpype
from weka.core import jvm
jvm.start(logging_level=40)
learner = jpype.JClass(sys.argv[1])()
options = ["-t", "train.arff", "-T", "test.arff", "-o", "-v", *sys.argv[2:]]
print(jpype.JClass("weka.classifiers.Evaluation").evaluateModel(learner, options))
"""


@pytest.fixture(autouse=True)
def tables(in_tmp_path, monkeypatch, tmp_path):
    monkeypatch.setenv("WEKA_HOME", str(tmp_path))
    for seed, name in enumerate(["train.arff", "test.arff"]):
        x, y = blobs(columns=3, seed=seed)
        levels = np.array(["low", "mid", "high"])[np.digitize(x[:, 2], [-1, 1])]
        cells = np.column_stack([x[:, :2].round(2), levels, np.array(["$x", "y^$", "z"])[y]])
        cells[::9, 0] = cells[::11, 2] = "?"
        rows = "\n".join(map(",".join, cells))
        write(name, f"{HEAD}@attribute y {{$x,y^$,z}}\n@data\n{rows}\n")


def reported(*arguments):
    done = command(*arguments, "--json", "-q")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "name, params, options",
    [
        ("trees.J48", ["--param", "C=0.1", "--param", "S=true"], ["-C", "0.1", "-S"]),
        ("rules.JRip", ["--param", "options=-O 1"], ["-O", "1"]),
        ("bayes.NaiveBayes", [], []),
    ],
)
def test_one_group_scores_what_weka_scores(name, params, options):
    name = f"weka.classifiers.{name}"
    found = reported("train", "train.arff", "--learner", name, *params, "--test", "test.arff")
    report = subprocess.check_output([sys.executable, "-c", WEKA, name, *options], text=True)
    right = report.partition("Correctly Classified Instances")[2].split()[0]
    assert round(found["accuracy"] * 600) == int(right)


def test_a_saved_ensemble_stops_early_with_the_same_result():
    learner = "--learner", "weka.classifiers.trees.J48", "--group-size", 30
    full = reported("train", "train.arff", *learner, "-o", "model", "--test", "test.arff")
    early = reported("evaluate", "model", "test.arff", "--labels-only")
    assert early["confusion"] == full["confusion"]
    assert full["accuracy"] > full["baseline"] + 0.1


@pytest.mark.parametrize("wrong", [["J49"], ["J48", "--param", "nonsense=1"]])
def test_a_wrong_name_or_option(wrong):
    name = f"weka.classifiers.trees.{wrong[0]}"
    done = command("train", "train.arff", "--learner", name, *wrong[1:], "-o", "model", "-q")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "Weka cannot make" in done.stderr


def test_a_plot():
    reported("train", "train.arff", "--folds", 2, "--plot", "plot.svg")
    assert all(text in Path("plot.svg").read_text() for text in ("ROC of each", "y^$", "Predicted"))
