"""Schemas and evaluations, as tables for people and as JSON for programs."""

import itertools
import sys
from collections.abc import Iterator
from typing import IO

from minimr.cli import display
from minimr.ml import Column, Evaluation, Schema

_MAX_LISTED = 40  # columns or classes
_MAX_CONFUSION = 12  # classes


def schema(found: Schema, file: IO[str] = sys.stderr) -> None:
    print(f"{found.rows:,} rows, {display.counted(len(found.features), 'feature')}\n", file=file)
    display.table(file, ["Column", "Type", "Holds", "Missing"], _column_rows(found), left=3)


def _column_rows(found: Schema) -> Iterator[list[str]]:
    is_wide = len(found.columns) > _MAX_LISTED
    for is_run, alike in itertools.groupby(
        found.columns, lambda c: is_wide and c.kind == "numeric"
    ):
        columns = list(alike)
        if is_run and len(columns) > 2:
            names, missing = (
                f"{columns[0].name} to {columns[-1].name}",
                sum(c.missing for c in columns),
            )
            yield [names, "numeric", f"{len(columns):,} columns", _blank_if_zero(missing)]
        else:
            yield from (
                [c.name, c.kind, _holds(c, found), _blank_if_zero(c.missing)] for c in columns
            )


def _holds(column: Column, found: Schema) -> str:
    values = [value[:24] for value in column.values[:4]]
    if column.kind == "label":
        values = [
            f"{name} ({rows:,})" for name, rows in zip(values, found.class_rows, strict=False)
        ]
    if more := len(column.values) - len(values):
        values.append(f"{more:,} more")
    return "; ".join(filter(None, [", ".join(values), column.note]))


def _blank_if_zero(count: int) -> str:
    return f"{count:,}" if count else ""


def surprises(found: Schema) -> None:
    """What the table above would show, and even --quiet must say."""
    for column in found.columns:
        if column.note:
            verdict = {"ignored": "is left out", "label": "is the label"}.get(
                column.kind, "is nominal"
            )
            display.say(f"The column {column.name!r} {verdict}: {column.note}.")


def evaluation(found: Evaluation) -> None:
    low, high = found.interval
    folds = found.fold_accuracies
    lines = {
        "Rows": f"{found.rows:,}" + (f", in {len(folds)} folds" if folds else ""),
        "Accuracy": f"{found.accuracy:.2%} (95% interval {low:.2%} to {high:.2%})",
        "By fold": f"{min(folds):.2%} to {max(folds):.2%}" if folds else "",
        "Baseline": f"{found.baseline:.2%}, by always saying {found.classes[found.majority]!r}",
        "Kappa": _ratio(found.kappa),
        "Log loss": _ratio(found.log_loss),
        "AUC": _ratio(found.auc),
    }
    print(*(f"{name:10}{line}" for name, line in lines.items() if line), "", sep="\n")
    scores = found.by_class
    if len(scores) > _MAX_LISTED:
        print(f"The {_MAX_LISTED} largest of {len(scores):,} classes; --json has them all.\n")
        scores = sorted(scores, key=lambda one: -one.rows)[:_MAX_LISTED]
    rows = ([one.name, f"{one.rows:,}", *map(_ratio, one[2:])] for one in scores)
    display.table(sys.stdout, ["Class", "Rows", "Precision", "Recall", "F1", "AUC"], rows, left=1)
    _confusion(found)


def _confusion(found: Evaluation) -> None:
    names, counts = found.classes, found.confusion
    if len(names) <= _MAX_CONFUSION:
        rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, counts, strict=True)]
        display.table(sys.stdout, ["Actual \\ predicted", *names], rows, left=1)
    elif errors := [
        (-counts[a, p], a, p) for a, p in zip(*counts.nonzero(), strict=True) if a != p
    ]:
        rows = [[names[a], names[p], f"{-count:,}"] for count, a, p in sorted(errors)[:10]]
        display.table(sys.stdout, ["Commonest errors: actual", "Predicted", "Rows"], rows, left=2)


def _ratio(number: float | None) -> str:
    return "" if number is None else f"{number:.4f}"
