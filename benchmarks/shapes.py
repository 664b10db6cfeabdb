"""Shapes of data and of job beyond the headline ones, each with a light `map` and `reduce`.

Each is written once, and run by minimr, PySpark or Dask: python shapes.py ENGINE SHAPE INPUT OUTPUT
A program imports only its own engine.
"""

import csv
import glob
import json
import sys
from collections.abc import Callable
from operator import add
from typing import NamedTuple

import peers


class Shape(NamedTuple):
    map: Callable  # from a record to one pair
    reduce: Callable | None = None  # from a key's values to one; None adds them up
    input: str = "visits.tsv"


def _fields(line):
    return line.split("\t")


def _joined(values):
    """Each visit's size, times the weight of its user."""
    rows = list(values)
    weights = [number for side, number in rows if side == "user"]
    return sum(number * weight for side, number in rows if side == "visit" for weight in weights)


def _either_side(line):
    user, *rest = _fields(line)
    return user, ("visit", int(rest[2])) if rest[1:] else ("user", int(rest[0]))


SHAPES = {
    "tuple keys": Shape(lambda line: (((f := _fields(line))[0], int(f[1]) % 7), 1)),
    "integer keys": Shape(lambda line: (int(_fields(line)[3]), 1)),
    "float keys": Shape(lambda line: (int(_fields(line)[3]) / 8, 1)),
    "dict values": Shape(
        lambda line: ((f := _fields(line))[0], {"page": f[2], "size": int(f[3])}),
        lambda visits: max(visit["size"] for visit in visits),
    ),
    "non-ASCII text": Shape(lambda line: (line.partition(" ")[0], len(line)), input="greek.txt"),
    "one hot key": Shape(
        lambda line: (f[0] if (f := _fields(line))[1][-1] == "0" else "hot", int(f[3])),
        lambda sizes: len(set(sizes)),
    ),
    "small gzip files": Shape(lambda line: (_fields(line)[2], 1), input="small"),
    "quoted CSV": Shape(lambda row: (row["user"], len(row["note"])), input="notes.csv"),
    "JSON Lines": Shape(lambda event: (event["user"]["id"], event["size"]), input="events.jsonl"),
    "a join": Shape(_either_side, _joined, input="both"),
    "a total sort": Shape(lambda line: (line[::-1].replace("\t", " "), 0)),
}
SORT = "a total sort"


def job_for(name):
    import minimr

    shape = SHAPES[name]
    reduce = (lambda key, values: [(key, shape.reduce(values))]) if shape.reduce else minimr.Sum
    return minimr.Job(
        map=lambda path, record: [shape.map(record)],
        format={"notes.csv": "csv", "events.jsonl": "jsonl"}.get(shape.input),
        **{"total_order": True} if name == SORT else {"reduce": reduce},
    )


def _line(pair):
    key, value = pair
    return f"{key if isinstance(key, str) else json.dumps(key)}\t{value}"


def _rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def on_minimr(name, path, out):
    import minimr

    minimr.run(job_for(name), path, out)


def on_spark(name, path, out):
    shape, session = SHAPES[name], peers.spark()
    if shape.input.endswith(".csv"):
        records = session.read.csv(path, header=True, multiLine=True, escape='"').rdd
    elif shape.input == "small":  # a task for each file would take minutes
        files = session.sparkContext.wholeTextFiles(path, peers.CORES)
        records = files.flatMap(lambda file: file[1].splitlines())
    else:
        records = session.sparkContext.textFile(path)
    pairs = (records.map(json.loads) if path.endswith(".jsonl") else records).map(shape.map)
    if name == SORT:
        pairs = pairs.sortByKey(numPartitions=peers.CORES)
    elif shape.reduce:
        pairs = pairs.groupByKey(peers.CORES).mapValues(shape.reduce)
    else:
        pairs = pairs.reduceByKey(add, peers.CORES)
    pairs.map(_line).saveAsTextFile(out)


def on_dask(name, path, out):
    import dask.bag

    shape = SHAPES[name]
    if shape.input.endswith(".csv"):  # it cannot be cut where cells hold line ends
        records = dask.bag.from_sequence([path]).map(_rows).flatten()
    else:
        blocks = {"files_per_partition": 500} if shape.input == "small" else {"blocksize": "32MiB"}
        lines = dask.bag.read_text(sorted(glob.glob(f"{path}/*")) or path, **blocks)
        records = lines.map(json.loads if path.endswith(".jsonl") else lambda s: s.rstrip("\n"))
    pairs = records.map(shape.map)
    if name == SORT:  # a bag has no sort of its own
        pairs = pairs.repartition(1).map_partitions(sorted)
    elif shape.reduce:
        groups = pairs.groupby(lambda pair: pair[0], npartitions=peers.CORES, shuffle="disk")
        pairs = groups.map(lambda group: (group[0], shape.reduce(v for _, v in group[1])))
    else:
        pairs = pairs.foldby(lambda pair: pair[0], lambda total, pair: total + pair[1], 0, add, 0)
    pairs.map(_line).to_textfiles(f"{out}/part-*", num_workers=peers.CORES)


if __name__ == "__main__":
    engine, *arguments = sys.argv[1:]
    globals()[f"on_{engine}"](*arguments)
