"""Paper 1's division of each class (section 3.2): evaluation photos, a base set, and increments while photos last."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from ratoon.errors import Invalid
from ratoon.survey import LabelledFile, Survey
from ratoon_trainer import metrics
from ratoon_trainer.pool import Photos
from ratoon_trainer.scoring import ask


class Protocol(BaseModel):
    base_photos: int = Field(20, ge=1)
    evaluation_photos: int = Field(5, ge=1)
    increments: int = Field(9, ge=0)
    increment_photos: int = Field(10, ge=1)

    def divide(self, survey: Survey, seed: int) -> "Division":
        return divide(survey, self, seed)


class Photo(NamedTuple):
    sha256: str
    path: str
    target: int
    # 0 is the base set. Photos beyond the schedule come one after its last; only the full-data baseline sees them.
    increment: int
    # Only for counts.
    domain: str | None = None
    modalities: tuple[tuple[str, Path], ...] = ()

    def read(self) -> bytes:
        return LabelledFile(Path(self.path), "", modalities=self.modalities).read()


@dataclass(frozen=True)
class Division:
    labels: list[str]
    train: list[Photo]
    evaluation: list[Photo]
    increments: int
    # Classes with too few photos, and how many each has.
    left_out: dict[str, int]
    # Where each increment is a task, their names.
    tasks: Sequence[str] = ()

    def scored(self, increment: int) -> list[Photo]:
        return [photo for photo in self.evaluation if photo.increment <= increment]

    def classes(self, increment: int) -> list[str]:
        """Those that have arrived by then."""
        return self.labels[: 1 + max(photo.target for photo in self.scored(increment))]

    def score(self, artifact: bytes, photos: Photos, increment: int) -> dict[str, Any]:
        """The fields of a `Step` that say what the file answered."""
        truth = np.array([photo.target for photo in self.scored(increment)])
        (answers,) = ask([artifact], photos, [photo.sha256 for photo in self.scored(increment)])
        accuracy = metrics.accuracy(answers.ranked, truth)
        return {"accuracy": accuracy, "answered": answers.best.tolist(), "right": (answers.best == truth).tolist()}


def divide(survey: Survey, protocol: Protocol, seed: int) -> Division:
    by_label: dict[str, list[LabelledFile]] = defaultdict(list)
    for file in survey.hashes:
        by_label[file.label].append(file)
    needed = protocol.base_photos + protocol.evaluation_photos
    labels = sorted(label for label, files in by_label.items() if len(files) >= needed)
    if len(labels) < 2:
        raise Invalid(f"an experiment needs 2 classes of {needed} photos; lower --base-photos or --evaluation-photos")

    for label in labels:
        random.Random(f"{seed}/{label}").shuffle(by_label[label])
    scored = {file for label in labels for file in by_label[label][: protocol.evaluation_photos]}
    train, evaluation = [], []
    for target, label in enumerate(labels):
        files = by_label[label]
        evaluation += [Photo(survey.hashes[f], str(f.path), target, 0) for f in files if f in scored]
        # Training on a near-duplicate of an evaluation photo would be training on that photo.
        unseen = [file for file in files if file not in scored and not scored & survey.twins.get(file, set())]
        train += _scheduled(survey, unseen, target, protocol)
    last = min(protocol.increments, max(photo.increment for photo in train))
    left_out = {label: len(files) for label, files in sorted(by_label.items()) if len(files) < needed}
    return Division(labels, train, evaluation, last, left_out)


def _scheduled(survey: Survey, files: Sequence[LabelledFile], target: int, protocol: Protocol) -> list[Photo]:
    def increment(position: int) -> int:
        return min(max(1 + (position - protocol.base_photos) // protocol.increment_photos, 0), protocol.increments + 1)

    return [Photo(survey.hashes[f], str(f.path), target, increment(position)) for position, f in enumerate(files)]
