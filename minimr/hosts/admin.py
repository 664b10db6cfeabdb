"""Looking after all the hosts of a file at once: setting them up, checking them, their store."""

import contextlib
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from blockstore import rpc, tls, wire
from blockstore.cluster import StoreCluster
from blockstore.errors import explained
from blockstore.hosts import Host, Hosts, on_each
from blockstore.membership import ClusterFolder
from blockstore.records import Address
from minimr import scratch
from minimr.errors import HostError
from minimr.hosts import misplaced, software
from minimr.hosts.login import Login, scratch_folder
from minimr.hosts.steward import Brief, Echo, Facts, Steward
from minimr.settings import GB

_LEAST_DISK = GB
_MOST_CALLS = 64  # from each host to the others


class Finding(msgspec.Struct):
    """`problems` are lines that start with the host. `notes` do not keep jobs from running."""

    host: str
    facts: Facts | None = None
    problems: list[str] = []
    notes: list[str] = []


def set_up(hosts: Hosts) -> dict[Host, bool | OSError]:
    """Give each host what it lacks. True for those that got the libraries."""
    software.check_installed(hosts.packages)
    archives: dict[object, Path] = {}
    packing = threading.Lock()

    def set_up_one(host: Host) -> bool:
        with contextlib.closing(Login(hosts, host)) as login:
            found = login.greet(for_setup=True)
            if not found.has_code:
                login.send("code", software.own_code().archive())
            if not software.mismatches(found.versions):
                return False
            wanted = frozenset([*found.versions, *found.extras])  # other clusters may need those
            with packing:
                if (kind := (wanted, found.machine, found.system)) not in archives:
                    (place := folder.path / str(len(archives))).mkdir(exist_ok=True)
                    archives[kind] = software.pack_libraries(*kind, place)
            with archives[kind].open("rb") as archive:
                login.send("libraries", archive)
            return True

    with contextlib.closing(scratch.Scratch(scratch.default_root())) as folder:
        return on_each(hosts.hosts, set_up_one)


class Admin:
    """A steward on each host that can be reached, until it is closed."""

    def __init__(self, hosts: Hosts) -> None:
        software.check_installed(hosts.packages)
        self.hosts, self._logins = hosts, list[Login]()
        self._stewards = on_each(hosts.hosts, self._start_steward)

    def _start_steward(self, host: Host) -> Any:
        self._logins.append(login := Login(self.hosts, host))
        login.run(Steward.__module__)
        brief = Brief(host, self.hosts.folder(host), scratch_folder(self.hosts, host))
        wire.Sender(login.writer).send(brief)
        return rpc.Piped(Steward, host.ssh, login.reader, login.writer)

    def _steward(self, host: Host) -> Any:
        if isinstance(steward := self._stewards[host], OSError):
            raise steward
        return steward

    def store(self) -> StoreCluster:
        return StoreCluster(self.hosts, self._steward)

    def survey(self) -> dict[Host, Finding]:
        findings = {host: Finding(host.name) for host in self.hosts.hosts}
        for host, facts in on_each(findings, lambda host: self._steward(host).facts()).items():
            if isinstance(facts, OSError):
                findings[host].problems.append(on_host(host, facts))
            else:
                findings[host].facts = facts
        wrong = misplaced(_addresses(findings))
        for host, found in findings.items():
            found.problems += [wrong[host.ssh]] if host.ssh in wrong else []
        return findings

    def check_addresses(self) -> None:
        if lines := misplaced(_addresses(self.survey())):
            raise HostError("\n".join(lines.values()))

    def check(self) -> dict[Host, Finding]:
        findings, own = self.survey(), ClusterFolder(self.hosts.name)
        key, addresses = own.made_key(), dict[Host, Address]()
        sound = [host for host, found in findings.items() if not found.problems]
        listening = on_each(sound, lambda host: self._steward(host).listen(key, self.hosts.ports))
        for host, address in listening.items():
            found = findings[host]
            if isinstance(address, OSError):
                found.problems.append(on_host(host, address))
            else:
                addresses[host] = address
            if found.facts and found.facts.disk < _LEAST_DISK:
                found.problems.append(f"{host.ssh}: its disk has under 1 GB free; set its `dir`")
        order, context = list(addresses), tls.context(own.key, is_server=False)

        def call_others(host: Host) -> list[str]:
            place = order.index(host)
            others = (order[place + 1 :] + order[:place])[:_MOST_CALLS]
            failures = self._steward(host).call({other.name: addresses[other] for other in others})
            advice = "let the hosts reach each other's `ports`, or set `address`"
            return [f"{host.ssh}: it {failure}; {advice}" for failure in failures]

        def call_from_here(host: Host) -> None:
            with contextlib.closing(rpc.Remote(Echo, host.ssh, addresses[host], context)) as echo:
                echo.ping()

        for host, failed in on_each(order, call_others).items():
            is_error = isinstance(failed, OSError)
            findings[host].problems += [on_host(host, failed)] if is_error else failed  # type: ignore[arg-type]
        for host, error in on_each(order, call_from_here).items():
            if error:
                effect = "Jobs can run, but the store cannot be used from here"
                findings[host].notes.append(f"This machine {explained(error)}. {effect}.")
        return findings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for login in self._logins:
            login.close()


def _addresses(findings: Mapping[Host, Finding]) -> dict[str, str]:
    return {host.ssh: found.facts.address for host, found in findings.items() if found.facts}


def on_host(host: Host, error: OSError) -> str:
    return f"{host.ssh}: {explained(error).removeprefix(f'{host.ssh}: ')}"
