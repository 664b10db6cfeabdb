"""Time minimr beside its peers, check its answers, and print a Markdown table."""

import shutil

import authors
import engine
import engines
import gossip
import hosts
import learning
import store
import untuned
from harness import from_command_line, row

MODULES = engine, learning, store, hosts, engines, authors, gossip, untuned
SUITES = {suite.__name__: suite for module in MODULES for suite in module.SUITES}


def main():
    bench, suites = from_command_line(__doc__, SUITES)
    row("Workload", "minimr", "Beside it", "Result")
    print("|---|---|---|---|")
    for suite in suites:
        suite(bench)
        shutil.rmtree(bench.output(""), ignore_errors=True)


if __name__ == "__main__":
    main()
