import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import blobs, dataset, write, write_table

import minimr
from minimr import ml
from minimr.ml.bridge.scikit import Scikit


class Recorder:
    """No scikit-learn estimator. It always says the last class that it met."""

    def fit(self, x, y, sample_weight=None):
        self.x, self.y, self.weights = x, y, sample_weight

    def predict(self, x):
        return np.full(len(x), self.y[-1])


def members(model):
    return [member.learner for member in model.loaded]


def test_one_group_is_the_learner_itself():
    (x, y), (new, _) = blobs(), blobs(seed=1)
    for learner in DecisionTreeClassifier(random_state=1), LogisticRegression():
        bagged = ml.BaggedEnsemble(learner, voting="soft").fit(x, y)
        np.testing.assert_allclose(bagged.predict_proba(new), learner.fit(x, y).predict_proba(new))
        assert (ml.BaggedEnsemble(learner).fit(x, y).predict(new) == learner.predict(new)).all()


def test_the_model_is_the_same_on_any_workers_and_blocks(cluster):
    write_table("in", *blobs())
    new, found = blobs(seed=1)[0], []
    for options in {"runner": "inline"}, {"cluster": cluster, "block_size": 3000}:
        bagged = ml.BaggedEnsemble(DecisionTreeClassifier(max_features=1), 50)
        found.append(bagged.fit("in", "y", **options).predict_proba(new))
    assert (found[0] == found[1]).all()


def test_what_a_member_is_given():
    write("in", "n,c,y\n" + "1,a,p\n3,b,p\n,,p\n" * 4 + "2,b,rare\n")
    found = members(ml.BaggedEnsemble(Recorder(), 4).train(dataset("in", "y")))
    assert {tuple(row) for member in found for row in member.x} == {
        *((1, 1, 0), (3, 0, 1), (2, 0, 0), (2, 0, 1))
    }
    assert [member.weights.tolist() for member in found] == [[1, 1, 1, 1, 1 / 3]] * 3


def test_a_pipeline_with_weights_and_named_class_weights():
    x, y = blobs()
    names = np.array(["a", "b", "c", "rare"])[np.append(y[1:], 3)]
    steps = StandardScaler(), LogisticRegression(class_weight={"b": 1e6})
    assert set(ml.BaggedEnsemble(make_pipeline(*steps), 100).fit(x, names).predict(x)) == {"b"}


def test_no_row_is_on_both_sides_of_a_fold_even_when_copied():
    write("in", "n,y\n" + "".join(f"{n},{'p' if n > 2 else 'rare'}\n" for n in range(60)))
    for rest, _ in dataset("in", "y").folds(3):
        trained = members(ml.BaggedEnsemble(Recorder(), 5).train(rest))
        seen = {n for member in trained for n in member.x[:, 0]}
        assert (len(seen), len(seen & {0, 1, 2})) == (40, 2)


def test_a_class_that_a_member_never_met_keeps_its_column():
    x, y = blobs()
    write_table("in", x, np.append(y[1:], -1))
    rest = next(rest for rest, _ in dataset("in", "y").folds(2) if not rest.class_rows[0])
    found = ml.BaggedEnsemble(LogisticRegression(), 100, voting="soft").fit(rest).predict_proba(x)
    assert (found[:, 0] == 0).all() and (found[:, 1:] > 0).all()


def test_a_tie_goes_to_the_larger_class_and_then_to_the_first():
    model = ml.NaiveBayes().fit([[0], [1], [2], [3]], ["a", "b", "b", "c"]).model_
    assert model.likeliest(np.array([[0.5, 0.5, 0], [0.5, 0, 0.5]])).tolist() == [1, 0]


@pytest.mark.parametrize("voting, method", [("hard", "classify"), ("soft", "probabilities")])
def test_stopping_early_asks_less_and_changes_nothing(voting, method, monkeypatch):
    bagged = ml.BaggedEnsemble(DecisionTreeClassifier(max_depth=3), 30, voting=voting)
    model, (new, _) = bagged.fit(*blobs(3000)).model_, blobs(3000, seed=1)
    ask, asked = getattr(Scikit, method), []
    monkeypatch.setattr(Scikit, method, lambda *given: asked.append(len(given[2])) or ask(*given))

    def predicted(**how):
        asked.clear()
        return model.voting_with(**how).predict(new), sum(asked)

    full, settled, sure = predicted(stop_early=False), predicted(), predicted(confidence=0.99)
    assert (settled[0] == full[0]).all()
    assert (sure[0] != full[0]).mean() < 0.005
    assert sure[1] < settled[1] < full[1] == 100 * 3000
    one_by_one = [model.voting_with(confidence=0.99).predict([row])[0] for row in new[:20]]
    assert one_by_one == sure[0][:20].tolist()


def test_pruning_drops_the_worst():
    class Moody(Recorder):
        def predict(self, x):
            return (x[:, 0] > 0) ^ (self.x[0, 1] > 0.5)

    x = np.random.default_rng(0).normal(size=(1000, 2))
    kept = members(ml.BaggedEnsemble(Moody(), 45, prune=0.6).fit(x, x[:, 0] > 0).model_)
    assert len(kept) == 8 and all(member.x[0, 1] <= 0.5 for member in kept)


def test_a_learner_that_fails_on_one_group(cluster):
    class Fussy(Recorder):
        def fit(self, x, y):
            if 7 in x:
                raise ValueError("no sevens")

    write("in", "n,y\n" + "".join(f"{n},{n % 2}\n" for n in range(40)))
    with pytest.raises(
        minimr.JobError, match=r"(?s)group \d of 4.*no sevens.*--param.*in fit"
    ) as e:
        ml.BaggedEnsemble(Fussy(), 10).fit("in", "y", cluster=cluster)
    assert "bagging.py" not in str(e.value)


@pytest.mark.parametrize(
    "learner, settings, options, message",
    [
        (Recorder(), {}, {"memory": "20KB"}, r"600 rows needs.*Lower --group-size"),
        (Recorder, {}, {}, "an object with fit and predict"),
        (DecisionTreeRegressor(), {}, {}, "is a regressor"),
        (RidgeClassifier(), {"voting": "soft"}, {}, "needs hard voting"),
        (Recorder(), {"confidence": 99}, {}, "between 0.5 and 1"),
        (Recorder(), {"group_size": 0}, {}, "group size"),
    ],
)
def test_refusals(learner, settings, options, message):
    with pytest.raises(minimr.UsageError, match=message):
        ml.BaggedEnsemble(learner, **settings).fit(*blobs(), **options)
