"""What the benchmarks that are experiments share: their options, and running their arms on one thread each."""

import argparse
from pathlib import Path

from ratoon_cli.terminal import print_table, progress
from ratoon_trainer.experiment import report, runner, summary


def parse(doc, kinds=None, seeds="42"):
    parser = argparse.ArgumentParser(description=doc)
    if kinds:
        parser.add_argument("kind", choices=kinds)
        parser.add_argument("--full", action="store_true")
    parser.add_argument("paths", type=Path, nargs="+", metavar="PHOTOS... OUTPUT")
    parser.add_argument("--seeds", default=seeds, type=lambda text: [int(seed) for seed in text.split(",")])
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    *arguments.photos, arguments.output = arguments.paths
    return arguments


def run(arguments, names, schedule, shared=None):
    with progress() as show:
        found = runner.run(
            arguments.photos,
            names,
            ks=[2],
            seeds=arguments.seeds,
            schedule=schedule,
            shared=shared or {},
            folder=arguments.output / "steps",
            processes=arguments.processes,
            threads=1,
            progress=show,
        )
    report.save(found, arguments.output)
    return found


def print_paired(found):
    rows = [(one["strategy"], one["seed"], summary.describe(one)) for one in found["paired"]]
    print_table(["final top-1 less auto's", "seed", "points [95% paired interval]"], rows)
