"""Turns an exact head into one that is small, and that changes few bytes from release to release.

At many classes a fixed projection narrows the features first. Weights lie on a grid, and keep their value
until they have moved most of a step. Projection and grid are kept for as long as new ones would gain
little.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ratoon_trainer.candidate import Floats, Head
from ratoon_trainer.lda import Solution

WIDTHS = (256, 384, 512, 640)
# Without photos to choose by.
BLIND_WIDTH = 512
# Under the half point that is promised, since the photos that measure it are only a sample.
TOLERANCE = 0.003
# Full width doubles the file and its patches, so the widest projection is given up only when it loses this much.
WORST_LOSS = 0.01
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
    accuracy, tolerance = check.accuracy, max(TOLERANCE, 1.5 / check.photos)
    best = accuracy(Head(exact.weight, np.zeros(classes)))
    kept = accuracy(held) if held else 0.0
    if held and kept >= best - tolerance:
        return held
    for head in _fresh(exact, typical, widths):
        is_widest = len(head.projection) == WIDTHS[-1]
        if (fresh := accuracy(head)) >= best - max(tolerance, WORST_LOSS * is_widest):
            break
    return held if held and kept >= fresh - tolerance else head


def _fresh(exact: Solution, typical: Floats, widths: list[int]) -> Iterator[Head]:
    """Narrowest first, and lastly at full width."""
    empty = Head(exact.weight[:0], np.zeros(0))
    frames = _projections(exact, typical, empty, widths) if widths else iter(())
    for frame in itertools.chain(frames, [empty]):
        weight, _ = _closest(exact, frame)
        within = np.mean(np.einsum("cd,cd->c", exact.weight @ exact.covariance, exact.weight))
        step = np.sqrt(12 * ROUNDING_NOISE * within / (frame.narrowed(typical).var(axis=0).sum() + 1e-12))
        step = np.clip(step, np.abs(weight).max() / LARGEST_CODE, np.abs(weight).max() / 8) + 1e-12
        yield _on_grid(exact, replace(frame, step=float(np.float32(step))), weight[:0])


def _projections(exact: Solution, typical: Floats, empty: Head, widths: list[int]) -> Iterator[Head]:
    """Onto the whitened directions of the average photo, and in which the classes' weights differ most."""
    root = np.linalg.cholesky(exact.covariance)
    whitened = exact.weight @ root
    average = scipy.linalg.solve_triangular(root, exact.centre, lower=True)
    strongest = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1]
    directions = np.linalg.qr(np.column_stack([average, strongest[:, : widths[-1] - 1]]))[0]
    for width in widths:
        # A rotation spreads the few strong directions over all the outputs, which share one int8 grid.
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
        projection = scipy.linalg.solve_triangular(root.T, directions[:, :width] @ rotation).T
        steps = np.abs(projection).max(axis=1, keepdims=True) / 127
        frame = replace(empty, projection=np.round(projection / steps) * steps, centre=exact.centre)
        yield replace(frame, reach=1.25 * float(np.abs(frame.narrowed(typical)).max()))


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
