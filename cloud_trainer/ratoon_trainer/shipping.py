"""Turns an exact head into one that is small, and that changes few bytes from release to release.

At many classes a fixed projection narrows the features first. Weights lie on a grid, and keep their value
until they have moved most of a step. Projection and grid are kept for as long as the head that they give
stays within half a point of the exact one.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ratoon_trainer.candidate import Floats, Head
from ratoon_trainer.lda import Solution

WIDTHS = (256, 384, 512, 768)
# Without photos to choose by.
BLIND_WIDTH = 512
# Under the half point that is promised, since the photos that measure it are only a sample.
TOLERANCE = 0.003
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
    widths = [width for width in WIDTHS if width * (full + classes) < 0.8 * full * classes]
    held = None
    # A full-width head is not kept once the classes have grown enough for a projection to pay.
    if previous and previous.step and (len(previous.projection) or not widths or len(previous.bias) == classes):
        held = _on_grid(exact, previous, previous.weight)
    if check is None:
        if held and not len(held.projection) and np.abs(exact.weight).max() < 127 * held.step:
            return held
        return next(_fresh(exact, typical, [width for width in widths if width >= BLIND_WIDTH]))
    # One photo can always fall either way.
    accuracy = check.accuracy
    bar = accuracy(Head(exact.weight, np.zeros(classes))) - max(TOLERANCE, 1.5 / check.photos)
    if held and accuracy(held) >= bar:
        return held
    for head in _fresh(exact, typical, widths):
        if accuracy(head) >= bar:
            break
    return head


def _fresh(exact: Solution, typical: Floats, widths: list[int]) -> Iterator[Head]:
    """Narrowest first, and lastly at full width."""
    empty = Head(exact.weight[:0], np.zeros(0))
    frames = _projections(exact, typical, empty, widths) if widths else iter(())
    for frame in itertools.chain(frames, [empty]):
        weight = _closest(exact, frame)
        within = np.mean(np.einsum("cd,cd->c", exact.weight @ exact.covariance, exact.weight))
        step = np.sqrt(12 * ROUNDING_NOISE * within / (frame.narrowed(typical).var(axis=0).sum() + 1e-12))
        step = np.clip(step, np.abs(weight).max() / LARGEST_CODE, np.abs(weight).max() / 8) + 1e-12
        yield _on_grid(exact, replace(frame, step=float(np.float32(step))), weight[:0])


def _projections(exact: Solution, typical: Floats, empty: Head, widths: list[int]) -> Iterator[Head]:
    """Onto the whitened directions in which the classes' weights differ most."""
    root = np.linalg.cholesky(exact.covariance)
    whitened = exact.weight @ root
    directions = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1]
    for width in widths:
        # A rotation spreads the few strong directions over all the outputs, which share one int8 grid.
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
        projection = scipy.linalg.solve_triangular(root.T, directions[:, :width] @ rotation).T
        steps = np.abs(projection).max(axis=1, keepdims=True) / 127
        frame = replace(empty, projection=np.round(projection / steps) * steps, centre=exact.centre)
        yield replace(frame, reach=1.25 * float(np.abs(frame.narrowed(typical)).max()))


def _closest(exact: Solution, frame: Head) -> Floats:
    """The weights on the narrowed features whose logits are nearest the exact ones."""
    if not len(frame.projection):
        return exact.weight
    shared = exact.covariance @ frame.projection.T
    return np.asarray(np.linalg.solve(frame.projection @ shared, (exact.weight @ shared).T).T)


def _on_grid(exact: Solution, frame: Head, before: Floats) -> Head:
    wanted = np.clip(_closest(exact, frame) / frame.step, -127, 127)
    codes, old = np.round(wanted), np.round(before[: len(wanted)] / frame.step)
    known = slice(len(old))
    codes[known] = np.where(np.abs(wanted[known] - old) < HOLD, old, codes[known])
    weight = codes * frame.step
    # The bias makes up for what narrowing and rounding have taken from the average photo.
    bias = exact.weight @ exact.centre - weight @ frame.narrowed(exact.centre)
    return replace(frame, weight=weight, bias=bias, scale=1.0)
