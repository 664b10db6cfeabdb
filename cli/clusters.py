"""`minimr cluster`: the store of a hosts file."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from minimr.cli import display
from minimr.cli.files import Json

if TYPE_CHECKING:
    from blockstore.cluster import StoreCluster
    from blockstore.records import Status

app = typer.Typer(help="A replicated store, on the nodes of a hosts file.", no_args_is_help=True)

HostsFile = Annotated[str, typer.Argument(metavar="HOSTS", help="A TOML file.")]

_REPORT_S = 5.0


def _opened(hosts: str) -> "StoreCluster":
    from blockstore.cluster import StoreCluster

    return StoreCluster(Path(hosts))


def _show(cluster: "StoreCluster", found: "Status", as_json: bool = False) -> None:
    from minimr.cli import health

    display.as_json(found) if as_json else health.status(cluster.hosts.name, found)


def _now_and_then(what: str) -> Callable[[int], None]:
    said = time.monotonic()

    def report(count: int) -> None:
        nonlocal said
        if time.monotonic() - said >= _REPORT_S:
            said = time.monotonic()
            display.say(f"{display.counted(count, 'block')} {what}")

    return report


@app.command()
def up(hosts: HostsFile, as_json: Json = False) -> None:
    """Start the nodes that are not running. The first time, this makes the cluster's key."""
    _show(cluster := _opened(hosts), cluster.up(), as_json)


@app.command()
def status(hosts: HostsFile, as_json: Json = False) -> None:
    """Show the nodes, and the health of the blocks."""
    _show(cluster := _opened(hosts), cluster.store.status(), as_json)


@app.command()
def down(hosts: HostsFile) -> None:
    """Stop the nodes. The data stays."""
    display.say(f"Stopped {display.counted(_opened(hosts).down(), 'node')}.")


@app.command()
def decommission(
    hosts: HostsFile,
    node: Annotated[str, typer.Argument(metavar="NODE", help="Its name, or its dir.")],
    undo: Annotated[bool, typer.Option("--undo", help="Take the node back.")] = False,
) -> None:
    """Copy a node's blocks to the others and stop it, or give up one that is lost."""
    cluster = _opened(hosts)
    if undo:
        cluster.recommission(node)
    else:
        cluster.decommission(node, _now_and_then("left to copy"))
    _show(cluster, cluster.store.status())


@app.command()
def rebalance(hosts: HostsFile) -> None:
    """Move blocks until each node holds about its share."""
    cluster = _opened(hosts)
    cluster.rebalance(_now_and_then("on the move"))
    _show(cluster, cluster.store.status())


@app.command()
def restore(hosts: HostsFile) -> None:
    """Bring back a lost namenode from the datanodes, and say what could not be restored."""
    from minimr.cli import health

    cluster = _opened(hosts)
    done, store = cluster.restore(), f"bs://{cluster.hosts.name}"
    display.say(
        f"Restored the namespace as it was at {time.ctime(done.saved)}. Any later rename, setrep, "
        "empty file or empty folder is lost."
    )
    health.recovery(done.recovery, store)
    for path in done.lost:
        display.say(
            f"Not restored: {display.legible(store + path)}, whose blocks are gone; "
            "it may have been removed or replaced since"
        )
    _show(cluster, cluster.store.status())
