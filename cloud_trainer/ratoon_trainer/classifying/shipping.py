"""Turns an exact head into one that is small, and that changes few bytes from release to release.

At many classes a fixed projection narrows the features first. Weights lie on a grid, and keep their value
until they have moved most of a step. Projection and grid are kept for as long as new ones would gain
little.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ratoon_trainer.candidate import Floats, Head
from ratoon_trainer.classifying.lda import Solution

# The widest that saves a fifth of the head is taken. A narrower one may do today, but it falls behind as the
# classes gain photos, and replacing it costs every device more than it saved.
WIDTHS = (256, 384, 512, 640)
# What a new projection may lose against the exact head. At the widest, full width would double the file.
NARROWING_LOSS, WIDEST_LOSS = 0.003, 0.01
# What a new projection and grid have to gain to be worth their large patch.
RENEWAL_GAIN = 0.005
# The variance that rounding adds to a logit, as a share of its variance within a class.
ROUNDING_NOISE = 0.003
HOLD = 0.75
# A new grid leaves this much of int8 unused, for weights to grow into.
LARGEST_CODE = 100


@dataclass(frozen=True)
class Check:
    """Scores a head on this many photos that were not trained on."""

    accuracy: Callable[[Head], float]
    photos: int


def ship(exact: Solution, typical: Floats, previous: Head | None, check: Check | None) -> Head:
    """Without a check, a full-width grid is kept while the weights fit it, and a projection is always made anew."""
    classes, full = exact.weight.shape
    width = max((width for width in WIDTHS if width * (full + classes) < 0.8 * full * classes), default=None)
    held = None
    # A full-width head is not kept once the classes have grown enough for a projection to pay.
    if previous and previous.step and (len(previous.projection) or not width or len(previous.bias) == classes):
        held = _on_grid(exact, previous, previous.weight)
    if check is None:
        if held and not len(held.projection) and np.abs(exact.weight).max() < 127 * held.step:
            return held
        return _fresh(exact, typical, width if width == WIDTHS[-1] else None)

    def is_near(accuracy: float, other: float, tolerance: float) -> bool:
        # One photo can always fall either way.
        return accuracy >= other - max(tolerance, 1.5 / check.photos)

    of_exact = check.accuracy(Head(exact.weight, np.zeros(classes)))
    of_held = check.accuracy(held) if held else -np.inf
    if held and is_near(of_held, of_exact, NARROWING_LOSS):
        return held
    fresh = _fresh(exact, typical, width)
    of_fresh = check.accuracy(fresh)
    if width and not is_near(of_fresh, of_exact, WIDEST_LOSS if width == WIDTHS[-1] else NARROWING_LOSS):
        fresh = _fresh(exact, typical, None)
        of_fresh = check.accuracy(fresh)
    return held if held and is_near(of_held, of_fresh, RENEWAL_GAIN) else fresh


def _fresh(exact: Solution, typical: Floats, width: int | None) -> Head:
    frame = Head(exact.weight[:0], np.zeros(0))
    if width:
        frame = replace(frame, projection=_projection(exact, width), centre=exact.centre)
        frame = replace(frame, reach=1.25 * float(np.abs(frame.narrowed(typical)).max()))
    weight, _ = _closest(exact, frame)
    largest = np.abs(weight).max()
    within = np.mean(np.einsum("cd,cd->c", exact.weight @ exact.covariance, exact.weight))
    step = np.sqrt(12 * ROUNDING_NOISE * within / (frame.narrowed(typical).var(axis=0).sum() + 1e-12))
    step = np.clip(step, largest / LARGEST_CODE, largest / 8) + 1e-12
    return _on_grid(exact, replace(frame, step=float(np.float32(step))), weight[:0])


def _projection(exact: Solution, width: int) -> Floats:
    """Onto the whitened direction of the average photo, and those in which the classes' weights differ most."""
    root = np.linalg.cholesky(exact.covariance)
    whitened = exact.weight @ root
    average = scipy.linalg.solve_triangular(root, exact.centre, lower=True)
    strongest = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1]
    directions = np.linalg.qr(np.column_stack([average, strongest[:, : width - 1]]))[0]
    # A rotation spreads the few strong directions over all the outputs, which share one int8 grid.
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
    projection = scipy.linalg.solve_triangular(root.T, directions @ rotation).T
    steps = np.abs(projection).max(axis=1, keepdims=True) / 127
    return np.asarray(np.round(projection / steps) * steps)


def _closest(exact: Solution, frame: Head) -> tuple[Floats, Floats]:
    """The unrounded weights on the narrowed features, and the logits that they give the average photo."""
    if not len(frame.projection):
        return exact.weight, exact.weight @ exact.centre
    across = exact.covariance @ frame.projection.T
    covariance = frame.projection @ across
    weight = np.linalg.solve(covariance, ((exact.weight + exact.shared) @ across).T).T
    # Narrowing shortens some classes more than others, and they are ranked by angle.
    weight /= np.sqrt(np.einsum("cd,cd->c", weight @ covariance, weight))[:, None] + 1e-12
    present = exact.weight.any(axis=1, keepdims=True)
    weight = present * (weight - weight.mean(axis=0, where=present))
    return weight, weight @ (frame.projection @ exact.centre)


def _on_grid(exact: Solution, frame: Head, before: Floats) -> Head:
    closest, average = _closest(exact, frame)
    wanted = np.clip(closest / frame.step, -127, 127)
    codes, old = np.round(wanted), np.round(before[: len(wanted)] / frame.step)
    known = slice(len(old))
    codes[known] = np.where(np.abs(wanted[known] - old) < HOLD, old, codes[known])
    weight = codes * frame.step
    # The bias makes up for what rounding has taken from the average photo.
    return replace(frame, weight=weight, bias=average - weight @ frame.narrowed(exact.centre), scale=1.0)
