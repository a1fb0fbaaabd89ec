"""Fits an answer's thresholds by split conformal prediction, from a file's own outputs on calibration photos."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ratoon_edge.answers import Rules, Thresholds
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos, Sample

# Of photos of known species: the share whose shortlist may miss the truth, and the share that may be called unknown.
MISSED, CALLED_UNKNOWN = 0.05, 0.085
# An accurate model needs only its best class to reach the coverage, but a rival this likely is always listed.
ALWAYS_LISTED = 0.15
MAX_PHOTOS = 2000


def fit(model: bytes, leads: Sequence[float], calibration: Sequence[Sample], photos: Photos) -> Thresholds:
    # In the order of their hashes, and not spread over the classes: the bounds hold for photos that come as these do.
    samples = sorted(calibration, key=lambda sample: sample.photo)[:MAX_PHOTOS]
    rules, found = Rules([], leads, Thresholds()), outputs("calibrating", [model], photos, [s.photo for s in samples])
    pairs = [(scores[s.target], rules.familiarity(scores)) for s, (scores,) in zip(samples, found, strict=True)]
    return from_scores(*np.reshape(pairs, (-1, 2)).T)


def from_scores(of_truth: NDArray[np.float64], familiarity: NDArray[np.float64]) -> Thresholds:
    fitted = Thresholds()
    if (bound := _conformal(of_truth, MISSED)) is not None:
        fitted = replace(fitted, shortlist=min(bound, ALWAYS_LISTED))
    if (bound := _conformal(familiarity, CALLED_UNKNOWN)) is not None:
        fitted = replace(fitted, unknown=bound)
    return fitted


def _conformal(values: NDArray[np.float64], share: float) -> float | None:
    """A new value falls below this with a probability of at most `share`. None if there are too few to promise that."""
    place = math.floor(share * (len(values) + 1))
    return float(np.sort(values)[place - 1]) if place else None
