"""The commands for learning. `minimr.ml` is imported on use, since it loads Arrow and NumPy."""

import contextlib
import functools
import os
import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

import minimr
from minimr.cli import display
from minimr.cli.options import (
    EngineOptions,
    Json,
    names_in,
    option,
    parse_params,
    with_table_options,
)

if TYPE_CHECKING:
    from minimr.ml import Evaluation, Learner, Model, Plot

_column, _learning, _testing, _output = (
    functools.partial(option, panel) for panel in ("Columns", "Learning", "Evaluation", "Output")
)

Data = Annotated[
    list[str], typer.Argument(metavar="DATA...", help="CSV, ARFF, LIBSVM or Parquet files.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="What `minimr train` wrote.")]
Label = Annotated[str | None, _column("A name, or else a position from 1.", "COL")]
Ignore = Annotated[list[str] | None, _column("Leave these out.", "COL,...")]
Numeric = Annotated[list[str] | None, _column("Text in these is an error.", "COL,...")]
Nominal = Annotated[list[str] | None, _column("These hold categories.", "COL,...")]
Confidence = Annotated[float | None, _learning("Stop a vote once this sure, as 0.99.", "P")]
AllVotes = Annotated[bool, _learning("Ask every member about every row.", None, "--all-votes")]
PlotFile = Annotated[str | None, _testing("Draw the confusion and ROC: png, svg or pdf.", "FILE")]
LabelsOnly = Annotated[
    bool, _testing("No log loss or AUC, so a vote can stop early.", None, "--labels-only")
]
SkipUnknown = Annotated[
    bool, _testing("Leave out rows of classes not seen in training.", None, "--skip-unknown-labels")
]


@with_table_options
def train(
    options: EngineOptions,
    data: Data,
    label: Label = None,
    ignore: Ignore = None,
    numeric: Numeric = None,
    nominal: Nominal = None,
    learner: Annotated[
        str, _learning("naive-bayes (the default), or a class of scikit-learn or Weka.", "NAME")
    ] = "naive-bayes",
    param: Annotated[list[str] | None, _learning("An option of the learner.", "NAME=VALUE")] = None,
    group_size: Annotated[
        int | None, _learning("Rows for each member. Default: 10,000.", "N")
    ] = None,
    voting: Annotated[str | None, _learning("hard (the default) or soft.", "NAME")] = None,
    confidence: Confidence = None,
    prune: Annotated[float | None, _learning("Drop this share of the members.", "SHARE")] = None,
    test: Annotated[list[str] | None, _testing("Evaluate on this data.", "DATA")] = None,
    folds: Annotated[int | None, _testing("Or cross-validate.", "K")] = None,
    labels_only: LabelsOnly = False,
    skip_unknown_labels: SkipUnknown = False,
    plot: PlotFile = None,
    output: Annotated[
        str | None, _output("A new file for the model.", "MODEL", "--output", "-o")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a classifier on a labelled table, and evaluate it."""
    from minimr import ml
    from minimr.cli import reports
    from minimr.cli.tables import Tables

    started, is_tested = time.monotonic(), bool(test or folds is not None)
    if test and folds is not None:
        raise minimr.UsageError("give --test or --folds, not both")
    if not is_tested and (plot or not output):
        raise minimr.UsageError(f"give {'' if plot else '-o MODEL, '}--test or --folds")
    if plot and plot == output:
        raise minimr.UsageError("--plot and -o name the same file")
    roles = {"ignore": ignore, "numeric": numeric, "nominal": nominal}
    with Tables(options, output) as tables:
        rows = tables.open(
            data, {"label": label} | {r: names_in(*n or []) for r, n in roles.items()}
        )
        test_rows = tables.open(test, as_described=False) if test else None
        model_file = tables.output(output) if output else None
        picture = ml.Plot(plot, tables.overwrite) if plot else None
        bagging = {
            "group_size": group_size,
            "voting": voting,
            "confidence": confidence,
            "prune": prune,
        }
        chosen, is_one_pass = _learner(learner, parse_params(param or []), bagging)
        with tables.progress():
            schema = (rows if is_one_pass and folds is None else rows.cache()).schema
        (reports.surprises if tables.quiet else reports.schema)(schema)
        found = None
        with tables.progress():
            if folds is not None:
                rows.folds(folds)  # a number that will not do is refused before any training
            if model_file or test_rows:
                model = chosen.train(rows)
            if model_file:
                model.save(model_file)
            if test_rows:
                skip = skip_unknown_labels
                found = ml.evaluate(
                    model, test_rows, probabilities=not labels_only, skip_unknown_labels=skip
                )
            elif folds is not None:
                found = ml.cross_validate(chosen, rows, folds, probabilities=not labels_only)
        unlabelled = {"training rows with no label, left out": schema.label.missing}
        tables.finish((unlabelled if schema.label.missing else {}) | (found.notes if found else {}))
    if output and not tables.quiet:
        display.say(f"Wrote {output}: {_described(model)}, in {time.monotonic() - started:.1f} s.")
    _report(found, picture, {"rows": schema.rows, "schema": schema} if as_json else None)


def _learner(name: str, params: dict[str, Any], bagging: dict[str, Any]) -> tuple["Learner", bool]:
    """The learner, and whether one pass over the data is all that it needs."""
    from minimr.ml.bayes import Bayes
    from minimr.ml.bridge.bagging import Bagging
    from minimr.ml.bridge.voting import Vote
    from minimr.ml.loading import learner_named

    sys.path.append(os.getcwd())  # for a learner of the user's own
    learner, given = (
        learner_named(name, params),
        {n: v for n, v in bagging.items() if v is not None},
    )
    if hasattr(learner, "train") and not (isinstance(learner, Bayes) and "group_size" in given):
        if given:
            flag = next(iter(given)).replace("_", "-")
            how = "unless --group-size is given" if isinstance(learner, Bayes) else "at all"
            raise minimr.UsageError(f"--{flag} is for bagging, and {name} is not bagged {how}")
        return learner, isinstance(learner, Bayes)
    vote = Vote(given.pop("voting", "hard"), given.pop("confidence", None))
    return Bagging(learner, vote=vote, **given), False


def _described(model: "Model") -> str:
    members = getattr(model, "members", None)
    return (
        f"{display.counted(len(members), 'member')} of {model.learner}"
        if members
        else model.learner
    )


def _report(
    found: "Evaluation | None", plot: "Plot | None", as_json: dict[str, Any] | None
) -> None:
    from minimr.cli import reports

    if plot and found:
        plot.draw(found)
    if as_json is not None:
        display.as_json(as_json | (found.to_dict() if found else {}))
    elif found:
        reports.evaluation(found)


def _load(path: str, trust: bool, confidence: float | None, all_votes: bool) -> "Model":
    from minimr import ml
    from minimr.ml.bridge.voting import Ensemble

    sys.path.append(os.getcwd())  # for a learner of the user's own
    model = ml.load(path, trust)
    if confidence is None and not all_votes:
        return model
    if not isinstance(model, Ensemble) or (all_votes and confidence is not None):
        raise minimr.UsageError("give --confidence or --all-votes, and only for a bagged model")
    return model.voting_with(confidence=confidence, stop_early=not all_votes)


@with_table_options
def evaluate(
    options: EngineOptions,
    model: ModelFile,
    data: Data,
    confidence: Confidence = None,
    all_votes: AllVotes = False,
    labels_only: LabelsOnly = False,
    skip_unknown_labels: SkipUnknown = False,
    plot: PlotFile = None,
    output: Annotated[
        str | None, _output("Keep the JSON report too.", "FILE", "--output", "-o")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a model on labelled data."""
    import msgspec

    from minimr import ml
    from minimr.cli.tables import Tables

    with Tables(options, output) as tables:
        rows = tables.open(data)
        kept = tables.output(output, model) if output else None
        picture = ml.Plot(plot, tables.overwrite) if plot else None
        loaded = _load(model, tables.trust, confidence, all_votes)
        with tables.progress():
            skip = skip_unknown_labels
            found = ml.evaluate(
                loaded, rows, probabilities=not labels_only, skip_unknown_labels=skip
            )
        tables.finish(found.notes)
    if kept:
        with kept.open() as file:
            file.write(msgspec.json.encode(found.to_dict()) + b"\n")
    _report(found, picture, {} if as_json else None)


@with_table_options
def predict(
    options: EngineOptions,
    model: ModelFile,
    data: Data,
    probabilities: Annotated[
        bool, _output("Add a column for each class.", None, "--probabilities")
    ] = False,
    confidence: Confidence = None,
    all_votes: AllVotes = False,
    output: Annotated[
        str | None, _output("A new CSV file. Default: standard output.", "FILE", "--output", "-o")
    ] = None,
) -> None:
    """Predict a class for each row, in the input's order."""
    from minimr.cli.tables import Tables
    from minimr.ml.prediction import predict_csv, write_csv

    with Tables(options, output) as tables:
        rows = tables.open(data)
        target = (
            tables.output(output, model).open()
            if output
            else contextlib.nullcontext(sys.stdout.buffer)
        )
        loaded = _load(model, tables.trust, confidence, all_votes)
        with tables.progress():
            result = predict_csv(loaded, rows, probabilities)
        with result, target as file:
            write_csv(result, loaded, probabilities, file)
            file.flush()
        tables.finish(result.counters)
    if not tables.quiet:
        stats = result.stats
        display.say(f"Predicted {display.counted(stats.records, 'row')} in {stats.seconds:.1f} s.")


@with_table_options
def stratify(
    options: EngineOptions,
    data: Data,
    output: Annotated[str, _output("A new folder for the CSV parts.", "DIR", "--output", "-o")],
    label: Label = None,
    ignore: Ignore = None,
    group_size: Annotated[int | None, typer.Option(metavar="N", help="Default: 10,000.")] = None,
    folds: Annotated[int | None, typer.Option(metavar="K", help="Or make folds.")] = None,
    test_share: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Or a training and a test set, as 0.2.")
    ] = None,
) -> None:
    """Deal rows into groups that each have every class in its true share."""
    from minimr import ml
    from minimr.cli.tables import Tables

    with Tables(options, output) as tables:
        rows = tables.open(data, {"label": label, "ignore": names_in(*ignore or [])})
        how: dict[str, Any] = {"group_size": group_size, "folds": folds, "test": test_share}
        with tables.progress():
            made = ml.stratify(rows, output, overwrite=tables.overwrite, **how)
        tables.finish({"rows with no label, left out": made.unlabelled} if made.unlabelled else {})
    if not tables.quiet:
        hands = display.counted(made.hands, "fold" if folds else "set" if test_share else "group")
        copies = f", with {made.copies:,} copies of rare rows" if made.copies else ""
        display.say(f"Dealt {made.rows:,} rows into {hands} in {output}{copies}.")


def inspect(model: ModelFile, as_json: Json = False) -> None:
    """Describe a model's file, without running any code in it."""
    from minimr import ml
    from minimr.cli import reports

    found = ml.inspect(model)
    if as_json:
        names = "minimr_model", "kind", "learner", "parts", "classes", "schema"
        display.as_json({name: getattr(found, name) for name in names})
        return
    code = f"{display.counted(found.parts, 'part')} that can run code" if found.parts else "no code"
    print(f"{found.learner!r}, in version {found.minimr_model} of the format, with {code}")
    reports.schema(found.schema, sys.stdout)
