"""Copying files and folders between places, as `cp -r` would."""

import contextlib
import errno
from collections.abc import Sequence

from blockstore import paths
from blockstore.errors import invalid, refusal
from minimr.cli import display
from minimr.cli.places import Item, Place, Stored


def destinations(sources: Sequence[Place], target: Place, as_typed: str) -> list[str]:
    """Sources go into the target if it is a folder, or was typed as one."""
    if not (target.is_folder(target.path) or as_typed.endswith(("/", "/."))):
        if len(sources) > 1 and target.path != "-":
            raise invalid(
                target.path, "several sources need a folder; end its name with / to make one"
            )
        return [target.path] * len(sources)
    if any(source.path == "-" for source in sources):
        raise invalid(target.path, "standard input needs a file's name, and this is a folder's")
    return [paths.join(target.path, source.path.rpartition("/")[2]) for source in sources]


def copy(
    sources: Sequence[Place], target: Place, as_typed: str, overwrite: bool, quiet: bool
) -> None:
    """All is checked before anything is written."""
    plan: list[tuple[Place, Item, str]] = []
    for source, destination in zip(sources, destinations(sources, target, as_typed), strict=True):
        is_within = isinstance(source, Stored) and isinstance(target, Stored)
        if is_within and target.url(f"{destination}/").startswith(paths.join(source.url(), "")):  # type: ignore[union-attr]
            raise invalid(source.path, "it cannot be copied onto or into itself")
        for item in source.walk():
            if item.is_folder and destination == "-":
                raise refusal(errno.EISDIR, item.path, "it is a folder; getmerge joins its files")
            below = item.path[len(source.path) :].lstrip("/")
            plan.append((source, item, paths.join(destination, below) if below else destination))
    if isinstance(target, Stored):
        read = {
            s.url(item.path) for s, item, _ in plan if isinstance(s, Stored) and not item.is_folder
        }
        if both := read.intersection(target.url(path) for _, _, path in plan):
            raise invalid(both.pop(), "it is both a source and a target")
    _check_clashes(plan, target, overwrite)
    sizes = [item.size for _, item, _ in plan]
    total = None if None in sizes else sum(filter(None, sizes))
    with (
        contextlib.closing(target),
        display.transfer(total, quiet or target.path == "-") as advance,
    ):
        for source, item, path in plan:
            if item.is_folder:
                target.make_folder(path)
                continue
            with target.create(path, overwrite) as file:
                for piece in source.pieces(item.path):
                    advance(file.write(piece))


def _check_clashes(plan: list[tuple[Place, Item, str]], target: Place, overwrite: bool) -> None:
    taken: set[str] = set()
    for _, item, path in plan:
        if path in taken and path != "-":
            raise invalid(path, "two of the sources have this name")
        taken.add(path)
        if (is_folder := target.is_folder(path)) not in (None, item.is_folder):
            raise refusal(
                errno.EEXIST, path, f"it exists, as a {'folder' if is_folder else 'file'}"
            )
        if is_folder is False and not overwrite:
            raise refusal(errno.EEXIST, path, "it exists already; -f replaces it")


def merge(
    sources: Sequence[Stored], target: Place, overwrite: bool, quiet: bool, newline: bool
) -> None:
    """The files among the sources and directly in them, by name, but for those such as _SUCCESS."""
    files = []
    for source in sources:
        entries = source.store.list(source.path) if source.entry.is_folder else [source.entry]
        wanted = (e for e in entries if e.path == source.path or not e.name.startswith(("_", ".")))
        files += [(source, entry) for entry in wanted if not entry.is_folder]
    _check_clashes([(target, Item("", 0, False), target.path)], target, overwrite)
    total = sum(entry.size for _, entry in files)
    with (
        contextlib.closing(target),
        display.transfer(total, quiet or target.path == "-") as advance,
        target.create(target.path, overwrite) as file,
    ):
        for source, entry in files:
            for piece in source.pieces(entry.path):
                advance(file.write(piece))
            file.write(b"\n" * newline)
