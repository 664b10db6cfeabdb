"""What a reader is told: how the files are written, and which columns are wanted as what."""

import difflib
from collections.abc import Iterable, Sequence

from msgspec import Struct

from minimr import Csv, InputError, UsageError

FORMATS = ("csv", "arff", "libsvm", "parquet")
MAX_COLUMNS = 100_000


class Dialect(Struct, frozen=True):
    """What is None is worked out from the start of each file."""

    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    columns: tuple[str, ...] | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        Csv(self.separator, skip=self.skip_lines)
        if self.format not in (None, *FORMATS):
            raise UsageError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")


class Request(Struct, frozen=True):
    names: tuple[str, ...] = ()  # all the table's columns, as a file with no header has them
    label: str | None = None
    numeric: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    verbatim: tuple[str, ...] = ()  # wanted as a line of CSV
    guessed: frozenset[str] = frozenset()  # text in these is news; in other numeric ones, an error
    optional: str | None = None  # the label, where it is not wanted and so may be absent
    label_is_number: bool = False  # and so NA is no class
    decimal: str | None = None  # the mark of the table's other files; "?" if they leave it open

    @property
    def as_text(self) -> tuple[str, ...]:
        return (*self.nominal, *self.verbatim, *([] if self.label is None else [self.label]))


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def find(wanted: Iterable[str], names: Sequence[str], known: Iterable[str] = ()) -> dict[str, int]:
    """The places of those names that are there. A name of `known` stands only for itself, and
    any other may be in another letter case.
    """
    exact, wanted = {name: place for place, name in enumerate(names)}, list(wanted)
    found = {name: exact[name] for name in wanted if name in exact}
    if absent := [name for name in wanted if name not in found]:
        taken = {*wanted, *known}
        loose = {_folded(name): place for name, place in exact.items() if name not in taken}
        found |= {name: loose.pop(_folded(name)) for name in absent if _folded(name) in loose}
    return found


def locate(request: Request, names: Sequence[str], file: str) -> dict[str, int]:
    wanted = dict.fromkeys((*request.numeric, *request.as_text))
    found = find(wanted, names, request.names)
    if absent := [name for name in wanted if name not in found]:
        raise InputError(
            f"{file} has no column named {listed(absent)}; it has {listed(names)}. Add them, "
            "name its columns with --columns, or pass --no-header if those are no names"
        )
    return found


def column_named(choice: str | int, names: Sequence[str], option: str) -> str:
    """A column by its name, or else by its position from 1."""
    if isinstance(choice, str) and (found := find([choice.strip()], names)):
        return names[found[choice.strip()]]
    if str(choice).isdecimal() and 1 <= int(choice) <= len(names):
        return names[int(choice) - 1]
    near = difflib.get_close_matches(str(choice), names, n=1)
    raise UsageError(
        f"{option}: there is no column {choice!r}{f'; did you mean {near[0]!r}?' if near else '.'} "
        f"Give a name ({listed(names)}) or a position from 1 to {len(names)}"
    )


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more
