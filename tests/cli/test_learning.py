import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, blobs, command, write, write_table

from minimr import ml


@pytest.fixture(autouse=True)
def table(in_tmp_path):
    write_table("in.csv", *blobs())


def succeeds(*arguments, **options):
    done = command(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_train_evaluate_predict_and_inspect():
    trained = succeeds(
        "train", "in.csv", "--label", "y", "-o", "model", "--test", "in.csv", "--json"
    )
    assert "x3" in trained.stderr
    report = json.loads(succeeds("evaluate", "model", "in.csv", "--json").stdout)
    assert report.items() <= json.loads(trained.stdout).items() and report["rows"] == 600
    x, y = blobs()
    np.savetxt("bare", x)
    lines = succeeds("predict", "model", "bare", "--probabilities", "--block-size", 999).stdout
    header, *rows = csv.reader(lines.splitlines())
    found = np.array(rows, float)
    assert header == ["prediction", "p(0)", "p(1)", "p(2)"]
    np.testing.assert_allclose(found[:, 1:], ml.load("model").predict_proba(x))
    assert np.mean(found[:, 0] == y) == report["accuracy"]
    assert "no code" in succeeds("inspect", "model").stdout


def test_bagging_and_folds_from_standard_input():
    learner = "--learner", "sklearn.tree.DecisionTreeClassifier", "--param", "max_depth=2"
    options = "--label", 5, "--group-size", 100, "--folds", 2, "-o", "model"
    done = succeeds("train", "-", *learner, *options, input=Path("in.csv").read_text())
    assert "600, in 2 folds" in done.stdout
    assert "6 members of DecisionTreeClassifier(max_depth=2)" in done.stderr


def test_a_learner_of_ones_own(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples"))
    learner = "--learner", "nearest_centroid.NearestCentroid"
    succeeds("train", "in.csv", "--label", "y", *learner, "-o", "model")
    x, y = blobs()
    centres = np.array([x[y == label].mean(axis=0) for label in range(3)])
    nearest = ((x[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert succeeds("predict", "model", "in.csv").stdout.split()[1:] == list(map(str, nearest))


def test_quiet_still_says_what_was_left_out_and_text_stays_text():
    rows = "".join(f"u{n},{n % 3},{['[red]', chr(27) + '[2J'][n % 2]}\n" for n in range(200))
    write("odd", f"id,n,y\n{rows}u,1,\nu,1,2,3\n")
    done = succeeds("train", "odd", "--label", "y", "--folds", 2, "-q", "--skip-bad", 1, "-o", "m")
    assert all(said in done.stderr for said in ("'id' is left out", "no label", "1 bad record"))
    assert "[red]" in done.stdout and chr(27) not in done.stdout
    assert json.loads(Path("m.bad.jsonl").read_text())["record"] == "u,1,2,3"


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("train in.csv --label why -o m", 2, "no column 'why'"),
        ("train in.csv --label y", 2, "give -o MODEL"),
        ("train in.csv --label y -o in.csv --overwrite", 1, "also an input"),
        ("train in.csv --label y -o m --learner sklearn.tree.Oak", 2, "cannot make the learner"),
        ("train in.csv --label y -o m --voting soft", 2, "--voting is for bagging"),
        ("train in.csv --label y -o m --test absent", 1, "cannot read absent"),
        ("predict in.csv in.csv -o out", 1, "not a minimr model"),
        ("stratify in.csv --label y -o in.csv", 1, "not a folder"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(arguments, status, message):
    done = command(*arguments.split())
    assert (done.returncode, done.stderr.count("\n"), os.listdir()) == (status, 1, ["in.csv"])
    assert message in done.stderr


def test_naive_bayes_does_not_wait_for_scikit_learn():
    code = "import atexit, sys, minimr.cli.main as m; atexit.register(print, sys.modules.keys())"
    arguments = "train", "in.csv", "--label", "y", "--folds", "2"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; m.main()", *arguments])
    assert b"'minimr.ml'" in loaded and b"'sklearn'" not in loaded and b"'numba'" not in loaded
