import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import blobs, write

import minimr
from minimr import ml

LEARNERS = {
    "bayes": ml.NaiveBayes(),
    "bagged bayes": ml.BaggedEnsemble(ml.NaiveBayes(), 100, voting="soft"),
    "trees": ml.BaggedEnsemble(DecisionTreeClassifier(), 100),
}


@parametrize_with_checks([ml.NaiveBayes(), ml.BaggedEnsemble(DecisionTreeClassifier(), 50)])
def test_the_estimator_contract(estimator, check):
    check(estimator)


def saved(name):
    LEARNERS[name].fit(*blobs()).save("model")
    return LEARNERS[name]


def rewrite(change):
    with zipfile.ZipFile("model") as old:
        entries = {name: old.read(name) for name in old.namelist()}
    change(entries)
    with zipfile.ZipFile("model", "w") as new:
        for name, content in entries.items():
            new.writestr(name, content)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_saved_model_predicts_the_same(name):
    estimator, (x, _) = saved(name), blobs(seed=1)
    assert (ml.load("model").predict_proba(x) == estimator.predict_proba(x)).all()
    assert ml.load("model").predict(x).tolist() == estimator.predict(x).tolist()


@pytest.mark.parametrize("name", LEARNERS)
def test_only_a_model_with_no_code_loads_for_a_stranger(name, monkeypatch):
    saved(name)
    monkeypatch.setenv("MINIMR_HOME", "stranger")
    assert ml.inspect("model").schema.rows == 600
    if name == "trees":
        with pytest.raises(minimr.InputError, match="--trust"):
            ml.load("model")
    assert ml.load("model", trust=name == "trees").schema.rows == 600


def test_a_changed_member_is_not_loaded():
    saved("trees")
    rewrite(lambda entries: entries.update({"parts/0": entries["parts/1"]}))
    with pytest.raises(minimr.InputError, match="did not sign"):
        ml.load("model")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"minimr_model": 2, "schema": 0}, "version 2.*upgrade"),
        ({"state": {}}, "cannot read model"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(change, message):
    saved("bayes")
    rewrite(lambda e: e.update({"model.json": json.dumps(json.loads(e["model.json"]) | change)}))
    with pytest.raises(minimr.InputError, match=message):
        ml.load("model")
    with pytest.raises(minimr.InputError, match="not a minimr model"):
        ml.load(write("other", "text"))


def test_saving_replaces_nothing_until_asked_and_until_complete(monkeypatch):
    estimator, before = saved("bayes"), Path("model").read_bytes()
    with pytest.raises(minimr.OutputError, match="--overwrite"):
        estimator.save("model")
    estimator.save("model", overwrite=True)
    monkeypatch.setattr(zipfile.ZipFile, "writestr", lambda *given, **more: os.write(-1, b""))
    with pytest.raises(minimr.OutputError, match="cannot write model"):
        estimator.save("model", overwrite=True)
    assert (os.listdir(), Path("model").read_bytes()) == (["model"], before)


@pytest.mark.parametrize("classes", [[False, True], [9, 10], [1.0, 2.0], ["10", "9"]])
def test_labels_come_back_in_their_own_type(classes):
    frame = pd.DataFrame({"label": [0.0, 0.1, 5, 5.1], "c": list("aabb")})
    ml.NaiveBayes().fit(frame, np.repeat(classes, 2)).save("model")
    assert repr(ml.load("model").predict(frame[["c", "label"]])[1:3].tolist()) == repr(classes)


@pytest.mark.parametrize("block_size", [2, None])
@pytest.mark.parametrize(
    "training, text",
    [
        ("a,b,y\n1,1,p\n1,2,p\n9,9,q\n", "a,b\n,\n9,9\n\n,\n1,1\n"),
        ("a,b,y\n1,1,p\n1,2,p\n9,9,q\n", "\t\n9\t9\n?\t?\n1\t1\n"),
        ("a,y\n1,p\n2,p\n9,q\n", "a\n\n9\n\n1\n"),
        (
            "home city,y\nNew York,p\nNew York,p\nLos Angeles,q\n",
            "home city\n?\nLos Angeles\n\nnew york",
        ),
    ],
)
def test_every_row_gets_a_prediction(training, text, block_size):
    model = ml.NaiveBayes(alpha=0.1).fit(write("in", training), "y", runner="inline")
    found = model.predict(write("new", text), runner="inline", block_size=block_size)
    assert found.tolist() == list("pqpp")
    with pytest.raises(minimr.UsageError, match="line up"):
        model.predict("new", skip_bad=1)


def test_an_unseen_value_is_warned_of_and_codes_stay_text():
    model = ml.NaiveBayes().fit(np.array([["01"], ["02"], ["02"], ["x"], ["x"]]), list("abbaa"))
    assert model.predict(np.array([["02"]])) == ["b"]
    with pytest.warns(UserWarning, match="1 values of 'column_1' not seen"):
        model.predict([["03"]])


@pytest.mark.parametrize("classes", [[False, True], ["1", "2"]])
def test_a_frame_with_its_label_in_it(classes):
    frame = pd.DataFrame({"x": [0, 0.1, 5, 5.1], "y": np.repeat(classes, 2)})
    model = ml.NaiveBayes().fit(frame, label="y")
    assert model.score(frame[["x"]], frame.y) == model.score(frame) == 1
    assert ml.evaluate(model, frame.assign(other=frame.y[::-1].values), label="other").accuracy == 0
