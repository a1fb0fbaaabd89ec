"""What a strategy learns from. It never holds a holdout photo."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ratoon.objects import Shelf
from ratoon_edge.photo import Pixels, decode

T = TypeVar("T")
R = TypeVar("R")

# Called with a stage, the steps done and the steps in all. It raises when the run has to stop.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True, slots=True)
class Sample:
    photo: str
    target: int
    # Verified, or corrected, since the previous release.
    fresh: bool = True


@dataclass(frozen=True)
class Photos:
    """Reads photos by hash, and spreads work on them over threads."""

    read: Callable[[str], bytes]
    threads: int = 1
    progress: Progress = lambda stage, done, total: None

    def pixels(self, photo: str, size: int) -> Pixels:
        return decode(self.read(photo), size, size)

    def map(self, stage: str, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        with ThreadPoolExecutor(self.threads) as threads:
            done = 0
            for chunk in chunks(items, 64 * self.threads):
                self.progress(stage, done, len(items))
                yield from threads.map(work, chunk)
                done += len(chunk)


@dataclass(frozen=True)
class Pool:
    train: Sequence[Sample]
    calibration: Sequence[Sample]
    classes: int
    photos: Photos
    # Where a candidate's parts, and embeddings, are kept.
    shelf: Shelf

    def typical(self) -> list[Sample]:
        """A few hundred training photos that cover the classes, to find the range of a head's outputs."""
        return spread(self.train, 256)

    def trained(self) -> NDArray[np.bool_]:
        """Which classes have training photos."""
        return np.bincount(targets(self.train), minlength=self.classes) > 0


def targets(samples: Sequence[Sample]) -> NDArray[np.int64]:
    return np.array([sample.target for sample in samples], np.int64)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def spread(samples: Sequence[Sample], most: int) -> list[Sample]:
    """At most `most` samples, taken from each class in turn; within a class, in the order of their hashes."""
    by_class = itertools.groupby(sorted(samples, key=lambda s: (s.target, s.photo)), key=lambda s: s.target)
    turns = [(turn, sample.photo, sample) for _, group in by_class for turn, sample in enumerate(group)]
    return [sample for _, _, sample in sorted(turns, key=lambda entry: entry[:2])[:most]]
