"""Shrinkage linear discriminant analysis from sums alone, so that photos can be added and taken out exactly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

from ratoon_trainer.candidate import Arrays, Floats

# How far the covariance is drawn towards a sphere.
SHRINKAGE = 0.3


@dataclass
class Statistics:
    counts: NDArray[np.float64]
    sums: NDArray[np.float64]
    moments: NDArray[np.float64]

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.zeros(0), np.zeros((0, width)), np.zeros((width, width)))

    def with_classes(self, classes: int) -> Self:
        more = max(classes - len(self.counts), 0)
        counts, sums = np.pad(self.counts, (0, more)), np.pad(self.sums, ((0, more), (0, 0)))
        return replace(self, counts=counts[:classes], sums=sums[:classes])

    def add(self, features: Floats, targets: NDArray[np.int64], sign: int = 1) -> None:
        """With `sign` -1, takes out photos that were added before."""
        rows = features.astype(np.float64)
        members = scipy.sparse.csr_array(
            (np.full(len(targets), float(sign)), (targets, np.arange(len(targets)))), (len(self.counts), len(targets))
        )
        self.counts += members.sum(axis=1)
        self.sums += members @ rows
        self.moments += sign * (rows.T @ rows)

    def include(self, other: Self, weight: float) -> None:
        self.counts += weight * other.counts
        self.sums += weight * other.sums
        self.moments += weight * other.moments

    def means(self) -> NDArray[np.float64]:
        """Zero for a class with no photos."""
        return np.where(self.counts[:, None] > 0, self.sums / np.maximum(self.counts, 1)[:, None], 0.0)

    def pack(self) -> Arrays:
        """The moments are symmetric, so only half is kept."""
        return {
            "counts": self.counts,
            "sums": self.sums,
            "moments": self.moments[np.tri(len(self.moments), dtype=bool)],
        }

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        lower = np.tri(arrays["sums"].shape[1], dtype=bool)
        moments = np.empty(lower.shape)
        moments[lower] = moments.T[lower] = arrays["moments"]
        return cls(arrays["counts"], arrays["sums"], moments)


@dataclass(frozen=True)
class Solution:
    """`logits = features @ weight.T`, up to a scale."""

    weight: Floats
    # The shrunk covariance within classes, and the mean of all features.
    covariance: Floats
    centre: Floats
    # What was taken from every row of `weight`. With it, each row has length 1 where the covariance is a sphere.
    shared: Floats


def solve(statistics: Statistics) -> Solution:
    """Ranks classes by the cosine to their mean, in the space where the covariance is a sphere.

    The angle ignores how strongly a photo excites the encoder, which the usual distance is misled by. Priors
    are equal: how often a species has been photographed says little about the next photo.
    """
    present = statistics.counts > 0
    means = statistics.means()
    photos = statistics.counts.sum()
    covariance = (statistics.moments - statistics.sums.T @ means) / photos
    # The second term keeps the matrix invertible when each class's photos are all alike.
    variance = np.trace(covariance) / len(covariance) + 1e-6 * np.mean(means[present] ** 2) + 1e-12
    covariance *= 1 - SHRINKAGE
    covariance[np.diag_indices_from(covariance)] += SHRINKAGE * variance
    weight = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance), means.T).T
    weight /= np.sqrt(np.einsum("cd,cd->c", weight, means))[:, None] + 1e-12
    # Softmax ignores what all classes share, and int8 has no steps to spare for it.
    shared = weight[present].mean(axis=0)
    weight[present] -= shared
    return Solution(weight, covariance, statistics.sums.sum(axis=0) / photos, shared)
