"""The engine's options, declared once for every command that runs jobs."""

import contextlib
import functools
import inspect
import json
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

import minimr
from minimr.choosing import opened_runner
from minimr.settings import assignments

EngineOptions = dict[str, Any]  # keyword arguments for minimr.run


def option(panel: str, help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False
    )


_input, _output, _engine = (functools.partial(option, p) for p in ("Input", "Output", "Engine"))

Json = Annotated[bool, _output("Report as JSON.", None, "--json")]


def _declare(
    format: Annotated[
        str | None, _input("text (the default), csv, jsonl, parquet or pairs.", "NAME")
    ] = None,
    encoding: Annotated[str | None, _input("Of text input. Default: utf-8.", "NAME")] = None,
    separator: Annotated[str | None, _input("Between CSV cells. Default: found.", "CHAR")] = None,
    columns: Annotated[str | None, _input("Names, for CSV with no header.", "A,B,...")] = None,
    skip_lines: Annotated[int | None, _input("Lines above the CSV header.", "N")] = None,
    skip_bad: Annotated[int | None, _input("Set aside up to N bad records.", "N")] = None,
    trust: Annotated[bool, _input("Load pickles that you did not sign.", None, "--trust")] = False,
    output_format: Annotated[
        str | None, _output("text (the default), jsonl, csv, parquet, pairs or bytes.", "NAME")
    ] = None,
    overwrite: Annotated[bool, _output("Replace earlier output.", None, "--overwrite")] = False,
    quiet: Annotated[bool, _output("No progress or summary.", None, "--quiet", "-q")] = False,
    workers: Annotated[int | None, _engine("Processes. Default: one a core.", "N")] = None,
    cluster: Annotated[
        str | None, _engine("A hosts file, spark:MASTER or dask:ADDRESS.", "HOSTS")
    ] = None,
    files: Annotated[
        list[str] | None, _engine("Files or folders for the tasks' own folder.", "A,B,...")
    ] = None,
    reducers: Annotated[int | None, _engine("Default: by the size of the input.", "N")] = None,
    block_size: Annotated[str | None, _engine("Input for each map task, as 32MB.", "SIZE")] = None,
    memory: Annotated[str | None, _engine("Each worker's budget for data.", "SIZE")] = None,
    scratch: Annotated[str | None, _engine("Default: your cache folder.", "DIR")] = None,
    seed: Annotated[int | None, _engine("For random draws. Default: 0.", "N")] = None,
    retries: Annotated[int | None, _engine("For each task. Default: 3.", "N")] = None,
    task_timeout: Annotated[
        float | None, _engine("Time with no progress; 0 for no limit. Default: 600.", "SECONDS")
    ] = None,
    resumable: Annotated[
        bool, _engine("Keep finished tasks for `resume`.", None, "--resumable")
    ] = False,
    profile: Annotated[bool, _engine("Show your hottest functions.", None, "--profile")] = False,
    history: Annotated[bool, _engine("Record the job.", None, "--history/--no-history")] = True,
    runner: Annotated[str | None, _engine("local, or inline for debugging.", "NAME")] = None,
) -> None:
    """Only the signature matters."""


def _declare_for_tables(
    format: Annotated[
        str | None, _input("csv, arff, libsvm or parquet. Default: found.", "NAME")
    ] = None,
    header: Annotated[
        bool | None, _input("Whether CSV has one. Default: found.", None, "--header/--no-header")
    ] = None,
    columns: Annotated[str | None, _input("Names for all the columns.", "A,B,...")] = None,
    decimal: Annotated[str | None, _input("The mark: . or , Default: found.", "CHAR")] = None,
) -> None:
    """Only the signature matters."""


Command = Callable[..., None]


def with_engine_options(command: Command) -> Command:
    """Add the shared options to a command, which gets those that were given as `options`."""
    return _with(dict(inspect.signature(_declare).parameters), command)


def with_table_options(command: Command) -> Command:
    """The same for a command that reads a data set."""
    shared = {**inspect.signature(_declare).parameters}
    del shared["output_format"], shared["resumable"], shared["profile"]
    return _with(shared | {**inspect.signature(_declare_for_tables).parameters}, command)


def with_dialect_options(command: Command) -> Command:
    """Only those that say how a table is written, and --overwrite."""
    declared = inspect.signature(_declare).parameters
    shared = {name: declared[name] for name in ("encoding", "separator", "skip_lines", "overwrite")}
    return _with(shared | {**inspect.signature(_declare_for_tables).parameters}, command)


def _with(shared: dict[str, inspect.Parameter], command: Command) -> Command:
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]

    @functools.wraps(command)
    def wrapper(context: typer.Context, **arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in shared}
        options = {name: value for name, value in given.items() if value is not None}
        if "files" in shared:
            options["files"] = names_in(*options.get("files", ()))
        if "runner" in shared and options.get("runner", "local") == "local":
            workers = options.pop("workers", None)
            if context.obj:
                if "cluster" not in options:
                    context.obj.resize(workers)
                options["cluster"] = context.obj
            else:
                runner = opened_runner("local", options.get("cluster"), workers)
                options["cluster"] = context.with_resource(runner)
        try:
            command(options=options, **arguments)
        except KeyboardInterrupt as error:  # which typer would end in its own way
            for note in getattr(error, "__notes__", []):
                print(note, file=sys.stderr)
            raise

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (context, *own, *shared.values())]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def release_workers(options: EngineOptions) -> None:
    """Once they are gone, all that they printed is out."""
    if cluster := options.get("cluster"):
        cluster.close()


def fold_csv_options(options: EngineOptions) -> None:
    """Turn --separator, --columns and --skip-lines into the format that they describe."""
    separator, columns, skip = (
        options.pop(n, None) for n in ("separator", "columns", "skip_lines")
    )
    if (separator, columns, skip) == (None, None, None):
        return
    if options.get("format", "csv").lower() != "csv":
        raise minimr.UsageError("--separator, --columns and --skip-lines are for --format csv")
    names = None if columns is None else names_in(columns)
    options["format"] = minimr.Csv(separator_named(separator), names, skip)


def dialect_of(options: EngineOptions) -> dict[str, Any]:
    """Take out the options that say how a table is written, as keywords for a `DataSet`."""
    names = "format", "separator", "header", "skip_lines", "columns", "decimal"
    dialect = {name: options.pop(name, None) for name in names}
    dialect["separator"] = separator_named(dialect["separator"])
    if columns := dialect["columns"]:
        dialect["columns"] = names_in(columns)
    return dialect


def names_in(*lists: str) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",")]


def separator_named(name: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(name or "", name)


def parse_params(settings: list[str]) -> dict[str, Any]:
    params: dict[str, Any] = assignments("--param", settings)
    for name, text in params.items():
        with contextlib.suppress(ValueError):
            params[name] = json.loads(text)
    return params
