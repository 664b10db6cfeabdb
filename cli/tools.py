"""The commands for a job's author: check, replay, resume, report and history."""

import os
import shlex
import sys
from typing import Annotated

import typer

import minimr
from minimr.cli import display, jobfile
from minimr.cli.jobs import Inputs, JobFile, Params
from minimr.cli.options import (
    EngineOptions,
    Json,
    fold_csv_options,
    option,
    parse_params,
    with_engine_options,
)
from minimr.errors import brief
from minimr.settings import parse_size
from minimr.tools import history as records

JobId = Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: the last such job.")]

_NOT_FOR_CHECK = "output_format", "overwrite", "reducers", "block_size", "resumable", "profile"


@with_engine_options
def check(
    options: EngineOptions,
    job: JobFile,
    inputs: Inputs,
    param: Params = None,
    sample: Annotated[str, typer.Option(metavar="SIZE", help="Of the input.")] = "1MB",
    as_json: Json = False,
) -> None:
    """Run a job on a sample in several ways, and show any key whose answer changes."""
    from minimr import checking

    fold_csv_options(options)
    if given := list(filter(options.get, _NOT_FOR_CHECK)):
        raise minimr.UsageError(f"--{given[0].replace('_', '-')} has no meaning for check")
    options = {n: v for n, v in options.items() if n not in (*_NOT_FOR_CHECK, "quiet", "history")}
    size, params = parse_size("the sample", sample), parse_params(param or [])
    verdict = checking.check(jobfile.load(job), inputs, size, params=params, **options)
    if as_json:
        display.as_json(verdict)
    else:
        for found in verdict.findings:
            if found.error:
                print(f"With {found.change}, the job fails: {found.error}")
            else:
                keys = display.counted(found.keys_changed, "key")
                print(f"With {found.change}, the answer changed for {keys}.")
                print(f"  key:    {found.key}\n  before: {found.before}\n  after:  {found.after}")
            print(f"Likely cause: {found.reason}.\n")
        if not verdict.findings:
            sampled = display.counted(verdict.records, "record")
            print(f"The same answer for {sampled} with {', '.join(verdict.tried)}.")
        for note in verdict.notes:
            print(note)
    if verdict.findings:
        raise typer.Exit(1)


def replay(
    id: JobId = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Open the debugger where it fails.")] = False,
) -> None:
    """Run the record or key that a job failed on, in this process."""
    from minimr.tasks.execute import summary, user_traceback
    from minimr.tools.replay import Replay

    again = Replay(id, jobfile.load)
    found = again.evidence
    given = (
        ""
        if found.doing in ("setup", "teardown")
        else f"{brief(found.first)}, {brief(found.second)}"
    )
    display.say(
        f"{found.doing}({given}){'' if found.is_whole else ', with the first of its values'}"
    )
    if again.is_as_it_was:
        display.say("Code from a script runs as it was then, whatever its file says now.")
    try:
        for key, value in again.pairs():
            print(f"{key!r}\t{value!r}")
    except (Exception, SystemExit) as error:
        own = error.__traceback__
        error.with_traceback(own and own.tb_next)
        display.say(user_traceback(error).rstrip() or summary(error))
        if pdb:
            import pdb as debugger

            debugger.post_mortem(error.__traceback__)
        raise typer.Exit(1) from None
    display.say("It does not fail now. If the code is the same, earlier records must play a part.")


def resume(id: JobId = None) -> None:
    """Run a --resumable job's command again, from its finished tasks."""
    from minimr.tools import kept

    found = [note for note in kept.notes() if id in (None, note.id)]
    if not found:
        raise minimr.UsageError(
            f"no work is kept{f' for {id}' if id else ''}; see `minimr history`"
        )
    if not (note := found[0]).command:
        raise minimr.UsageError(f"{note.title} was not run by a script; run the same call again")
    display.say(f"In {note.directory}: {shlex.join(note.command[1:])}")
    os.chdir(note.directory)
    os.execv(note.command[0], note.command)


def report(
    id: JobId = None,
    output: Annotated[
        str, option("Output", "Default: report.html.", "FILE", "--output", "-o")
    ] = "report.html",
    overwrite: Annotated[bool, option("Output", "Replace that file.", None, "--overwrite")] = False,
    as_json: Json = False,
) -> None:
    """Write a page that shows how a job ran."""
    from minimr.cli import page
    from minimr.outputs.single import OutputFile

    record = records.load(id)
    if as_json:
        return display.as_json(record)
    with OutputFile(output, overwrite).open() as file:
        file.write(page.render(record).encode(errors="replace"))
    return display.say(f"Wrote {output}, for {display.legible(record.title)}.")


def history(
    clear: Annotated[bool, typer.Option("--clear", help="Remove it, and all kept work.")] = False,
) -> None:
    """List recent jobs, and those that can be resumed."""
    from minimr.tools import kept

    if clear:
        jobs, resumable = records.clear(), sum(map(kept.remove, kept.notes()))
        display.say(f"Removed {display.counted(jobs, 'job')}, and the kept work of {resumable}.")
        return
    rows = [
        [
            job.id,
            display.when(job.started),
            "failed" if job.error else "done",
            job.title,
            f"{job.seconds:.1f}",
        ]
        for job in records.records()
    ]
    rows += [
        [note.id, display.when(note.started), "resumable", note.title, ""] for note in kept.notes()
    ]
    display.table(sys.stdout, ["Id", "Started", "State", "Job", "Seconds"], rows, left=4)
