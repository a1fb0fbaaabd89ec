"""The top-1 that `auto`'s last int8 file loses against its float model.

    python benchmarks/int8_loss.py PHOTOS OUTPUT

OUTPUT is that of benchmarks/learning.py. The float model is the same encoder in torch, with an unrounded head
solved on its own float features.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from ratoon import survey
from ratoon.batching import chunks
from ratoon.config import load_config
from ratoon.objects import Folder, Shelf
from ratoon_cli.terminal import progress
from ratoon_edge.photo import decode
from ratoon_trainer import network
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.classifying import lda
from ratoon_trainer.experiment import arm, protocol, runner
from ratoon_trainer.metrics import t_interval


def main(photos, output):
    with progress() as show:
        found = survey.survey(photos, show)
        division = protocol.divide(found, protocol.Protocol(evaluation_photos=10), seed=42)
        auto = arm.Arm("auto", runner.settings_for("auto", {}), division, output / "steps")
        last = arm.run_updates(auto, 1, show)[-1]
        candidate = Candidate(Shelf(Folder(auto.folder), auto.key(auto.settings)), last.parts)
        encoder, side = network.restore(candidate.spec, candidate.read("weights")).eval(), candidate.spec.image_size
        torch.set_num_threads(load_config().threads)

        @torch.no_grad()
        def embed(some):
            batches = (
                np.stack([decode(Path(one.path).read_bytes(), side, side) for one in group])
                for group in chunks(some, 8)
            )
            return np.concatenate([encoder(torch.from_numpy(batch)) for batch in batches]), np.array(
                [one.target for one in some]
            )

        statistics = lda.Statistics.empty(encoder.width).with_classes(len(division.labels))
        statistics.add(*embed([photo for photo in division.train if photo.increment <= last.increment]))
        features, truth = embed(division.evaluation)
    floats, int8 = (features @ lda.solve(statistics).weight.T).argmax(axis=1) == truth, np.array(last.right)
    low, high = t_interval(100.0 * floats - 100.0 * int8)
    print(f"float {floats.mean():.2%}, int8 file {int8.mean():.2%}; points lost, 95% paired: [{low:.2f}, {high:.2f}]")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
