"""`python job.py`, for a job that is written for mrjob."""

from typing import Any

from minimr.cli import display
from minimr.cli.main import ending_tidily


def main(cls: Any) -> None:
    with ending_tidily(), (job := cls()).make_runner() as runner:
        options = job.options
        with display.progress(options.quiet or options.runner == "inline") as report:
            runner.run(report)
        if options.cat_output or (options.cat_output is None and not options.output_dir):
            job.stdout.writelines(runner.cat_output())
            job.stdout.flush()
        if not options.quiet:
            display.summary(runner.result, options.output_dir)
