"""Leaf counting under paper 3's protocol, in one run.

    python benchmarks/counting.py real KOMATSUNA ARABIDOPSIS MAIZE OUTPUT [--full] [--processes 2]
    python benchmarks/counting.py synthetic OUTPUT --seeds 42

`real` has the paper's settings (30 epochs, batches of 8, a buffer of 80), but Ratoon's backbone at 160 pixels. `auto`
has its defaults, and is also run at 160 pixels. With --full, which takes a
GPU, the gradient strategies have the paper's ResNet-50 at 224 pixels. `synthetic` draws 120 rosettes in two lights,
and learns them at 64 pixels, with and without their depth and temperature. Run it again with the same OUTPUT to resume.
"""

import arms

from ratoon_cli.terminal import print_table
from ratoon_sim import rosettes
from ratoon_trainer.experiment import summary
from ratoon_trainer.experiment.domains import Domains

GRADIENT = ("mclc", "naive", "replay", "derpp", "gem", "agem", "ewc", "cumulative", "joint")
SMALL, PLAIN = "image_size=160", "modalities=none"


def real(arguments):
    own = "preset=paper3" if arguments.full else SMALL
    names = ["auto", *(f"{name}:{own}" for name in GRADIENT), *([] if arguments.full else [f"auto:{SMALL}"])]
    found = arms.run(arguments, names, Domains([path.name for path in arguments.photos]))
    pairs = [(f"mclc:{own}", f"{name}:{own}") for name in ("naive", "replay")]
    return found, [*pairs, ("auto", f"mclc:{own}"), (f"auto:{SMALL}", f"mclc:{own}")]


def synthetic(arguments):
    arguments.photos = [folder := arguments.output / "cress"]
    if not folder.exists():
        rosettes.write_folder(folder, 120)
    pairs = [(name, f"{name}:{PLAIN}") for name in ("mclc", "auto")]
    pairs += [("mclc", "mclc:fusion=concatenation"), ("mclc", "mclc:fusion=mean_variance"), ("auto", "refit")]
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    return arms.run(arguments, names, Domains([folder.name]), {"image_size": 64}), pairs


def main():
    arguments = arms.parse(__doc__, ["real", "synthetic"], seeds="42,123,999")
    found, pairs = (real if arguments.kind == "real" else synthetic)(arguments)
    print_table(["strategy", "AMSE", "BWT", "FWT", "MAE", "exact, %", "CPU s"], summary.count_table(found))
    means = {row["strategy"]: row for row in found["summary"]}
    rows = [
        [
            ours,
            theirs,
            *(f"{means[ours][one]['mean'] / means[theirs][one]['mean']:.2f}" for one in ("amse", "mae", "cpu_s")),
        ]
        for ours, theirs in pairs
        if ours in means and theirs in means
    ]
    print_table(["strategy", "as a share of", "AMSE", "MAE", "CPU"], rows)


if __name__ == "__main__":
    main()
