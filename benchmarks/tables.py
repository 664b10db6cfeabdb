"""Learning on other shapes of table, as a user of each library would write it.

    python tables.py PROGRAM INPUT [MODEL] OUTPUT

A program imports only its own library. Dask has no Naive Bayes that takes nominal or sparse
columns, so it finds only the counts or moments from which one is made.
"""

import os
import pickle
import sys

import peers

SPARSE_COLUMNS = 20_000


def _shape(path):
    return os.path.basename(path).partition("-")[0].removesuffix("_test")


def train_minimr(path, out):
    from minimr import ml

    ml.train_bayes(path, label="label").save(out)


def evaluate_minimr(path, model, out):
    from minimr import ml

    peers.write_part(out, [("accuracy", ml.evaluate(ml.load(model), path).accuracy)])


def predict_minimr(path, model, out):
    import numpy as np

    from minimr import ml

    np.savetxt(out, ml.load(model).predict(path), "%s")


def stratify_minimr(path, out):
    from minimr import ml

    ml.stratify(path, out, label="label", folds=10)


def train_spark(path, out):
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler

    read = peers.spark().read
    if _shape(path) == "sparse":
        rows = read.load(path, "libsvm", numFeatures=SPARSE_COLUMNS)
        NaiveBayes(modelType="gaussian").fit(rows)
        return
    with open(path) as lines:
        names = next(lines).strip().split(",")[:-1]
    is_nominal = _shape(path) == "nominal"
    kinds = [f"{name} {'string' if is_nominal else 'double'}" for name in names]
    rows = read.csv(path, header=True, schema=", ".join([*kinds, "label double"]))
    steps = []
    if is_nominal:
        coded, hot = ([f"{name}_{suffix}" for name in names] for suffix in ("code", "hot"))
        steps.append(StringIndexer(inputCols=names, outputCols=coded))
        steps.append(OneHotEncoder(inputCols=coded, outputCols=(names := hot), dropLast=False))
    steps.append(VectorAssembler(inputCols=names, outputCol="features"))
    steps.append(NaiveBayes(modelType="multinomial" if is_nominal else "gaussian"))
    Pipeline(stages=steps).fit(rows)


def _sparse_moments(lines):
    import io

    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("".join(lines).encode())
    x, y = load_svmlight_file(text, n_features=SPARSE_COLUMNS, zero_based=False)
    return [(c, (y == c).sum(), x[y == c].sum(0), x[y == c].power(2).sum(0)) for c in set(y)]


def train_dask(path, out):
    if _shape(path) == "sparse":
        import dask.bag

        parts = dask.bag.read_text(path, blocksize="8MiB").map_partitions(_sparse_moments)
        parts.compute(num_workers=peers.CORES)
        return
    import dask.dataframe

    rows = dask.dataframe.read_csv(path)
    if _shape(path) == "nominal":
        dask.compute([rows.groupby([name, "label"]).size() for name in rows.columns[:-1]])
    else:
        rows.groupby("label").agg(["mean", "var"]).compute()


def _in_memory(path):
    if _shape(path) == "sparse":
        from sklearn.datasets import load_svmlight_file

        return load_svmlight_file(path, n_features=SPARSE_COLUMNS, zero_based=False)
    import pandas

    frame = pandas.read_csv(path, engine="pyarrow")
    return frame.drop(columns="label"), frame["label"].to_numpy()


def train_sklearn(path, out):
    """Its Gaussian Naive Bayes takes no sparse rows, so there it is the multinomial one."""
    from sklearn import naive_bayes
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

    # CategoricalNB refuses a value that it has not met, so that is taken for another.
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    learner = {
        "nominal": make_pipeline(encoder, FunctionTransformer(abs), naive_bayes.CategoricalNB()),
        "sparse": naive_bayes.MultinomialNB(),
        "classes": naive_bayes.GaussianNB(),
    }[_shape(path)]
    with open(out, "wb") as file:
        pickle.dump(learner.fit(*_in_memory(path)), file)


def _loaded(model):
    with open(model, "rb") as file:
        return pickle.load(file)


def evaluate_sklearn(path, model, out):
    from sklearn import metrics

    (x, y), learner = _in_memory(path), _loaded(model)
    found = learner.predict_proba(x)
    predicted = learner.classes_[found.argmax(axis=1)]
    metrics.confusion_matrix(y, predicted)
    metrics.log_loss(y, found, labels=learner.classes_)
    for label, scores in zip(learner.classes_, found.T, strict=True):
        if 0 < (y == label).sum() < len(y):
            metrics.roc_auc_score(y == label, scores)
    peers.write_part(out, [("accuracy", (predicted == y).mean())])


def predict_sklearn(path, model, out):
    import numpy as np

    np.savetxt(out, _loaded(model).predict(_in_memory(path)[0]), "%d")


def stratify_sklearn(path, out):
    import numpy as np
    from sklearn.model_selection import StratifiedKFold

    x, y = _in_memory(path)
    folds = [rows for _, rows in StratifiedKFold(10, shuffle=True).split(x, y)]
    numbers = np.repeat(np.arange(10), list(map(len, folds)))
    x.assign(label=y).iloc[np.concatenate(folds)].assign(fold=numbers).to_csv(out, index=False)


if __name__ == "__main__":
    program, *arguments = sys.argv[1:]
    globals()[program](*arguments)
