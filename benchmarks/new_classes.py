"""Strategies as whole tasks arrive, under paper 2's protocol, in one run.

    python benchmarks/new_classes.py crops APPLE BEAN COFFEE OUTPUT [--full] [--seeds 42,123] [--processes 2]
    python benchmarks/new_classes.py species PHOTOS OUTPUT

`crops` trains every gradient strategy on Ratoon's backbone for 8 epochs a task, and joint training for 16. It also
runs `expand` on ResNet18 with table 3, cut to 12 and 5 epochs. With --full, which takes a GPU, they have the
paper's ResNet18 and table 3, and DenseNet121 is added. `species` cuts one folder into 10 tasks, and leaves each
strategy its defaults. Run it again with the same OUTPUT to resume.
"""

import arms

from ratoon_cli.terminal import print_table
from ratoon_trainer.experiment.tasks import Tasks
from ratoon_trainer.strategies.refit import BACKBONE

RESNET, DENSENET = "backbone=resnet18.tv_in1k", "backbone=densenet121.ra_in1k"
GRADIENT = ("naive", "replay", "lwf", "ewc", "expand", "expand:expand_auxiliary=0")


def crops(full):
    if full:
        gradient = [f"{name}:{RESNET}:preset=paper2" for name in (*GRADIENT, "joint")]
        gradient.append(f"expand:{DENSENET}:preset=paper2")
    else:
        gradient = [f"{name}:backbone={BACKBONE}:update_epochs=8" for name in GRADIENT]
        gradient += [
            f"joint:backbone={BACKBONE}:base_epochs=16",
            f"expand:{RESNET}:preset=paper2:base_epochs=12:update_epochs=5",
        ]
    return ["auto", *gradient, "joint:strategy=auto"]


def main():
    arguments = arms.parse(__doc__, ["crops", "species"])
    if arguments.kind == "crops":
        found = arms.run(arguments, crops(arguments.full), Tasks([path.name for path in arguments.photos]))
    else:
        tasks = Tasks([f"task {n + 1}" for n in range(10)], are_cut=True)
        found = arms.run(arguments, ["auto", "replay", "refit", "joint:strategy=refit"], tasks)

    def row(one):
        last = one["steps"][-1]
        shares = [one["mean_accuracy"], one["final"], one["final_forgetting"], last["accuracy"]["macro_f1"]]
        tasks = " ".join(f"{100 * share:.1f}" for share in one["task_accuracy"])
        sizes = (f"{last[name] / 1e6:.2f}" for name in ("parameters", "artifact_bytes"))
        seconds = round(one["base_cpu_s"] + one["update_cpu_s"])
        return [one["strategy"], one["seed"], tasks, *(f"{100 * share:.2f}" for share in shares), *sizes, seconds]

    header = ["strategy", "seed", "tasks", "mean", "top-1", "forgetting", "macro F1", "M parameters", "MB", "CPU s"]
    print_table(header, map(row, found["results"]))
    arms.print_paired(found)


if __name__ == "__main__":
    main()
