import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from support import blobs, write, write_table

from minimr import ml

BLOCK_SIZES = [500, 4096, None]


def fitted(path, smoothing="floor", **options):
    return ml.NaiveBayes(smoothing).fit(path, "y", runner="inline", **options)


def test_the_function_learns_what_the_estimator_does():
    x, y = blobs()
    model = ml.train_bayes(write_table("in", x, y), "y", runner="inline")
    assert (model.predict_proba(x) == fitted("in").predict_proba(x)).all()


@pytest.mark.parametrize("block_size", BLOCK_SIZES)
def test_it_equals_gaussian_nb(block_size):
    x, y = blobs()
    x[:, 0] *= 1000
    model = fitted(write_table("in", x, y), "sklearn", block_size=block_size)
    expected = GaussianNB().fit(x, y).predict_proba(x)
    np.testing.assert_allclose(model.predict_proba(x), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("block_size", BLOCK_SIZES)
def test_it_equals_categorical_nb(block_size):
    x, y = blobs()
    x = np.digitize(x, [-1, 0, 1])
    model = fitted(write_table("in", x, y), "sklearn", block_size=block_size, nominal=[1, 2, 3, 4])
    expected = CategoricalNB().fit(x, y).predict_proba(x)
    np.testing.assert_allclose(model.predict_proba(x), expected, rtol=0, atol=1e-9)


def test_the_variance_of_large_numbers_with_gaps():
    x, y = blobs()
    x += 1e8
    x[::7, 1] = np.nan
    model = fitted(write_table("in", x, y), block_size=3000).model_
    expected = [np.nanvar(x[y == label], axis=0) for label in range(3)]
    np.testing.assert_allclose(model.variance, expected, rtol=1e-6)


def test_a_value_that_one_class_never_showed_does_not_outvote_the_rest():
    x, y = blobs(classes=2, columns=8)
    flag = (np.arange(len(y)) == y.argmax()).astype(int)  # set for one row, of class 1
    write_table("in", np.column_stack([x[:, :1] + 20 * y[:, None], flag]), y)
    assert fitted("in").predict([[0, 1]]) == [0]
    assert fitted("in", "sklearn").predict([[0, 1]]) == [1]


@pytest.mark.filterwarnings("ignore:.*not seen in training")
def test_missing_and_unseen_cells_count_for_nothing():
    write("in", "n,c,same,y\n1,a,5,p\n2,a,5,p\n3,b,5,p\n,b,5,q\n")
    frame = pd.DataFrame({"c": [None, "new"], "n": [None, None], "same": [1e100, 5]})
    np.testing.assert_allclose(fitted("in").predict_proba(frame), [[4 / 6, 2 / 6]] * 2)


def test_one_pass_and_no_cache(tmp_path):
    seen = set()

    def watch(now):
        seen.add(now.phase)
        assert sum(f.stat().st_size for f in tmp_path.glob("scratch/**/*") if f.is_file()) < 200_000

    write_table("in", *blobs(rows=20_000))
    fitted("in", progress=watch, scratch="scratch")
    assert seen == {"surveying: map", "surveying: reduce"}
