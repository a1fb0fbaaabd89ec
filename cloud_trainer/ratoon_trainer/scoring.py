"""Asks exported files about photos, exactly as a device would."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ratoon_edge.answers import Kind, rank
from ratoon_edge.model import Model
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos

TOP = 10


@dataclass(frozen=True)
class Answers:
    # `[photo, TOP]` taxon ids, best first, padded with -1 where a model has fewer classes.
    ranked: NDArray[np.int64]
    confidence: NDArray[np.float64]
    warned: NDArray[np.bool_]
    shortlists: list[NDArray[np.int64]] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)

    @property
    def best(self) -> NDArray[np.int64]:
        return self.ranked[:, 0]

    def best_among(self, taxa: Sequence[int]) -> NDArray[np.int64]:
        """Each photo's best answer among these taxa, or its best of all where none of them is ranked."""
        places = np.isin(self.ranked, taxa).argmax(axis=1)
        return np.asarray(self.ranked[np.arange(len(self.ranked)), places])


def estimates(artifacts: Sequence[bytes], photos: Photos, names: Sequence[str]) -> NDArray[np.float64]:
    """`[file, photo]` counts, before rounding."""
    return np.array(list(outputs("scoring", artifacts, photos, names)), float).reshape(len(names), len(artifacts)).T


def ask(artifacts: Sequence[bytes], photos: Photos, names: Sequence[str]) -> list[Answers]:
    models, count = [Model(artifact) for artifact in artifacts], len(names)
    taxa = [np.array([taxon["id"] for taxon in model.description["taxa"]]) for model in models]
    found = [Answers(np.full((count, TOP), -1), np.zeros(count), np.zeros(count, bool)) for _ in models]
    for row, results in enumerate(outputs("scoring", artifacts, photos, names)):
        for model, ids, answers, scores in zip(models, taxa, found, results, strict=True):
            answer, order = model.rules.answer([scores]), rank(scores)
            answers.ranked[row, : len(scores)] = ids[order[:TOP]]
            answers.confidence[row] = scores.max()
            answers.warned[row] = bool(answer.toxic_warnings)
            answers.shortlists.append(ids[order[: len(answer.candidates)]])
            answers.kinds.append(answer.kind)
    return found
