"""Some backbones lose much of their accuracy in int8. This finds out, so that they go out in FP16."""

import numpy as np
import torch

from ratoon_edge.runtime import Graph
from ratoon_trainer import metrics
from ratoon_trainer.batches import Loader
from ratoon_trainer.candidate import Floats
from ratoon_trainer.metrics import Mask
from ratoon_trainer.network import Encoder
from ratoon_trainer.pool import Pool, Targets, spread, targets

CLASSES, PHOTOS = 60, 360
CLEAR_LOSS, SIGNIFICANCE = 0.02, 0.01
# Features that are off by this share of their length are ruined, though a small project has too few photos to show it.
GROSS_ERROR = 0.7


def suffers(int8: bytes, encoder: Encoder, pool: Pool) -> bool:
    """Whether the int8 features are far off, or let training photos find their own class clearly less often."""
    chosen = sorted({sample.target for sample in pool.train})[:CLASSES]
    samples = spread([sample for sample in pool.train if sample.target <= chosen[-1]], PHOTOS)
    graph, exact, rounded = Graph(int8), [], []
    for batch in Loader(pool.photos, graph.width, cache_bytes=0).plain(samples, 8):
        images = batch.images.cpu()
        with torch.no_grad():
            exact.append(encoder(images).numpy())
        rounded += [graph.dequantise(graph.run(image)) for image in images.numpy()]
    return is_ruined(np.stack(rounded), np.concatenate(exact), targets(samples))


def is_ruined(rounded: Floats, exact: Floats, truth: Targets) -> bool:
    if np.linalg.norm(rounded - exact) > GROSS_ERROR * np.linalg.norm(exact):
        return True
    return is_clearly_lower(_nearest_mean(rounded, truth), _nearest_mean(exact, truth))


def is_clearly_lower(ours: Mask, theirs: Mask) -> bool:
    lost, gained = int((theirs & ~ours).sum()), int((ours & ~theirs).sum())
    return lost - gained > CLEAR_LOSS * len(ours) and metrics.at_least(lost, lost + gained, 0.5) < SIGNIFICANCE


def _nearest_mean(features: Floats, truth: Targets) -> Mask:
    """By cosine, with each photo left out of its own class's mean."""
    own = np.unique(truth, return_inverse=True)[1]
    centred = features - features.mean(axis=0)
    sums = np.eye(own.max() + 1)[own].T @ centred
    scores = centred @ sums.T / (np.linalg.norm(sums, axis=1) + 1e-9)
    others = sums[own] - centred
    scores[np.arange(len(own)), own] = (centred * others).sum(axis=1) / (np.linalg.norm(others, axis=1) + 1e-9)
    return np.asarray(scores.argmax(axis=1) == own)
