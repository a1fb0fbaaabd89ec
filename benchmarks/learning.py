"""`auto` against paper 1's strategies, under the paper's protocol, in one run.

    python benchmarks/learning.py PHOTOS OUTPUT [--seeds 42,123,456] [--processes 2]

Every arm has one thread. Run it again with the same OUTPUT to resume.
"""

import arms

from ratoon_cli.terminal import print_table
from ratoon_trainer.experiment.protocol import Protocol
from ratoon_trainer.strategies.refit import BACKBONE, IMAGE_SIZE

BASELINES = ("replay", "naive", "lwf")
CUMULATIVE = f"replay:data_policy=since_release:backbone={BACKBONE}:image_size={IMAGE_SIZE}"


def update_seconds(result):
    """Without conversion to TFLite, which the paper does not count and a refit does not need."""
    return sum(step["update"]["cpu_s"] - step["update"]["export_cpu_s"] for step in result["steps"][1:])


def compare(results):
    auto, best = results["auto"], max((results[name] for name in BASELINES), key=lambda one: one["best"])
    refits = sum(step["update"]["cpu_s"] for step in auto["steps"][1:])
    ours, theirs = (one["base_cpu_s"] + one["update_cpu_s"] for one in (auto, best))
    return [
        (f"final error / best error of {best['strategy']}", 1 - auto["final"], 1 - best["best"]),
        ("refit updates / replay's, CPU s", refits, update_seconds(results["replay"])),
        ("refit updates / naive's, CPU s", refits, update_seconds(results["naive"])),
        (f"whole schedule / {best['strategy']}'s, CPU s", ours, theirs),
        ("scoring / replay's, CPU s", auto["scoring_cpu_s"], results["replay"]["scoring_cpu_s"]),
    ]


def main():
    arguments = arms.parse(__doc__)
    found = arms.run(arguments, ["auto", *BASELINES, CUMULATIVE], Protocol(evaluation_photos=10))

    figures = ("base", "best", "final", "base_cpu_s", "update_cpu_s", "update_deep_cpu_s", "update_bytes")
    rows = [[one["strategy"], one["seed"], *(f"{one[name]:.4g}" for name in figures)] for one in found["results"]]
    print_table(["strategy", "seed", *figures], rows)
    for seed in arguments.seeds:
        compared = compare({one["strategy"]: one for one in found["results"] if one["seed"] == seed})
        rows = [
            (name, f"{ours:.4g}", f"{theirs:.4g}", f"{theirs / ours:.1f}x" if ours else "-")
            for name, ours, theirs in compared
        ]
        print_table([f"seed {seed}", "auto", "baseline", "baseline / auto"], rows)
    arms.print_paired(found)


if __name__ == "__main__":
    main()
