import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from support import blobs, dataset, rows_of, write, write_table

import minimr
from minimr import ml


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("block_size", [2000, None])
def test_the_figures_are_those_of_sklearn(classes, block_size):
    (x, y), (new, actual) = blobs(classes=classes), blobs(classes=classes, seed=1)
    model = ml.NaiveBayes().fit(write_table("train", x, y), "y", runner="inline")
    found = ml.evaluate(model, dataset(write_table("test", new, actual), block_size=block_size))
    said, sure = model.predict(new), model.predict_proba(new)
    assert (found.confusion == metrics.confusion_matrix(actual, said)).all()
    assert found.accuracy == metrics.accuracy_score(actual, said)
    assert found.baseline == np.mean(actual == np.bincount(y).argmax())
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(actual, said))
    assert found.log_loss == pytest.approx(metrics.log_loss(actual, sure))
    interval = binomtest(int(np.sum(said == actual)), len(said)).proportion_ci(method="wilson")
    assert found.interval == pytest.approx(tuple(interval))
    _, rows, *ratios, areas = zip(*found.by_class, strict=True)
    np.testing.assert_allclose(
        [*ratios, rows], metrics.precision_recall_fscore_support(actual, said, average=None)
    )
    expected = [metrics.roc_auc_score(actual == n, sure[:, n]) for n in range(classes)]
    np.testing.assert_allclose([*areas, found.auc], [*expected, np.mean(expected)], atol=2e-5)


def test_folds_equal_training_and_testing_by_hand():
    data = dataset(write_table("in", *blobs()), "y")
    found, by_hand = ml.cross_validate(ml.NaiveBayes(), data, 3), []
    for sides in data.folds(3):
        rest, fold = (np.array(rows_of(side), float) for side in sides)
        model = ml.NaiveBayes().fit(rest[:, :-1], rest[:, -1])
        by_hand.append(model.score(fold[:, :-1], fold[:, -1]))
    assert (found.rows, found.fold_accuracies) == (600, by_hand)


@pytest.fixture
def model():
    return ml.NaiveBayes().fit(
        write("in", "n,c,y\n1,a,p\n2,a,p\n8,b,q\n9,b,q\n"), "y", runner="inline"
    )


def test_test_data_is_matched_by_name_and_what_is_left_out_is_counted(model):
    found = ml.evaluate(model, dataset(write("test", "Y;c;more;n\np;new;0;1\nq;b;0;9\n;a;0;1\n")))
    assert (found.rows, found.accuracy, list(found.notes.values())) == (2, 1, [1, 1])


def test_labels_never_seen_in_training(model):
    write("test", "1,a,p.\n9,b,q\n")
    with pytest.raises(minimr.InputError, match=r"not seen in training: 'p\.'.*--skip-unknown"):
        ml.evaluate(model, dataset("test"))
    found = ml.evaluate(model, dataset("test"), skip_unknown_labels=True)
    assert (found.rows, found.auc, found.kappa, sum(found.notes.values())) == (1, None, None, 1)


@pytest.mark.parametrize(
    "text, message",
    [("n,c\n1,a\n", "no column named 'y'"), ("1,a\n", "has 2 cells"), ("n,c,y\n", "no rows")],
)
def test_test_data_that_will_not_do(model, text, message):
    with pytest.raises(minimr.InputError, match=message):
        ml.evaluate(model, dataset(write("test", text)))
