"""`minimr cluster`: the hosts of a file, and their store."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from blockstore.errors import explained
from minimr.cli import display
from minimr.cli.options import Json

if TYPE_CHECKING:
    from blockstore.cluster import StoreCluster
    from minimr.hosts.admin import Admin

app = typer.Typer(help="Hosts, and the replicated store on them.", no_args_is_help=True)

HostsFile = Annotated[
    str, typer.Argument(metavar="HOSTS", help="A TOML file, or one with a host on each line.")
]

_REPORT_S = 5.0


def _admin(hosts: str) -> "Admin":
    from blockstore.hosts import read_hosts
    from minimr.hosts.admin import Admin

    return Admin(read_hosts(hosts))


@contextlib.contextmanager
def _changing(hosts: str, as_json: bool = False) -> Iterator["StoreCluster"]:
    """Afterwards, shows the cluster as it then is."""
    from minimr.cli import health

    with _admin(hosts) as admin:
        yield admin.store()
        health.cluster(admin, as_json)


def _now_and_then(what: str) -> Callable[[int], None]:
    said = time.monotonic()

    def report(count: int) -> None:
        nonlocal said
        if time.monotonic() - said >= _REPORT_S:
            said = time.monotonic()
            display.say(f"{display.counted(count, 'block')} {what}")

    return report


@app.command()
def setup(hosts: HostsFile, as_json: Json = False) -> None:
    """Give each host a private copy of minimr and of this machine's libraries, then check."""
    from blockstore.hosts import read_hosts
    from minimr.hosts.admin import on_host, set_up

    display.say("Setting up. The first time, the libraries take a minute or so.")
    failed = False
    for host, done in set_up(read_hosts(hosts)).items():
        if isinstance(done, OSError):
            failed = True
            display.say(on_host(host, done))
        else:
            display.say(f"{host.ssh}: {'libraries installed' if done else 'it has the libraries'}")
    if failed:
        raise typer.Exit(1)
    check(hosts, as_json)


@app.command()
def check(hosts: HostsFile, as_json: Json = False) -> None:
    """Try each host's login, Python, libraries and disk, and the ports between hosts."""
    from minimr.cli import health

    with _admin(hosts) as admin:
        findings = list(admin.check().values())
    if as_json:
        display.as_json({"hosts": findings})
    else:
        health.hosts(findings)
    if any(found.problems for found in findings):
        raise typer.Exit(1)


@app.command()
def up(hosts: HostsFile, as_json: Json = False) -> None:
    """Start the store's nodes that are not running, on new hosts too."""
    from minimr.cli import health

    with _admin(hosts) as admin:
        admin.check_addresses()
        admin.store().up()
        if not health.cluster(admin, as_json):
            raise typer.Exit(1)


@app.command()
def status(hosts: HostsFile, as_json: Json = False) -> None:
    """Show the hosts, their jobs, and the health of the blocks."""
    with _changing(hosts, as_json):
        pass


@app.command()
def down(hosts: HostsFile) -> None:
    """Stop the store's nodes. The data stays."""
    with _admin(hosts) as admin:
        display.say(f"Stopped {display.counted((cluster := admin.store()).down(), 'node')}.")
    for error in cluster.unreachable.values():
        display.say(f"Not reached, and so perhaps still running: {explained(error)}")
    if cluster.unreachable:
        raise typer.Exit(1)


@app.command()
def decommission(
    hosts: HostsFile,
    node: Annotated[str, typer.Argument(metavar="NODE", help="Its name, its host or its dir.")],
    undo: Annotated[bool, typer.Option("--undo", help="Take the node back.")] = False,
) -> None:
    """Copy a node's blocks to the others and stop it, or give up one that is lost."""
    with _changing(hosts) as cluster:
        if undo:
            cluster.recommission(node)
        else:
            cluster.decommission(node, _now_and_then("left to copy"))


@app.command()
def rebalance(hosts: HostsFile) -> None:
    """Move blocks until each node holds about its share."""
    with _changing(hosts) as cluster:
        cluster.rebalance(_now_and_then("on the move"))


@app.command()
def restore(hosts: HostsFile) -> None:
    """Bring back a lost namenode from the datanodes, and say what could not be restored."""
    from minimr.cli import health

    with _changing(hosts) as cluster:
        done, store = cluster.restore(), f"bs://{cluster.hosts.name}"
        display.say(
            f"Restored the namespace as it was at {time.ctime(done.saved)}. Any later rename, "
            "setrep, empty file or empty folder is lost."
        )
        health.recovery(done.recovery, store)
        for path in done.lost:
            display.say(
                f"Not restored: {display.legible(store + path)}, whose blocks are gone; "
                "it may have been removed or replaced since"
            )
