"""Figures of merit, from answers and the truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, stdtrit

from ratoon_edge.answers import rounded
from ratoon_trainer.candidate import Floats

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Accuracy:
    top1: float
    top5: float
    top10: float
    macro_f1: float
    weighted_f1: float


@dataclass(frozen=True)
class Errors:
    """Of counts. The first two are of the estimates before rounding, as in paper 3."""

    mse: float
    mae: float
    exact: float


def squared_errors(estimates: Floats, truth: Floats) -> Floats:
    """A device never says less than zero. An estimate that is no number is as wrong as can be."""
    return np.asarray((np.nan_to_num(estimates, nan=1e6).clip(0, 1e6) - truth) ** 2)


def errors(estimates: Floats, truth: Floats) -> Errors:
    squares = squared_errors(estimates, truth)
    exact = [bool(np.isfinite(one)) and rounded(one) == true for one, true in zip(estimates, truth, strict=True)]
    return Errors(float(squares.mean()), float(np.sqrt(squares).mean()), float(np.mean(exact)))


def transfers(matrix: Sequence[Sequence[float]]) -> tuple[float, float, float]:
    """AMSE, BWT and FWT of a square matrix whose row t has each task's MSE after training through task t.

    BWT is how much a task's error has risen since it was learnt, and FWT its error just before. Lower is better.
    """
    errors = np.array(matrix)
    return (
        float(errors[-1].mean()),
        float((errors[-1] - errors.diagonal())[:-1].mean()),
        float(errors.diagonal(1).mean()),
    )


def accuracy(ranked: NDArray[np.int64], truth: NDArray[np.int64]) -> Accuracy:
    """F1 is averaged over the classes that occur in the truth or in the answers."""
    hits = ranked == truth[:, None]
    classes, codes = np.unique([truth, ranked[:, 0]], return_inverse=True)
    support, answered = (np.bincount(row, minlength=len(classes)) for row in codes)
    f1 = 2 * np.bincount(codes[0], hits[:, 0], len(classes)) / (support + answered)
    top1, top5, top10 = (float(hits[:, :depth].any(axis=1).mean()) for depth in (1, 5, 10))
    return Accuracy(top1, top5, top10, float(f1.mean()), float(np.average(f1, weights=support)))


def calibration_error(confidence: NDArray[np.float64], right: Mask, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    place = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(place, confidence - right)).sum() / len(right))


def forgetting(base: float, curve: Sequence[float]) -> tuple[float, float]:
    """Paper 1, equation 7: the mean and the last of `base - accuracy`, over every increment. Below zero is a gain."""
    losses = [base - value for value in curve] or [0.0]
    return float(np.mean(losses)), losses[-1]


def t_interval(values: Sequence[float] | NDArray[np.float64]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean; None for a single value."""
    if len(values) < 2:
        return None
    half = stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values) - half), float(np.mean(values) + half)


def at_least(successes: int, trials: int, probability: float) -> float:
    """The binomial upper tail."""
    return float(bdtrc(successes - 1, trials, probability)) if successes else 1.0
