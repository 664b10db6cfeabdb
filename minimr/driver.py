"""`minimr.run`: check everything, run the plan, publish, and leave nothing behind."""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from minimr import bundles
from minimr import job as jobs
from minimr import scratch as scratch_folders
from minimr.choosing import opened_runner
from minimr.errors import UsageError
from minimr.inputs import spec
from minimr.inputs.formats import Format, PairsFiles
from minimr.inputs.listing import BAD_RECORDS_FILE
from minimr.inputs.spec import Input, Listed, PathLike
from minimr.job import Job, Work
from minimr.outputs import OUTPUT_FORMATS, part_name, publish
from minimr.outputs.drop import Part
from minimr.outputs.publish import Destination
from minimr.plan import Plan
from minimr.result import Result
from minimr.runners import OnProgress, Runner
from minimr.scratch import Scratch
from minimr.settings import Settings
from minimr.tasks.spec import Program, Reach, ToPart
from minimr.tools.recording import Recording

Readable = PathLike | Input | Result


def run(
    job: Work,
    inputs: Readable | Iterable[Readable],
    output: PathLike | None = None,
    *,
    format: str | Format | None = None,
    encoding: str = "utf-8",
    output_format: str | None = None,
    overwrite: bool = False,
    params: Mapping[str, Any] | None = None,
    broadcast: Any = None,
    files: PathLike | Iterable[PathLike] = (),
    workers: int | None = None,
    reducers: int | None = None,
    block_size: int | str | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    seed: int = 0,
    retries: int = 3,
    task_timeout: float | None = 600,
    skip_bad: int = 0,
    trust: bool = False,
    resumable: bool = False,
    history: bool = True,
    profile: bool = False,
    runner: str = "local",
    cluster: Any = None,
    progress: OnProgress | None = None,
) -> Result:
    """Run a job, or a chain of jobs, over files, folders, globs, URLs or "-".

    With no `output`, the result stays in scratch until it is closed; iterate over it for the
    pairs. Otherwise `output` is a folder that gets the parts and `_SUCCESS`, all at once.
    docs/options.md describes every option. Anything that goes wrong raises a `MinimrError`.
    """
    started = time.time()
    steps, given = jobs.steps_of(job), _as_inputs(inputs)
    for number, step in enumerate(steps):
        jobs.check(step, inputs=1 if number else len(given))
    final = _final_sink(output_format, published=output is not None)
    target = None if output is None else publish.destination(os.fspath(output), overwrite)
    with contextlib.ExitStack() as unless_kept, contextlib.ExitStack() as always:
        root = Path(scratch).expanduser() if scratch else scratch_folders.default_root()
        folder = Scratch(root)
        unless_kept.callback(folder.close)
        if target:
            unless_kept.callback(target.close)
        sent = bundles.of_files([files] if isinstance(files, str | os.PathLike) else files)
        chosen = always.enter_context(opened_runner(runner, cluster, workers))
        capacity = chosen.capacity()
        memory = capacity.memory if memory is None else memory
        checked = Settings.checked(
            memory, block_size, reducers, seed, retries, task_timeout, skip_bad, history, profile
        )
        listed = [
            spec.resolve(input, format or own_format, encoding, trust, folder.path)
            for input, own_format in zip(given, _own_formats(steps[0], len(given)), strict=True)
        ]
        formats = [input.format for input in listed]
        sent.link(directory := folder.path / "files")
        program = Program(
            *(steps, dict(params or {}), broadcast, checked, formats),
            files=sent,
            directory=str(directory) if sent.files else None,
            reach=_prepared(target, listed, folder, chosen),
            needs_key=(final.sign and final.format == "pairs") or PairsFiles() in formats,
            is_resumable=bool(resumable),
        )
        plan = Plan(program, folder.path)
        with Recording(program, plan, getattr(job, "origin", None), started) as recording:
            plan.stats.workers, plan.stats.hosts = capacity.workers, capacity.hosts
            with chosen.session(program, progress or _ignore) as session:
                recording.resume(root)
                parts = plan.run(session, listed, final)
            always.close()  # what the job printed is all out, and its processes are gone
            paths = _delivered(parts, plan, target, final.format, folder)
            if not target:
                unless_kept.pop_all()
    bad_records, private = paths.pop(BAD_RECORDS_FILE, None), None if target else folder
    result = Result(
        [*paths.values()], final.format, plan.counters(), plan.stats, bad_records, private
    )
    result.id, result.profile = recording.id, plan.profile()
    result.counters_by_step = [plan.counters(step + 1) for step in range(len(steps))]
    return result


def _prepared(
    target: Destination | None, inputs: list[Listed], folder: Scratch, runner: Runner
) -> Reach:
    """Make room for the output."""
    read = [file for input in inputs for file in input.files]
    if not target:
        return Reach(read, None, str(folder.path))
    staging = target.prepare(folder, read)
    if isinstance(target, publish.LocalFolder) or not runner.writes(target.name):
        return Reach(read, target.name, str(staging))
    return Reach(read, target.name, str(staging), target.drop())


def _delivered(
    parts: list[Part], plan: Plan, target: Destination | None, format: str, folder: Scratch
) -> dict[str, str]:
    """The path of each file of the result, by its name."""
    made = {part_name(number): part for number, part in enumerate(parts)}
    if plan.stats.bad_records:
        made[BAD_RECORDS_FILE] = plan.bad_records
    if target:
        published = target.publish(made, format)
        return {name: f"{published.rstrip('/')}/{name}" for name in made}
    for spooled in folder.path.glob("input-*"):
        spooled.unlink()
    return {name: str(path) for name, path in made.items()}


def _ignore(progress: object) -> None:
    pass


def _as_inputs(inputs: Any) -> list[Input]:
    is_one = isinstance(inputs, str | bytes | Result) or not isinstance(inputs, Iterable)
    if not (given := [inputs] if is_one else list(inputs)):
        raise UsageError("there are no inputs")
    return list(map(_as_input, given))


def _as_input(input: Readable) -> Input:
    if isinstance(input, Result):
        input.check_readable()
        return Input(input.parts, PairsFiles(trusted=input.is_private))
    return input if isinstance(input, Input) else Input([input])


def _own_formats(job: Job, inputs: int) -> list[str | Format | None]:
    if not isinstance(job.format, list | tuple):
        return [job.format] * inputs
    if len(job.format) != inputs:
        raise UsageError(f"the job lists {len(job.format)} formats and there are {inputs} inputs")
    return list(job.format)


def _final_sink(name: str | None, published: bool) -> ToPart:
    format = str(name or ("text" if published else "pairs")).lower()
    if format not in OUTPUT_FORMATS:
        raise UsageError(f"unknown output format {name!r}; choose from {', '.join(OUTPUT_FORMATS)}")
    return ToPart(format, sign=published)
