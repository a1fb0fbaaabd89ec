"""A count's head in closed form: ridge regression, solved once for each set of modalities that a device may have."""

import itertools

import numpy as np
import scipy.linalg

from ratoon_trainer.candidate import Floats, Head

# The penalty for each feature. It does not grow with the photos, so they outweigh it as they come.
PENALTY = 1 / 3
# Keeps a feature that hardly varies among the training photos from being blown up.
LEAST_SPREAD = 0.1


def solve(features: Floats, counts: Floats, weights: Floats, modalities: int = 0) -> Head:
    """With `modalities` beside the photo, the features are laid out as by `fusion.Stages`."""
    sets = np.array([(1, *flags) for flags in itertools.product((0, 1), repeat=modalities)], bool)
    width = features.shape[1] - (len(sets) if modalities else 0)
    present = features[:, width:] @ sets > 0.5 if modalities else np.ones((len(features), 1), bool)
    block = width // (1 + modalities)
    centre, spread = np.zeros(width), np.ones(width)
    scaled = np.zeros((len(features), width), np.float32)
    # Where a training photo lacks a modality, that one's features are taken to be average.
    for columns, rows in ((slice(n * block, (n + 1) * block), one) for n, one in enumerate(present.T) if one.any()):
        seen = features[rows, columns]
        centre[columns], spread[columns] = np.average(seen, axis=0, weights=weights[rows]), spread_of(seen)
        scaled[rows, columns] = (seen - centre[columns]) / spread[columns]
    mean, roots = np.average(counts, weights=weights), np.sqrt(weights / weights.mean()).astype(np.float32)
    scaled *= roots[:, None]
    wanted = ((counts - mean) * roots).astype(np.float32)

    weight = np.zeros((len(sets), features.shape[1]))
    for row, chosen in zip(weight, sets, strict=True):
        used = np.flatnonzero(np.repeat(chosen, block))
        row[used] = _ridge(scaled[:, used], wanted, PENALTY * block) / spread[used]
    gates = np.eye(len(sets), features.shape[1], width) if modalities else np.zeros((0, 0))
    return Head(weight, mean - weight[:, :width] @ centre, gates=gates)


def spread_of(features: Floats) -> Floats:
    deviation = features.std(axis=0)
    return np.asarray(deviation + LEAST_SPREAD * deviation.mean() + 1e-6)


def _ridge(features: Floats, wanted: Floats, penalty: float) -> Floats:
    """Through the smaller of the two systems that give the same answer."""
    is_wide = features.shape[1] > len(features)
    products = (features @ features.T if is_wide else features.T @ features).astype(np.float64)
    products[np.diag_indices_from(products)] += penalty
    solved = scipy.linalg.solve(products, wanted if is_wide else features.T @ wanted, overwrite_a=True, assume_a="pos")
    return np.asarray(features.T @ solved if is_wide else solved)
