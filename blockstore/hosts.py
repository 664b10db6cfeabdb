"""A hosts file: a cluster's name and its nodes."""

import socket
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec

from blockstore.errors import invalid
from blockstore.records import MAX_REPLICATION, Timing


class Host(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    ssh: str
    workers: Annotated[int, msgspec.Meta(ge=0)] | None = None
    rack: str = "default"
    python: str | None = None
    address: str = "127.0.0.1"
    dir: str | None = None

    @property
    def name(self) -> str:
        return self.ssh if self.dir is None else f"{self.ssh}:{self.dir}"


class Hosts(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The host that is first when the store is made also has the namenode."""

    name: str
    hosts: Annotated[list[Host], msgspec.Meta(min_length=1)]
    replication: Annotated[int, msgspec.Meta(ge=1, le=MAX_REPLICATION)] | None = None
    store: Timing = msgspec.field(default_factory=Timing)


def read_hosts(path: Path) -> Hosts:
    try:
        found = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Hosts)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, UnicodeDecodeError) as error:
        raise invalid(str(path), str(error)) from None
    if min(msgspec.structs.astuple(found.store)) <= 0:
        raise invalid(str(path), "each time in [store] must be above 0")
    for host in found.hosts:
        if host.ssh not in ("localhost", "127.0.0.1", socket.gethostname()):
            raise invalid(
                str(path), f'nodes run on this machine alone: ssh = "localhost", not {host.ssh!r}'
            )
    return found
