"""`minimr gossip`. `minimr.ml` is imported on use, since it loads Arrow and NumPy."""

import functools
import itertools
import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import minimr
from minimr.cli import display, learning
from minimr.cli.options import (
    EngineOptions,
    Json,
    dialect_of,
    names_in,
    option,
    with_dialect_options,
    with_table_options,
)

if TYPE_CHECKING:
    from minimr.cli.tables import Tables
    from minimr.ml.reading.cells import Array

app = typer.Typer(help="Averages and models, by gossip with no master.", no_args_is_help=True)

_gossip, _trouble, _network, _column, _output = (
    functools.partial(option, panel)
    for panel in ("Gossip", "Trouble", "Network", "Columns", "Output")
)

Algorithm = Annotated[str, _gossip("push-pull (the default), ba, sa, ca, max or min.", "NAME")]
Cache = Annotated[int, _gossip("Items that an agent holds. Default: 20.", "N")]
Epoch = Annotated[int | None, _gossip("Cycles until push-pull restarts. Default: 50.", "N")]
Depth = Annotated[int | None, _gossip("Of sa. Default: 15.", "N")]
Column = Annotated[str | None, _column("The numbers: a name, or a position from 1.", "COL")]

_DEFAULT_AGENTS = 10_000


@app.command()
@with_table_options
def simulate(
    options: EngineOptions,
    algorithm: Algorithm = "push-pull",
    data: Annotated[
        str, _gossip("gaussian (the default), half-half, peak, or a file.", "NAME")
    ] = "gaussian",
    column: Column = None,
    agents: Annotated[int | None, _gossip("Default: 10,000, or one for each row.", "N")] = None,
    cycles: Annotated[int, _gossip("Default: 100.", "N")] = 100,
    runs: Annotated[int, _gossip("Independent repeats. Default: 1.", "N")] = 1,
    cache: Cache = 20,
    ideal: Annotated[bool, _gossip("The paper's ideal news agency.", None, "--ideal")] = False,
    epoch: Epoch = None,
    depth: Depth = None,
    loss: Annotated[float, _trouble("Of messages, as 0.05.", "SHARE")] = 0,
    churn: Annotated[float, _trouble("Agents replaced in each cycle, as 0.01.", "SHARE")] = 0,
    change: Annotated[float, _trouble("Added to every value in each cycle.", "AMOUNT")] = 0,
    change_at: Annotated[int | None, _trouble("Or only in this cycle.", "N")] = None,
    plot: Annotated[str | None, _output("Draw the convergence: png, svg or pdf.", "FILE")] = None,
    as_json: Json = False,
) -> None:
    """Simulate a network, and measure it against the exact answer."""
    from minimr.cli import gossip_reports
    from minimr.cli.tables import Tables
    from minimr.ml import Plot, gossip
    from minimr.ml.gossip import network, plots

    chosen = network.algorithm_named(algorithm, epoch=epoch, depth=depth)
    conditions = gossip.Conditions(cache, ideal, loss)
    with Tables(options, None) as tables:
        picture = Plot(plot, tables.overwrite) if plot else None
        values = _values(tables, data, column, agents, options.get("seed", 0))
        trouble = churn, change, change_at
        experiment = gossip.Experiment(chosen, values, cycles, runs, conditions, *trouble)
        with display.progress(tables.quiet) as report:
            outcome = gossip.simulate(experiment, progress=report, **options)
        tables.finish()
    if picture:
        plots.draw(picture, outcome)
    figures = {"algorithm": algorithm.lower(), "data": data} | outcome.to_dict()
    display.as_json(figures) if as_json else gossip_reports.simulation(figures)


def _values(
    tables: "Tables", data: str, column: str | None, agents: int | None, seed: int
) -> "Array":
    import numpy as np

    from minimr.ml.gossip import simulation, sites

    if data in simulation.DISTRIBUTIONS:
        if column is not None:
            raise minimr.UsageError(f"--column is for a file, and {data} is a distribution")
        return simulation.distribution(data, _DEFAULT_AGENTS if agents is None else agents, seed)
    if data.replace("-", "").isalpha() and not os.path.exists(data):
        names = ", ".join(simulation.DISTRIBUTIONS)
        raise minimr.UsageError(f"--data {data} is no file, and is not one of {names}")
    values = np.concatenate(list(sites.numbers(tables.open([data]), column)))
    if agents is None or agents == len(values):
        return values
    if not 2 <= agents < len(values):
        raise minimr.UsageError(f"{data} has numbers for 2 to {len(values):,} agents, not {agents}")
    display.say(f"The agents hold a random {agents:,} of the {len(values):,} numbers in {data}.")
    return np.random.default_rng(abs(seed)).choice(values, agents, replace=False)


@app.command()
def reproduce(
    context: typer.Context,
    quick: Annotated[bool, _gossip("2,000 agents and 10 runs.", None, "--quick")] = False,
    agents: Annotated[
        list[int] | None, _gossip("One size; may be repeated. Default: the paper's three.", "N")
    ] = None,
    runs: Annotated[int | None, _gossip("Default: 100.", "N")] = None,
    workers: Annotated[int | None, _gossip("Processes. Default: one a core.", "N")] = None,
    seed: Annotated[int, _gossip("Default: 0.", "N")] = 0,
    as_json: Json = False,
) -> None:
    """Repeat the experiments in section 3.4 of the Newscast paper. In full, this is long."""
    from minimr.cli import gossip_reports
    from minimr.ml.gossip import paper

    agents = agents or list(paper.QUICK_AGENTS if quick else paper.AGENTS)
    runs = (paper.QUICK_RUNS if quick else paper.RUNS) if runs is None else runs
    cases, cluster = [], context.with_resource(minimr.Cluster(workers))
    for case in paper.reproduce(agents, runs, cluster=cluster, seed=seed):
        display.say(f"Ran {case['algorithm']} on {case['data']} with {case['agents']:,} agents.")
        cases.append(case)
    display.as_json(cases) if as_json else gossip_reports.reproduction(cases)


@app.command()
def key(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A new file.")],
    overwrite: Annotated[bool, _output("Replace an earlier key.", None, "--overwrite")] = False,
) -> None:
    """Make a network's key. Every site needs a copy, and whoever has one is a member."""
    from minimr.ml.gossip import create_key

    create_key(path, overwrite)
    display.say(f"Wrote {path}. Give each site a copy, by a private channel.")


@app.command()
@with_dialect_options
def peer(
    options: EngineOptions,
    data: Annotated[str, typer.Argument(metavar="DATA", help="This site's own file.")],
    key: Annotated[str, _network("What `minimr gossip key` made.", "FILE", "--key")],
    join: Annotated[
        list[str] | None, _network("Any running peer. The first has none.", "HOST:PORT")
    ] = None,
    listen: Annotated[str, _network("Default: a free port on loopback.", "HOST:PORT")] = ":0",
    advertise: Annotated[str | None, _network("Where others reach it.", "HOST:PORT")] = None,
    column: Column = None,
    label: Annotated[str | None, _column("Or learn Naive Bayes for this column.", "COL")] = None,
    ignore: learning.Ignore = None,
    numeric: learning.Numeric = None,
    nominal: learning.Nominal = None,
    algorithm: Algorithm = "push-pull",
    interval: Annotated[float, _gossip("Of a cycle. Default: 0.5.", "SECONDS")] = 0.5,
    cycles: Annotated[int | None, _gossip("Leave after these. Default: never.", "N")] = None,
    cache: Cache = 20,
    epoch: Epoch = None,
    depth: Depth = None,
    output: Annotated[
        str | None,
        _output("A new file, kept up to date with the model.", "MODEL", "--output", "-o"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one site's peer, and show its estimate, until it is stopped."""
    from minimr import extend
    from minimr.cli import gossip_reports
    from minimr.ml import gossip
    from minimr.ml.gossip import network

    roles: dict[str, Any] = {"ignore": ignore, "numeric": numeric, "nominal": nominal}
    if label is None and (output or any(roles.values())):
        raise minimr.UsageError("-o, --ignore, --numeric and --nominal need --label")
    if cycles is not None:
        extend.whole_number("the number of cycles", cycles, 1, sys.maxsize)
    chosen = network.algorithm_named(algorithm, epoch=epoch, depth=depth)
    membership = gossip.Membership(key, join or (), listen, advertise, cache, interval)
    keeper = gossip_reports.ModelKeeper(output, options.pop("overwrite"), [data, key])
    roles = {role: names_in(*names or []) for role, names in roles.items()}
    site = gossip.Site(data, column, label, **roles, **dialect_of(options), **options)
    with gossip.Peer(site, membership, chosen) as running:
        log = gossip_reports.PeerLog(running, as_json)
        for status in itertools.islice(running.cycles(), cycles):
            keeper.update(running, status)
            log.show(status, is_last=status.cycle == cycles)
    keeper.check_saved()
