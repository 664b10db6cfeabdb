"""The races of shapes.py and tables.py, at three sizes."""

import csv
import gzip
import json
import sys

import inputs
import jobs
import numpy as np
from harness import HERE, MINIMR, compare, job, row
from shapes import SHAPES

_USUAL_ROWS = 300_000


def shaped(folder, scale):
    """Every shape's input. At 1 the log has the usual number of rows."""
    folder.mkdir(exist_ok=True)
    rows = max(100, int(_USUAL_ROWS * scale))
    inputs.log(visits := folder / "visits.tsv", rows / 5_000_000)
    lines = visits.read_text().splitlines(keepends=True)
    fields = [line.split() for line in lines]
    greek = str.maketrans("0123456789useragp/", "αβγδεζηθικλμνξοπρ文")
    (folder / "greek.txt").write_text("".join(lines).replace("\t", " ").translate(greek), "utf-8")
    with (folder / "notes.csv").open("w", newline="") as file:
        notes = ((u, f'saw "{page}",\nat {t}' if int(n) % 4 else page) for u, t, page, n in fields)
        csv.writer(file).writerows([("user", "note"), *notes])
    events = (
        {"user": {"id": u}, "at": int(t), "tags": [p], "size": int(n)} for u, t, p, n in fields
    )
    (folder / "events.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
    for name in "small", "both":
        (folder / name).mkdir(exist_ok=True)
    for number in range(files := min(10_000, rows // 30)):
        content = gzip.compress("".join(lines[number::files]).encode(), 1)
        (folder / "small" / f"{number}.gz").write_bytes(content)
    weights = np.random.default_rng(0).integers(1, 9, rows // 5)
    (folder / "both/users").write_text("".join(f"user{n}\t{w}\n" for n, w in enumerate(weights)))
    (folder / "both/visits").write_text("".join(lines))


def _race(bench, share, size):
    folder = bench.input(shaped, share, suffix=".d")
    for name, shape in SHAPES.items():
        path, script = folder / shape.input, bench.folder / "shape.py"
        script.write_text(
            f"import sys\nsys.path.append({str(HERE)!r})\n"
            f"import shapes\njob = shapes.job_for({name!r})\n"
        )
        commands = {
            "command": [MINIMR, "run", script, path, "-o"],
            "Python": [sys.executable, HERE / "shapes.py", "minimr", name, path],
            "PySpark": [bench.peers_python, HERE / "shapes.py", "spark", name, path],
            "Dask": [bench.peers_python, HERE / "shapes.py", "dask", name, path],
        }
        times = bench.race(commands)
        bench.check(["command", "Python", "PySpark"], against="Dask")
        title = f"{name}, {size} (from Python {times['Python']:.2f} s)"
        compare(title, times["command"], times, ["PySpark", "Dask"])


def shapes_tiny(bench):
    _race(bench, 0.001, "300 rows")


def shapes(bench):
    _race(bench, 1, "300,000 rows")


def shapes_large(bench):
    _race(bench, 10, "3 million rows")


def _learn(bench, share, size):
    def program(name, *paths):
        python = sys.executable if name.endswith("minimr") else bench.peers_python
        return [python, HERE / "tables.py", name, *paths]

    def race(feature, command, peers, path, *models):
        commands = {
            f"{feature} command": [MINIMR, feature, *models[:1], path, *command, "-o"],
            f"{feature} Python": program(f"{feature}_minimr", path, *models[:1]),
        }
        commands |= {f"{feature} {p}": program(f"{feature}_{p}", path, *models[1:]) for p in peers}
        times = {name.split()[1]: seconds for name, seconds in bench.race(commands).items()}
        title = f"`{feature}`, {maker.__name__}, {size} (from Python {times['Python']:.2f} s)"
        compare(title, times["command"], times, peers)

    for maker in inputs.nominal, inputs.sparse, inputs.classes:
        path, test = (bench.input(m, share) for m in (maker, inputs.for_testing(maker)))
        race("train", ["--label", "label"], ["spark", "dask", "sklearn"], path)
        models = bench.output("train command"), bench.output("train sklearn")
        if share <= 1 or maker is inputs.nominal:  # or scikit-learn would take many minutes
            race("evaluate", [], ["sklearn"], test, *models)
            race("predict", [], ["sklearn"], test, *models)
            ours = np.loadtxt(bench.output("predict command"), skiprows=1)
            assert (ours == np.loadtxt(bench.output("predict Python"))).all()
            if share >= 1 and maker is not inputs.sparse:  # where it has the same kind of model
                assert np.mean(ours == np.loadtxt(bench.output("predict sklearn"))) >= 0.9
        if maker is inputs.nominal:
            race("stratify", ["--label", "label", "--folds", "10"], ["sklearn"], path)


def tables_tiny(bench):
    _learn(bench, 0.001, "tiny")


def tables(bench):
    _learn(bench, 1, "usual")


def tables_large(bench):
    _learn(bench, 10, "ten times")


def heavy(bench):
    """Where the job's own code takes most of the time."""
    path = bench.input(inputs.log, 0.2)
    for name in "SlowMap", "SlowReduce":
        bare = [sys.executable, HERE / "jobs.py", name, path]
        times = bench.race({"minimr": job(name, path), "bare": bare})
        bench.check(["minimr"], against="bare")
        alone = float((bench.output("bare") / "seconds").read_text())
        title = getattr(jobs, name).__doc__
        theirs = f"its own code / cores {alone:.2f} s"
        row(
            title,
            f"{times['minimr']:.2f} s",
            theirs,
            f"{times['minimr'] / alone:.2f} times as long",
        )


SUITES = [shapes_tiny, shapes, shapes_large, tables_tiny, tables, tables_large, heavy]
