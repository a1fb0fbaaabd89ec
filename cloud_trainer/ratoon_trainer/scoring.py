"""Asks exported files about photos, exactly as a device would."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ratoon_edge.model import TOP, rank
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos


def rankings(artifacts: Sequence[bytes], photos: Photos, names: Sequence[str]) -> NDArray[np.int64]:
    """`[artifact, photo, TOP]` class indices, best first, padded with -1 where a model has fewer classes."""
    ranked = np.full((len(artifacts), len(names), TOP), -1, np.int64)
    for row, answers in enumerate(outputs("scoring", artifacts, photos, names)):
        for model, scores in enumerate(answers):
            ranked[model, row, : len(scores)] = rank(scores)[:TOP]
    return ranked
