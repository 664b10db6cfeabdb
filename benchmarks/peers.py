"""Each workload as a peer's user would write it: python peers.py NAME INPUT OUTPUT

Imports are local, so that a peer pays for its own start-up alone.
"""

import os
import sys
import time
from collections import Counter, defaultdict
from itertools import pairwise
from operator import add

CORES = len(os.sched_getaffinity(0))


def spark():
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate()


def line_of(pair):
    return f"{pair[0]}\t{pair[1]}"


def write_part(out, pairs):
    os.mkdir(out)
    with open(f"{out}/part-0", "w") as part:
        part.writelines(f"{key}\t{value}\n" for key, value in pairs)


def visit(line):
    fields = line.split("\t")
    return fields[0], int(fields[1])


def sessions(times):
    return 1 + sum(later - earlier > 1800 for earlier, later in pairwise(sorted(times)))


def wordcount_spark(path, out):
    pairs = spark().sparkContext.textFile(path).flatMap(str.split).map(lambda word: (word, 1))
    pairs.reduceByKey(add, CORES).map(line_of).saveAsTextFile(out)


def wordcount_dask(path, out):
    import dask.bag

    counts = dask.bag.read_text(path, blocksize="32MiB").map(str.split).flatten().frequencies()
    counts.map(line_of).to_textfiles(f"{out}/part-*", num_workers=CORES)


def wordcount_duckdb(path, out):
    """Sorted like a MapReduce part, but it splits on space and tab only."""
    import duckdb

    os.mkdir(out)
    duckdb.sql(f"""
        copy (
            select word, count(*) from (
                select unnest(string_split(replace(line, chr(9), ' '), ' ')) as word
                from read_csv('{path}', columns={{'line': 'varchar'}}, delim=e'\\x01',
                    quote='', escape='', header=false, auto_detect=false, strict_mode=false))
            where word <> '' group by word order by word
        ) to '{out}/part-0' (delimiter '\t', header false, quote '')""")


def wordcount_loop(path, out):
    """The answer that minimr's is checked against, with backslashes as minimr writes them."""
    with open(path) as lines:
        counts = Counter(word for line in lines for word in line.split())
    write_part(out, ((word.replace("\\", "\\\\"), count) for word, count in counts.items()))


def sessions_spark(path, out):
    users = spark().sparkContext.textFile(path).map(visit).groupByKey(CORES)
    users.mapValues(sessions).map(line_of).saveAsTextFile(out)


def sessions_dask(path, out):
    import dask.bag

    visits = dask.bag.read_text(path, blocksize="32MiB").map(visit)
    users = visits.groupby(lambda pair: pair[0], npartitions=CORES, shuffle="disk")
    lines = users.map(lambda user: line_of((user[0], sessions(t for _, t in user[1]))))
    lines.to_textfiles(f"{out}/part-*", num_workers=CORES)


def sessions_loop(path, out):
    """One process and a dict: what people write before they reach for an engine."""
    users = defaultdict(list)
    with open(path) as lines:
        for user, moment in map(visit, lines):
            users[user].append(moment)
    write_part(out, ((user, sessions(users[user])) for user in sorted(users)))


def bayes_sklearn(path, out):
    import pandas
    from sklearn.naive_bayes import GaussianNB

    frame = pandas.read_csv(path, engine="pyarrow")
    labels = frame.pop("class")
    fitted = GaussianNB().fit(frame.to_numpy(), labels)
    write_part(out, [("mean", fitted.theta_.tolist()), ("variance", fitted.var_.tolist())])


def bayes_polars(path, out):
    """Only each class's moments: the fastest known way to the same numbers."""
    import polars as pl

    moments = pl.all().mean().name.suffix("_mean"), pl.all().std().name.suffix("_sd")
    pl.scan_csv(path).group_by("class").agg(*moments).collect(engine="streaming")


def bayes_spark(path, out):
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import VectorAssembler

    with open(path) as lines:
        names = next(lines).strip().split(",")
    frame = spark().read.csv(path, header=True, schema=",".join(f"`{n}` double" for n in names))
    frame = VectorAssembler(inputCols=names[:-1], outputCol="features").transform(frame)
    NaiveBayes(modelType="gaussian").fit(frame.selectExpr("features", "(class + 1) / 2 label"))


def bagging_dask(path, out):
    """One tree a block of rows, with no stratification."""
    import dask.dataframe
    from dask_ml.ensemble import BlockwiseVotingClassifier
    from sklearn.tree import DecisionTreeClassifier

    rows = dask.dataframe.read_csv(path).to_dask_array(lengths=True).rechunk((10_000, -1))
    model = BlockwiseVotingClassifier(DecisionTreeClassifier(random_state=0), classes=[0, 1])
    model.fit(rows[:, :-1], (rows[:, -1] > 0).astype(int))


def bagging_bare(path, out):
    """Writes the time spent in `fit` alone, in one process, divided by the cores."""
    import pandas
    from sklearn.tree import DecisionTreeClassifier

    seconds = 0
    for group in pandas.read_csv(path, chunksize=10_000):
        y, x = group.pop("class").to_numpy(), group.to_numpy()
        started = time.perf_counter()
        DecisionTreeClassifier(random_state=0).fit(x, y)
        seconds += time.perf_counter() - started
    write_part(out, [("seconds", seconds / CORES)])


def voting_sklearn(path, out):
    """The same trees, each asked about every row, a batch at a time on every core."""
    import pickle
    import zipfile
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    import pyarrow.csv

    with zipfile.ZipFile(os.path.join(os.path.dirname(out), "model")) as model:
        trees = [pickle.loads(model.read(n))[0] for n in model.namelist() if n.startswith("parts/")]

    def vote(batch):
        x = batch.drop_columns("class").to_pandas().to_numpy(np.float32)
        return sum(tree.predict(x) for tree in trees) > len(trees) / 2

    batches = pyarrow.csv.read_csv(path).combine_chunks().to_batches(10_000)
    with ThreadPoolExecutor(CORES) as pool:
        np.savetxt(out, np.concatenate(list(pool.map(vote, batches))) * 2 - 1, "%d")


if __name__ == "__main__":
    name, path, out = sys.argv[1:]
    globals()[name](path, out)
