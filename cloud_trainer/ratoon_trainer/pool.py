"""What a strategy learns from. It never holds a holdout photo."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ratoon.batching import chunks
from ratoon.errors import NotFound
from ratoon.objects import Objects, Shelf
from ratoon.settings import Settings
from ratoon_edge.errors import PhotoError
from ratoon_edge.media import Frame, decode

T = TypeVar("T")
R = TypeVar("R")
Targets = NDArray[np.int64]

# Called with a stage, the steps done and the steps in all. It raises when the run has to stop.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True, slots=True)
class Sample:
    photo: str
    target: int
    # Uploaded by a device, and not imported.
    field: bool = False
    # Verified, or corrected, since the previous release.
    fresh: bool = True
    # In the increment that started this run.
    latest: bool = True
    # Only a counted photo has these.
    domain: str | None = None
    modalities: tuple[str, ...] = ()

    @property
    def kind(self) -> int | str:
        """What a model can know or lack as a whole: a class, or for counts a domain."""
        return self.target if self.domain is None else self.domain


@dataclass(frozen=True)
class Photos:
    """Reads photos by hash, and spreads work on them over threads."""

    read: Callable[[str], bytes]
    threads: int = 1
    progress: Progress = lambda stage, done, total: None
    # Has other workers help to run exported files on many photos.
    fan_out: "Callable[[str, Sequence[bytes], Sequence[str], Progress], Iterator[list[NDArray[Any]]]] | None" = None

    @classmethod
    def on(cls, shelf: Shelf, threads: int, progress: Progress) -> Self:
        def read(photo: str) -> bytes:
            try:
                return shelf.get(photo)
            except NotFound as error:
                raise PhotoError(f"a photo is gone: {error}") from error

        return cls(read, threads, progress)

    def pixels(self, photo: str, size: int, modalities: Sequence[str] = ()) -> Frame:
        return decode(self.read(photo), size, size, modalities)

    def map(self, stage: str, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        with ThreadPoolExecutor(self.threads) as threads:
            done = 0
            for chunk in chunks(items, 64 * self.threads):
                self.progress(stage, done, len(items))
                yield from threads.map(work, chunk)
                done += len(chunk)


@dataclass(frozen=True)
class Checkpoints:
    """Where a run's training loop keeps its state, and how often."""

    objects: Objects
    key: str
    seconds: float

    def load(self) -> bytes | None:
        try:
            return self.objects.get(self.key)
        except NotFound:
            return None


@dataclass(frozen=True)
class Pool:
    train: Sequence[Sample]
    calibration: Sequence[Sample]
    # The outputs of a network: one, for counts.
    classes: int
    photos: Photos
    # Where a candidate's parts, and embeddings, are kept.
    shelf: Shelf
    # The `time.monotonic()` by which training has to end.
    deadline: float = math.inf
    checkpoints: Checkpoints | None = None

    def typical(self) -> list[Sample]:
        """A few hundred training photos that cover the classes, to find the range of a head's outputs."""
        return spread(self.train, 256)

    def scaling(self, most: int) -> list[Sample]:
        """Calibration photos, of the classes that a model can have learnt."""
        trained = self.trained()
        return spread([sample for sample in self.calibration if trained[sample.target]], most)

    def trained(self) -> NDArray[np.bool_]:
        """Which classes have training photos."""
        return np.bincount(targets(self.train), minlength=self.classes) > 0

    def kinds(self) -> int:
        return len({sample.kind for sample in self.train})

    def field_weight(self, settings: Settings) -> float:
        """What a field photo counts for: enough to balance the imported ones, up to the setting."""
        field = sum(sample.field for sample in self.train)
        return min(max((len(self.train) - field) / max(field, 1), 1.0), settings.field_weight)

    def phases(self, *costs: float) -> list["Pool"]:
        """This pool once for each phase of a run, each reporting its progress as part of the whole."""

        def phase(before: float, cost: float) -> "Pool":
            def report(stage: str, done: int, total: int) -> None:
                self.photos.progress(stage, round(1000 * (before + cost * done / max(total, 1)) / sum(costs)), 1000)

            return replace(self, photos=replace(self.photos, progress=report))

        return [phase(sum(costs[:index]), cost) for index, cost in enumerate(costs)]


def targets(samples: Sequence[Sample]) -> Targets:
    return np.array([sample.target for sample in samples], np.int64)


def spread(samples: Sequence[Sample], most: int) -> list[Sample]:
    """At most `most` samples, taken in turn from each kind's field photos and its imported ones.

    Within those they come in the order of their hashes, so a growing pool keeps giving much the same ones.
    """
    ordered = sorted(samples, key=lambda sample: (sample.kind, sample.field, sample.photo))
    strata = itertools.groupby(ordered, key=lambda sample: (sample.kind, sample.field))
    turns = [(turn, sample.photo, sample) for _, stratum in strata for turn, sample in enumerate(stratum)]
    return [sample for _, _, sample in sorted(turns, key=lambda entry: entry[:2])[:most]]
