"""Reports on the state of a store, and of hosts."""

import sys
import time
from typing import TYPE_CHECKING

import msgspec

import blockstore
from blockstore.checking import Recovery
from blockstore.errors import explained
from blockstore.records import Status
from minimr.cli import display
from minimr.cli.display import counted, legible
from minimr.cli.places import Stored

if TYPE_CHECKING:
    from minimr.hosts.admin import Admin, Finding


def check(places: list[Stored], read: bool, as_json: bool) -> bool:
    """Returns whether every file can be read."""
    totals = dict.fromkeys(("files", "blocks", "under_replicated", "damaged_copies"), 0)
    lost = {}
    for place in places:
        with display.transfer(place.store.usage(place.path).size, quiet=not read) as advance:
            for health in place.store.check(place.path, read=read):
                advance(health.entry.size)
                for name in totals:
                    totals[name] += getattr(health, name, 1)
                if health.lost:
                    lost[place.url(health.entry.path)] = health.lost
    orphans = sum(store.status().orphans for store in {place.store for place in places})
    if as_json:
        display.as_json(totals | {"healthy": not lost, "lost": lost, "orphans": orphans})
        return not lost
    for url, numbers in lost.items():
        which = f"{counted(len(numbers), 'block')}, from block {numbers[0]}"
        print(f"{legible(url)}: no sound live copy of {which}")
    files, blocks, short, damaged = totals.values()
    print(f"{counted(files, 'file')} in {counted(blocks, 'block')}.", end=" ")
    print(f"Short of copies: {short:,}. Damaged copies: {damaged:,}.")
    if orphans:
        print(f"Of no known file: {counted(orphans, 'block')}; --recover makes files of them.")
    print(f"DAMAGED: {counted(len(lost), 'file')} cannot be read whole." if lost else "Healthy.")
    return not lost


def recovery(made: Recovery, store: str) -> None:
    for path in made.found:
        display.say(f"Recovered {legible(store + path)}")
    for path in made.incomplete:
        display.say(f"Not restored: {legible(store + path)}, of which only some blocks exist")


def cluster(admin: "Admin", as_json: bool) -> bool:
    """Returns whether every host that is in use answers."""
    name, findings = admin.hosts.name, list(admin.survey().values())
    jobs = {job.id: job for found in findings if found.facts for job in found.facts.jobs}
    store, why_not = None, ""
    try:
        store = blockstore.connect(name).status()
    except OSError as error:
        why_not = explained(error)
    if as_json:
        report = {"hosts": findings, "jobs": list(jobs.values()), "store_is_up": bool(store)}
        display.as_json(report | (msgspec.structs.asdict(store) if store else {}))
    else:
        hosts(findings)
        for job in sorted(jobs.values(), key=lambda job: job.started):
            age = time.time() - job.started
            print(legible(f"Running for {age:.0f} s: {job.title}, from {job.driver}"))
        if store:
            status(name, store)
        else:
            print(f"The store is not up: {why_not}.")
    retired = {s.node.name for s in store.nodes if s.state == "retired"} if store else set()
    return not any(found.problems for found in findings if found.host not in retired)


def hosts(findings: list["Finding"]) -> None:
    rows = [
        [
            *(found.host, facts.address, f"{facts.workers}", f"{facts.cores}", f"{facts.load:.1f}"),
            *(display.size(facts.memory), display.size(facts.disk), f"{len(facts.jobs)}"),
        ]
        for found in findings
        if (facts := found.facts)
    ]
    header = ["Host", "Address", "Workers", "Cores", "Load", "Free memory", "Free disk", "Jobs"]
    if rows:
        display.table(sys.stdout, header, rows, left=2)
    for found in findings:
        for line in *found.problems, *found.notes:
            print(legible(line))


def status(name: str, found: Status) -> None:
    rows = [
        [
            s.node.name,
            s.node.rack,
            s.state,
            f"{s.blocks:,}",
            display.size(s.used),
            display.size(s.free),
        ]
        for s in found.nodes
    ]
    display.table(sys.stdout, ["Node", "Rack", "State", "Blocks", "Used", "Free"], rows, left=3)
    print(
        f"bs://{name}/ has {counted(found.blocks, 'block')}: {found.missing:,} missing, "
        f"{found.under_replicated:,} short of copies."
    )
    if found.orphans:
        print(
            f"Of no known file: {counted(found.orphans, 'block')}; see `minimr fs fsck --recover`."
        )
    if found.safe_mode:
        print(f"It is in safe mode, and can only be read: {found.safe_mode}.")
