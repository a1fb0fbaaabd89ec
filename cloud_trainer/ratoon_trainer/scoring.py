"""Asks exported files about photos, exactly as a device would."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ratoon_edge.model import TOP, Model, rank
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos


@dataclass(frozen=True)
class Answers:
    # `[photo, TOP]` taxon ids, best first, padded with -1 where a model has fewer classes.
    ranked: NDArray[np.int64]
    confidence: NDArray[np.float64]
    warned: NDArray[np.bool_]

    @property
    def best(self) -> NDArray[np.int64]:
        return self.ranked[:, 0]


def ask(artifacts: Sequence[bytes], photos: Photos, names: Sequence[str]) -> list[Answers]:
    models, count = [Model(artifact) for artifact in artifacts], len(names)
    taxa = [np.array([taxon["id"] for taxon in model.description["taxa"]]) for model in models]
    found = [Answers(np.full((count, TOP), -1), np.zeros(count), np.zeros(count, bool)) for _ in models]
    for row, results in enumerate(outputs("scoring", artifacts, photos, names)):
        for model, ids, answers, scores in zip(models, taxa, found, results, strict=True):
            answers.ranked[row, : len(scores)] = ids[rank(scores)[:TOP]]
            answers.confidence[row] = scores.max()
            answers.warned[row] = bool(model.toxic_warnings(scores))
    return found
