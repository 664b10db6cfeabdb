"""How a user describes work: jobs, and chains of them."""

import difflib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from minimr.errors import UsageError, brief
from minimr.reducers import Count, Declared, Mean
from minimr.settings import MAX_REDUCERS, whole_number

_FUNCTIONS = ("map", "map_batch", "combine", "reduce", "setup", "teardown", "partition")
_PARTS = (*_FUNCTIONS, "sort_values", "total_order", "reducers", "format")


class Job:
    """One MapReduce step. Give its parts as methods of a subclass, or as keyword arguments.

    >>> words = Job(map=lambda path, line: ((w, 1) for w in line.split()), reduce=Sum)

    map(path, record)        yields pairs; a list of mappers has one for each input
    map_batch(path, batch)   in place of map: takes Arrow columns and yields (keys, values)
    combine(key, values)     yields pairs under the same key; may run any number of times
    reduce(key, values)      yields pairs; or one of Sum, Count, Min, Max and Mean
    setup(), teardown()      run once a task, and may yield pairs
    partition(key, count)    returns the number of the key's reducer
    sort_values              True, or a function from a value to what it is sorted by
    total_order              True sorts keys across parts as well as within them
    reducers                 a number of reducers that this step needs, whatever the run asks
    format                   the format of the input, unless the run names one
    """

    map: Any = None
    map_batch: Any = None
    combine: Any = None
    reduce: Any = None
    setup: Any = None
    teardown: Any = None
    partition: Any = None
    sort_values: Any = None
    total_order: bool = False
    reducers: int | None = None
    format: Any = None
    # For minimr's own kinds of job. They are private so that a user's attributes cannot clash.
    _modules: Sequence[str] = ()  # that its tasks will import, though no code of it says so
    _commands: Sequence[str] = ()  # the words of the programs that its tasks will start
    _sorts = False  # it has a reduce side of its own

    def __init__(self, **parts: Any) -> None:
        for name, part in parts.items():
            if name not in _PARTS:
                near = difflib.get_close_matches(name, _PARTS, n=1)
                hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(_PARTS)}"
                raise UsageError(f"a Job has no part named {name}; {hint}")
            setattr(self, name, part)

    def then(self, step: "Work") -> "Chain":
        """A chain in which `step` maps the pairs that this job yields."""
        return Chain(self, step)


class Chain:
    """Jobs that run one after another."""

    origin: str | None = None  # the job file that it came from

    def __init__(self, *steps: "Work") -> None:
        self.steps = [job for step in steps for job in steps_of(step)]

    def then(self, step: "Work") -> "Chain":
        return Chain(self, step)


Work = Job | type[Job] | Chain


def steps_of(work: Work) -> list[Job]:
    if isinstance(work, Chain):
        return work.steps
    if isinstance(work, Job):
        return [work]
    if not (isinstance(work, type) and issubclass(work, Job)):
        raise UsageError(f"expected a minimr.Job, a subclass of it or a chain, not {brief(work)}")
    try:
        inspect.signature(work).bind()
    except TypeError as error:
        raise UsageError(f"give an instance of {work.__name__}, not the class: {error}") from None
    return [work()]


def shuffles(job: Job) -> bool:
    """Whether the job has a reduce side. Without `reduce`, that side only sorts."""
    return bool(job.reduce or job.partition or job.sort_values or job.total_order or job._sorts)


def mapper_for(job: Job, input_number: int) -> Callable[..., Any] | None:
    mapper: Any = job.map or job.map_batch
    if not isinstance(mapper, list | tuple):
        return mapper  # type: ignore[no-any-return]
    chosen: Callable[..., Any] = mapper[input_number]
    # `map = [users, orders]` in a class body lists functions that are not yet methods.
    is_method = any(chosen is part for cls in type(job).__mro__ for part in vars(cls).values())
    return chosen.__get__(job) if is_method else chosen


def check(job: Job, inputs: int) -> None:
    """Refuse a job that could not run, or that would not do what it seems to say."""
    for name in _FUNCTIONS:
        part = getattr(job, name)
        if name.startswith("map") and isinstance(part, list | tuple):
            if len(part) != inputs or not all(map(callable, part)):
                raise UsageError(
                    f"{name} lists {len(part)} mappers and there are {inputs} inputs; "
                    "it needs one function for each input, in the same order"
                )
        elif isinstance(part, Declared) and name in ("combine", "reduce"):
            continue
        elif part is not None and not callable(part):
            raise UsageError(f"{name} must be a function, not {brief(part)}")
        elif inspect.iscoroutinefunction(part) or inspect.isasyncgenfunction(part):
            raise UsageError(f"{name} must be a plain function or generator, not async")
    for name in ("map", "combine", "reduce"):
        lookalike = {"map": "mapper", "combine": "combiner", "reduce": "reducer"}[name]
        if getattr(job, name) is None and callable(getattr(type(job), lookalike, None)):
            raise UsageError(f"{type(job).__name__}.{lookalike} would never run; name it {name}")
    if job.reducers is not None:
        whole_number("the job's reducers", job.reducers, 1, MAX_REDUCERS)
    conflicts = {
        "give map or map_batch, not both": job.map and job.map_batch,
        "give partition or total_order, not both": job.partition and job.total_order,
        "combine needs a reduce to finish its work": job.combine and not job.reduce,
        f"{job.combine!r} changes what values mean, so it cannot be a combiner; "
        "as reduce it combines by itself": job.combine in (Count, Mean),
        f"{job.reduce!r} combines by itself; leave out combine": (
            job.combine and job.reduce in (Count, Mean)
        ),
        f"sort_values has no effect on {job.reduce!r}": (
            job.sort_values and isinstance(job.reduce, Declared)
        ),
        "sort_values must be True or a function": not (
            job.sort_values in (None, False, True) or callable(job.sort_values)
        ),
    }
    for message, found in conflicts.items():
        if found:
            raise UsageError(message)
