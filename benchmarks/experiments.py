"""Repeat the 2009 report's experiments, and put their tables and plots in docs/experiments.md."""

import itertools
import json
import re
import shutil
import statistics

import inputs
from harness import HERE, MINIMR, from_command_line
from matplotlib.figure import Figure
from simulation import simulate

from minimr.tools import history

DOCS = HERE.parent / "docs"
COPIES = 1, 4, 16, 58  # of the text, up to the report's 15 GB
BLOCKS = "32MB", "64MB"
HOSTS = 10, 20, 30, 40, 50
LEARNERS = {"JRip": "rules.JRip", "J48": "trees.J48", "Naive Bayes": "bayes.NaiveBayes"}
GROUP_SIZES = 1_000, 2_000, 5_000, 10_000, 15_000
ROWS, COLUMNS = 45_000, 25
VOTES = {"all votes": ["--all-votes"], "until settled": [], "99% sure": ["--confidence", "0.99"]}


def put_table(name, header, rows):
    """In the place of the table that follows the page's comment of that name."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)
    page = DOCS / "experiments.md"
    place = rf"(?<=<!-- {name} -->\n)(?:\|.*\n)*"
    text, found = re.subn(place, lambda _: table, page.read_text())
    assert found == 1, name
    page.write_text(text)
    print(table, flush=True)


def put_plot(name, *panels):
    """A panel is its title, its axes' labels, its x, and each named curve's y."""
    figure = Figure(figsize=(max(7, 4 * len(panels)), 3.2), layout="constrained")
    for axes, (title, across, up, x, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        for label, y in curves.items():
            axes.plot(x, y, marker="o", linestyle="--" if "," in label else "-", label=label)
        axes.set(title=title, xlabel=across, ylabel=up)
        axes.set_ylim(bottom=0 if up == "seconds" else None)
        if across == "reducers":
            axes.set_xscale("log")
        else:
            axes.locator_params(axis="x", nbins=5, integer=True)
        if len(curves) > 1:
            # Beside a lone panel, which has room for it and too many curves to share with it.
            beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(panels) == 1 else {}
            axes.legend(fontsize="small", **beside)
    figure.savefig(DOCS / f"{name}.png", dpi=80)


def in_seconds(times):
    return [f"{seconds:.1f} s" for seconds in times]


def _counts(bench, name):
    return [line.rpartition(b"\t")[::2] for line in bench.lines(name)]


def word_count(bench):
    text, folder = bench.input(inputs.text), bench.output("copies")
    folder.mkdir(parents=True, exist_ok=True)
    files = [shutil.copyfile(text, folder / f"{n}.txt") for n in range(max(COPIES))]
    bench.time("Counter", bench.peer("wordcount_loop", text))
    once = {word: int(count) for word, count in _counts(bench, "Counter")}

    def count(copies, *options):
        seconds = bench.time("count", [MINIMR, "wordcount", *files[:copies], *options, "-o"])
        assert dict(_counts(bench, "count")) == {w: b"%d" % (n * copies) for w, n in once.items()}
        return seconds

    count(1)  # which compiles the kernels
    workers, reducers = (1, 2, 4), (1, 2, 4, 16, 64, 256)
    by_workers = [count(4, f"--workers={n}") for n in workers]
    by_reducers = [count(4, f"--reducers={n}") for n in reducers]
    put_table("workers", ["Workers", *workers], [["Time", *in_seconds(by_workers)]])
    put_table("reducers", ["Reducers", *reducers], [["Time", *in_seconds(by_reducers)]])
    by_size, phases = {}, {}
    for block in BLOCKS:
        by_size[block] = [count(copies, f"--block-size={block}") for copies in COPIES]
        phases[block] = history.load().phases
    sizes = [text.stat().st_size * copies / 1e9 for copies in COPIES]
    rows = [[block, *in_seconds(times)] for block, times in by_size.items()]
    put_table("sizes", ["Blocks", *(f"{size:.3g} GB" for size in sizes)], rows)
    put_plot(
        "experiments-words",
        ("By workers", "workers", "seconds", workers, {"": by_workers}),
        ("By size and block size", "GB", "seconds", sizes, by_size),
        ("By reducers", "reducers", "seconds", reducers, {"": by_reducers}),
    )
    _on_simulated_hosts(phases, sizes[-1])


def _on_simulated_hosts(phases, gigabytes):
    """`phases` has, for each block size, the map and reduce phases of a run on so much text."""
    curves = {}
    for times, block in itertools.product((1, 2, 4), BLOCKS):
        (maps, map_s), (reduces, reduce_s) = (
            (phase.tasks, statistics.mean(span.ended - span.started for span in phase.spans))
            for phase in phases[block]
        )
        stages = {f"{gigabytes * times:.0f} GB in {block}": (reduces, reduce_s * times)}
        if times == 1 and block == BLOCKS[-1]:
            stages[f"{gigabytes:.0f} GB in {block}, one reducer"] = 1, reduces * reduce_s
        for name, reducing in stages.items():
            curves[name] = [
                simulate(n, 2, [(maps * times, map_s), reducing]).seconds for n in HOSTS
            ]
    rows = [[name, *in_seconds(times)] for name, times in curves.items()]
    put_table("hosts", ["Simulated", *(f"{n} hosts" for n in HOSTS)], rows)
    put_plot("experiments-hosts", ("Word count, simulated", "hosts", "seconds", HOSTS, curves))


def narrow_table(path, scale, seed=0):
    inputs.table(path, scale * ROWS / 250_000, seed, COLUMNS)


def narrow_test_table(path, scale):
    narrow_table(path, scale, seed=1)


def learning(bench):
    training, test = (bench.input(t, suffix=".csv") for t in (narrow_table, narrow_test_table))

    def train(learner, group_size):
        options = f"--learner=weka.classifiers.{LEARNERS[learner]}", f"--group-size={group_size}"
        return bench.time("model", [MINIMR, "train", training, "--label=class", *options, "-o"])

    def evaluate(vote):
        options = "--labels-only", *VOTES[vote], "-o"
        seconds = bench.time("found", [MINIMR, "evaluate", bench.output("model"), test, *options])
        return seconds, 100 * json.loads(bench.output("found").read_text())["accuracy"]

    trained, voted = {}, {}
    for run in itertools.product(LEARNERS, (*GROUP_SIZES, ROWS)):
        trained[run] = train(*run)
        voted[run] = {vote: evaluate(vote) for vote in (VOTES if run[1] < ROWS else ["all votes"])}

    def in_all(*run):
        seconds, accuracy = voted[run]["all votes"]
        return f"{trained[run] + seconds:.1f} s", f"{accuracy:.2f}%"

    header = ["Learner", "Alone", "Accuracy", "Groups of 10,000", "Accuracy"]
    put_table("bridge", header, [[n, *in_all(n, ROWS), *in_all(n, 10_000)] for n in LEARNERS])
    rows = []
    for run in itertools.product(LEARNERS, GROUP_SIZES):
        times, (full, settled, sure) = zip(*voted[run].values(), strict=True)
        assert settled == full
        cells = in_seconds([trained[run], *times])
        rows.append([run[0], f"{run[1]:,}", *cells, f"{full:.2f}%", f"{sure:.2f}%"])
    tests = (f"Test, {vote}" for vote in VOTES)
    put_table("groups", ["Learner", "Group", "Training", *tests, "Accuracy", "At 99%"], rows)

    def curves(figure, suffix=""):
        return {f"{n}{suffix}": [figure((n, size)) for size in GROUP_SIZES] for n in LEARNERS}

    testing = curves(lambda run: voted[run]["all votes"][0])
    testing |= curves(lambda run: voted[run]["99% sure"][0], ", 99% sure")
    accuracy = curves(lambda run: voted[run]["all votes"][1])
    put_plot(
        "experiments-groups",
        ("Training", "group size", "seconds", GROUP_SIZES, curves(trained.get)),
        ("Testing", "group size", "seconds", GROUP_SIZES, testing),
        ("Accuracy", "group size", "per cent", GROUP_SIZES, accuracy),
    )


if __name__ == "__main__":
    bench, chosen = from_command_line(__doc__, {"word_count": word_count, "learning": learning})
    for experiment in chosen:
        try:
            experiment(bench)
        finally:
            shutil.rmtree(bench.output(""), ignore_errors=True)
