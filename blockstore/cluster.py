"""Starting, stopping and mending the store of a hosts file."""

import contextlib
import errno
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import xxhash

from blockstore import daemon, database, tls, volume
from blockstore.checking import Recovery
from blockstore.connecting import CARD_VERSION, Card, ClusterFolder, Dialer, connect
from blockstore.datanode import DataNode
from blockstore.disk import Disk
from blockstore.errors import Damaged, Unavailable, invalid, refusal
from blockstore.hosts import Host, read_hosts
from blockstore.namespace import Namespace
from blockstore.records import THIS_HOST, Address, Status
from blockstore.store import Store
from blockstore.uploads import Uploads

_DEFAULT_REPLICATION = 3
_JOIN_S = 60.0
_LAST_BACKUP_S = 10.0


class Restoration(NamedTuple):
    saved: float  # when the copy of the namespace was taken
    recovery: Recovery  # of the files that were written since
    lost: list[str]  # files that it lists, with blocks that are gone: most likely deleted since


class StoreCluster:
    def __init__(self, hosts_file: Path) -> None:
        self.hosts = read_hosts(hosts_file)
        self._own = ClusterFolder(self.hosts.name)
        self._roots = {
            host.name: (hosts_file.parent / Path(host.dir).expanduser()).resolve()
            if host.dir
            else self._own.path / "node"
            for host in self.hosts.hosts
        }
        if len(set(self._roots.values())) < len(self.hosts.hosts):
            raise invalid(str(hosts_file), "two hosts have the same folder; give each its own dir")
        folders = [root / "namenode" for root in self._roots.values()]
        self.namenode_folder = next(filter(_has_namespace, folders), folders[0])
        known = Path(self._own.card().namenode_folder) if self._own.card_file.exists() else None
        if known and known != self.namenode_folder and _has_namespace(known):
            cause = f"this name belongs to the cluster whose namenode is in {known}; "
            cause += "list that folder's host, or choose another name"
            raise refusal(errno.EEXIST, self.hosts.name, cause)

    def folder_of(self, host: Host) -> Path:
        return self._roots[host.name] / "datanode"

    @property
    def store(self) -> Store:
        return connect(self.hosts.name)

    @property
    def _namenode(self) -> Any:
        return self.store.link.names

    def up(self) -> Status:
        """Start whatever is not running, and wait until it has all joined."""
        if self._joined() and not _has_namespace(self.namenode_folder):
            raise Damaged(
                f"the datanodes hold a store, but {self.namenode_folder} has no namespace for it; "
                "`minimr cluster restore` brings that back"
            )
        namenode = self._start_namenode()
        retired = {found.node.id for found in self.store.status().nodes if found.state == "retired"}
        gone = {name for name, found in self._joined().items() if found.node in retired}
        hosts = [host for host in self.hosts.hosts if host.name not in gone]
        self._start_datanodes(hosts, namenode)
        return self._await_joining(hosts)

    def _joined(self) -> dict[str, volume.Identity]:
        """By name, the hosts whose folders belong to some store."""
        identities = {h.name: volume.read_identity(self.folder_of(h)) for h in self.hosts.hosts}
        return {name: found for name, found in identities.items() if found and found.cluster}

    def _key(self) -> str:
        if not self._own.key.exists():
            Disk().make_folder(self._own.path)
            tls.create_key(self._own.key)
        return str(self._own.key)

    def _start_namenode(self) -> Address:
        """On the port that it had before, where datanodes that are still running look for it."""
        hosts = self.hosts.hosts
        before = self._own.card().namenode if self._own.card_file.exists() else None
        if not (found := daemon.running(self.namenode_folder)):
            copies = self.hosts.replication or min(_DEFAULT_REPLICATION, len(hosts))
            details = "the namenode", str(self.namenode_folder), self._key()

            def start(port: int) -> daemon.Running:
                listen = hosts[0].address, port
                return daemon.Launch(
                    daemon.Spec(*details, listen, self.hosts.store, None, copies)
                ).wait()

            try:
                found = start(before[1] if before else 0)
            except Unavailable:  # the port may have been taken meanwhile
                found = start(0)
            if found.address != before:
                self._stop_datanodes()
        elif not self._own.key.exists():
            raise invalid(self.hosts.name, "it runs under another name or key; run `down` first")
        card = Card(CARD_VERSION, found.address, hosts[0].rack, str(self.namenode_folder))
        Disk().write(self._own.card_file, msgspec.json.encode(card))
        return found.address

    def _start_datanodes(self, hosts: list[Host], namenode: Address) -> None:
        launches = [
            daemon.Launch(
                daemon.Spec(
                    *(host.name, str(self.folder_of(host)), self._key(), (host.address, 0)),
                    *(self.hosts.store, namenode),
                    host=THIS_HOST,
                    rack=host.rack,
                )
            )
            for host in hosts
            if not daemon.running(self.folder_of(host))
        ]
        for launch in launches:
            launch.wait()

    def _await_joining(self, hosts: list[Host]) -> Status:
        """It may still be in safe mode then, if it awaits a node that the file does not list."""
        addresses = {
            h.name: found.address for h in hosts if (found := daemon.running(self.folder_of(h)))
        }
        absent = list(addresses)
        for _ in _polling(_JOIN_S):
            status = self.store.status()
            joined = {found.node.address for found in status.nodes if found.state != "dead"}
            if not (
                absent := [name for name, address in addresses.items() if address not in joined]
            ):
                time.sleep(self.hosts.store.heartbeat / 4 if status.safe_mode else 0)
                return self.store.status() if status.safe_mode else status
            for host in hosts:
                self._check_belongs(host)
        raise Unavailable(f"{', '.join(absent)} did not join; see node.log in its folder")

    def _check_belongs(self, host: Host) -> None:
        identity = volume.read_identity(self.folder_of(host))
        if identity and identity.cluster not in (None, self._namenode.cluster_id()):
            daemon.stop(self.folder_of(host))
            raise invalid(host.name, "its folder holds the blocks of another store, which are kept")

    def down(self) -> int:
        """The data stays. Returns how many nodes were running."""
        with contextlib.suppress(OSError):
            generation = self._namenode.checkpoint()
            for _ in _polling(_LAST_BACKUP_S):
                nodes = [n for n in self.store.status().nodes if n.state in ("live", "leaving")]
                up = [h.name for h in self.hosts.hosts if daemon.running(self.folder_of(h))]
                if all(found.backup >= generation for found in nodes if found.node.name in up):
                    break
        return daemon.stop(self.namenode_folder) + self._stop_datanodes()

    def _stop_datanodes(self) -> int:
        return sum(daemon.stop(self.folder_of(host)) for host in self.hosts.hosts)

    def decommission(self, node: str, report: Callable[[int], None] = lambda left: None) -> None:
        """Copy a node's blocks to the others, and stop it. `report` gets the number left."""
        name = self._named(node)
        self._until_done(lambda: self._namenode.decommission(name), report)
        for host in self.hosts.hosts:
            if host.name == name:
                daemon.stop(self.folder_of(host))
        if missing := self.store.status().missing:
            raise Damaged(
                f"{name} is given up, but {missing:,} blocks have no sound live copy. Keep its "
                "disk: --undo takes it back. `minimr fs fsck` names the files"
            )

    def recommission(self, node: str) -> Status:
        self._namenode.recommission(self._named(node))
        return self.up()

    def _named(self, node: str) -> str:
        """A node's name, or its dir alone."""
        names = [found.node.name for found in self.store.status().nodes]
        for name in names:
            if node in (name, name.partition(":")[2]):
                return name
        raise refusal(errno.ENOENT, node, f"no such node; there are {', '.join(names)}")

    def rebalance(self, report: Callable[[int], None] = lambda left: None) -> None:
        self._until_done(self._namenode.rebalance, report)

    def _until_done(self, step: Callable[[], int], report: Callable[[int], None]) -> None:
        while left := step():
            report(left)
            time.sleep(self.hosts.store.heartbeat / 4)

    def restore(self) -> Restoration:
        """Replace the namespace with the newest copy that any datanode has, and start the store."""
        if daemon.running(self.namenode_folder):
            raise invalid(
                self.hosts.name, "its namenode is running; run `minimr cluster down` first"
            )
        joined = self._joined()
        if len({found.cluster for found in joined.values()}) > 1:
            stores = ", ".join(f"{name} of {found.cluster}" for name, found in joined.items())
            raise invalid(self.hosts.name, f"its folders are of different stores: {stores}")
        try:
            # They are pointed at no namenode, and are there only to hand over their copies.
            self._start_datanodes(self.hosts.hosts, ("127.0.0.1", 0))
            saved, content = self._newest_backup()
        finally:
            self._stop_datanodes()
        self._install(content, {found.node for found in joined.values()})
        self.up()
        lost = [health.entry.path for health in self.store.check(read=False) if health.lost]
        return Restoration(saved, self.store.recover(), lost)

    def _newest_backup(self) -> tuple[float, bytes]:
        dialer, offers = Dialer(Path(self._key())), []
        for host in self.hosts.hosts:
            if found := daemon.running(self.folder_of(host)):
                node = dialer.remote(DataNode, host.name, found.address)
                if details := node.backup_details():
                    offers.append((details, node))
        for details, node in sorted(offers, key=lambda offer: -offer[0].generation):
            if xxhash.xxh3_64_intdigest(content := b"".join(node.backup())) == details.checksum:
                return details.saved, content
        raise Damaged("no datanode has a sound copy of the namespace")

    def _install(self, content: bytes, nodes: set[str]) -> None:
        """What was there is set aside. The new folder takes its place only once it is whole."""
        folder, stamp = self.namenode_folder, time.strftime("%Y%m%d-%H%M%S")
        draft = folder.with_name(f"namenode.new-{stamp}")
        Disk().make_folder(draft)
        Disk().write(draft / database.FILE_NAME, content)
        with (
            contextlib.closing(database.Database(draft / database.FILE_NAME)) as db,
            db.transaction(),
        ):
            uploads = Uploads(Namespace(db), self.hosts.store)
            for upload in uploads.under_way():
                uploads.abort(upload, as_garbage=False)  # it may have been committed since
            for (node,) in db.run("SELECT id FROM nodes"):
                if node not in nodes:  # or safe mode would wait for one that is lost
                    db.run("DELETE FROM nodes WHERE id = ?", node)
            # Beyond any copy that a datanode which is away may come back with.
            db.run("UPDATE store SET generation = generation + (1 << 32)")
        if folder.exists():
            folder.rename(folder.with_name(f"namenode.old-{stamp}"))
        draft.rename(folder)
        Disk().sync(folder.parent)


def _has_namespace(folder: Path) -> bool:
    return (folder / database.FILE_NAME).exists()


def _polling(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(0.05)
