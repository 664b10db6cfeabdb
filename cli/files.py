"""`minimr fs`: files in a store, with the verbs of `hdfs dfs`."""

import errno
import sys
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import asdict

from blockstore.errors import invalid, refusal
from minimr.cli import display
from minimr.cli.options import Json
from minimr.settings import parse_size

if TYPE_CHECKING:
    from blockstore.records import Entry
    from minimr.cli.places import Stored

app = typer.Typer(
    help="Files in a store: bs:///PATH or /PATH is the embedded one, bs://NAME/PATH a cluster's.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["--help"]},
)

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Paths or globs.")]
AnyPaths = Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Default: bs:///")]
Ends = Annotated[list[str], typer.Argument(metavar="SOURCE... TARGET")]
Force = Annotated[bool, typer.Option("--overwrite", "-f", help="Replace files that exist.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="No progress bar.")]
Human = Annotated[bool, typer.Option("-h", help="Sizes in KB, MB and GB.")]
BlockSize = Annotated[str, typer.Option(metavar="SIZE")]
Replication = Annotated[int | None, typer.Option(metavar="N", help="Default: the store's.")]
Compress = Annotated[bool, typer.Option("--compress", help="With lz4, which still allows seeks.")]


def _stored(patterns: list[str] | None) -> "list[Stored]":
    from minimr.cli.places import Stored

    return [place for pattern in patterns or ["/"] for place in Stored.matching(pattern)]


def _ends(given: list[str], default: str | None = None) -> tuple[list[str], str]:
    if len(given) > 1:
        return given[:-1], given[-1]
    if default is None:
        raise typer.BadParameter("give a source and a target")
    return given, default


def _layout(block_size: str, replication: int | None, compress: bool) -> dict[str, Any]:
    size = parse_size("the block size", block_size)
    return {"block_size": size, "replication": replication, "compress": compress}


@app.command()
def put(
    ends: Ends,
    overwrite: Force = False,
    block_size: BlockSize = "64MB",
    replication: Replication = None,
    compress: Compress = False,
    quiet: Quiet = False,
) -> None:
    """Copy files and folders, or - for standard input, into a store."""
    from minimr.cli import copying
    from minimr.cli.places import Local, Stored

    sources, target = _ends(ends, "/")
    found = [place for pattern in sources for place in Local.matching(pattern)]
    stored = Stored(target, **_layout(block_size, replication, compress))
    copying.copy(found, stored, target, overwrite, quiet)


@app.command()
def get(ends: Ends, overwrite: Force = False, quiet: Quiet = False) -> None:
    """Copy files and folders out of a store, or to - for standard output."""
    from minimr.cli import copying
    from minimr.cli.places import Local

    sources, target = _ends(ends, ".")
    copying.copy(_stored(sources), Local(target), target, overwrite, quiet)


@app.command()
def cp(
    ends: Ends,
    overwrite: Force = False,
    block_size: BlockSize = "64MB",
    replication: Replication = None,
    compress: Compress = False,
    quiet: Quiet = False,
) -> None:
    """Copy files and folders within a store, or from one to another."""
    from minimr.cli import copying
    from minimr.cli.places import Stored

    sources, target = _ends(ends)
    stored = Stored(target, **_layout(block_size, replication, compress))
    copying.copy(_stored(sources), stored, target, overwrite, quiet)


@app.command()
def cat(paths: Paths) -> None:
    """Write files to standard output."""
    get([*paths, "-"])


@app.command()
def getmerge(
    ends: Ends,
    newline: Annotated[bool, typer.Option("-nl", help="Add a line end after each.")] = False,
    overwrite: Force = False,
    quiet: Quiet = False,
) -> None:
    """Join a folder's files, such as a job's parts, into one file on this machine."""
    from minimr.cli import copying
    from minimr.cli.places import Local

    sources, target = _ends(ends)
    if target.endswith("/"):
        raise invalid(target, "getmerge writes one file; name it")
    copying.merge(_stored(sources), Local(target), overwrite, quiet, newline)


@app.command()
def mv(ends: Ends, overwrite: Force = False) -> None:
    """Rename files and folders within a store, all at once."""
    from minimr.cli import copying
    from minimr.cli.places import Stored

    patterns, name = _ends(ends)
    sources, target = _stored(patterns), Stored(name)
    if any(source.name != target.name for source in sources):
        raise invalid(name, "it is in another store; use cp, and then rm")
    new_paths = copying.destinations(sources, target, name)
    moves = [(source.path, new) for source, new in zip(sources, new_paths, strict=True)]
    target.store.rename_all(moves, overwrite=overwrite)


@app.command()
def mkdir(
    paths: Paths,
    parents: Annotated[bool, typer.Option("-p", help="And those above; it may exist.")] = False,
) -> None:
    """Make folders."""
    from minimr.cli.places import Stored

    for place in map(Stored, paths):
        place.store.make_folder(place.path, parents=parents)


@app.command()
def rm(
    paths: Paths,
    recursive: Annotated[bool, typer.Option("-r", "-R", help="Folders too.")] = False,
    force: Annotated[bool, typer.Option("-f", help="A path need not exist.")] = False,
) -> None:
    """Remove files, for good: there is no trash."""
    found = []
    for pattern in paths:
        try:
            found += _stored([pattern])
        except FileNotFoundError:
            if not force:
                raise
    if folder := next((place for place in found if not recursive and place.entry.is_folder), None):
        raise refusal(errno.EISDIR, folder.url(), "it is a folder; -r removes it with all in it")
    for place in found:
        if place.store.find(place.path):  # it may have gone with a folder above it
            place.store.delete(place.path, recursive=recursive)


def _size(count: int, human: bool) -> str:
    return display.size(count) if human else str(count)


def _details(place: "Stored", entry: "Entry") -> dict[str, Any]:
    details = {"path": place.url(entry.path), "type": "folder" if entry.is_folder else "file"}
    kept = asdict(entry.layout) if entry.layout else {}
    return {**details, "size": entry.size, "modified": entry.modified, **kept}


@app.command()
def ls(
    paths: AnyPaths = None,
    recursive: Annotated[bool, typer.Option("-R", "-r", help="All that lies below.")] = False,
    itself: Annotated[bool, typer.Option("-d", help="A folder, and not what it holds.")] = False,
    bare: Annotated[bool, typer.Option("-C", help="Only the paths.")] = False,
    human: Human = False,
    as_json: Json = False,
) -> None:
    """List type, copies, size, time and path. With --json, a line for each."""
    for place in _stored(paths):
        entries: Any = [place.entry]
        if place.entry.is_folder and not itself:
            entries = place.store.walk(place.path) if recursive else place.store.list(place.path)
            entries = (entry for entry in entries if entry.path != place.path)
        for entry in entries:
            url = display.legible(place.url(entry.path))
            kind = f"- {entry.layout.replication:2}" if entry.layout else "d  -"
            if as_json:
                display.as_json(_details(place, entry))
            elif bare:
                print(url)
            else:
                print(f"{kind} {_size(entry.size, human):>12} {display.when(entry.modified)} {url}")


@app.command()
def stat(paths: Paths, as_json: Json = False) -> None:
    """Describe files, and say where their blocks are."""
    for place in _stored(paths):
        found = place.store.locate(place.path)
        holders = [[found.nodes[node].name for node in nodes] for nodes in found.holders]
        details = _details(place, found.entry)
        if as_json:
            display.as_json(details | {"blocks": holders})
            continue
        details["modified"] = display.when(found.entry.modified)
        details |= {f"block {n}": ", ".join(names) or "MISSING" for n, names in enumerate(holders)}
        print(
            *(f"{name:12}{display.legible(str(value))}" for name, value in details.items()),
            sep="\n",
        )


@app.command()
def du(
    paths: AnyPaths = None,
    total: Annotated[bool, typer.Option("-s", help="One line for each path.")] = False,
    human: Human = False,
    as_json: Json = False,
) -> None:
    """Show sizes, and sizes with all copies, before any compression."""
    for place in _stored(paths):
        is_whole = total or not place.entry.is_folder
        for entry in [place.entry] if is_whole else place.store.list(place.path):
            used, url = place.store.usage(entry.path), place.url(entry.path)
            if as_json:
                display.as_json({"path": url} | asdict(used))
            else:
                sizes = (f"{_size(count, human):>12}" for count in (used.size, used.with_copies))
                print(*sizes, display.legible(url))


@app.command()
def df(paths: AnyPaths = None, human: Human = False, as_json: Json = False) -> None:
    """Show the space that a store uses, and what is free on its live nodes."""
    for place in _stored(paths):
        nodes = [node for node in place.store.status().nodes if node.state == "live"]
        used, free = sum(node.used for node in nodes), sum(node.free for node in nodes)
        if as_json:
            display.as_json({"store": place.url("/"), "used": used, "free": free})
        else:
            print(f"{place.url('/')}: {_size(used, human)} used, {_size(free, human)} free")


@app.command()
def setrep(
    copies: Annotated[int, typer.Argument(metavar="N")],
    paths: Paths,
    wait: Annotated[bool, typer.Option("-w", help="Wait until there are that many.")] = False,
) -> None:
    """Set how many copies are kept of files, or of all in folders."""
    for place in _stored(paths):
        place.store.set_replication(place.path, copies)
        while wait and not _has_its_copies(place, copies):
            time.sleep(0.5)


def _has_its_copies(place: "Stored", copies: int) -> bool:
    """Raises if it never could."""
    if copies > (live := sum(node.state == "live" for node in place.store.status().nodes)):
        raise invalid(place.url(), f"{copies} copies are set, and only {live} nodes are live")
    files = list(place.store.check(place.path, read=False))
    if lost := next((health for health in files if health.lost), None):
        raise invalid(place.url(lost.entry.path), "some of its blocks have no live copy")
    return not any(health.under_replicated for health in files)


@app.command()
def fsck(
    paths: AnyPaths = None,
    quick: Annotated[bool, typer.Option("--quick", help="Count copies, and read none.")] = False,
    recover: Annotated[
        bool, typer.Option("--recover", help="Put blocks of no known file in /lost+found.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Read every copy of every block. The exit status is 1 if any file cannot be read."""
    from minimr.cli import health

    places = _stored(paths)
    if recover:
        for place in places:
            health.recovery(place.store.recover(), place.url("/").rstrip("/"))
    if not health.check(places, read=not quick, as_json=as_json):
        sys.exit(1)
