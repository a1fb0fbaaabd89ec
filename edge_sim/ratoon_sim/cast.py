"""Divides a folder of labelled photos for a demo: a base set, a stream to upload, and unseen photos to score on."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

from ratoon.importing.entries import Skipped
from ratoon.survey import LabelledFile, Survey

UNSEEN_SHARE, BASE_SHARE = 0.15, 0.25
# The base set is at least this large, in all and for each class, so that the first release can pass the gate.
MIN_BASE, MIN_BASE_OF_CLASS = 50, 8


@dataclass
class Cast:
    base: list[LabelledFile] = field(default_factory=list)
    stream: list[LabelledFile] = field(default_factory=list)
    unseen: list[LabelledFile] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def divide(survey: Survey, seed: int) -> Cast:
    cast = Cast(skipped=survey.skipped)
    by_label = defaultdict(list)
    for file in survey.hashes:
        by_label[file.label].append(file)

    rng = random.Random(seed)
    for group in by_label.values():
        rng.shuffle(group)
        # A photo with a near-duplicate would not be unseen.
        unseen = [file for file in group if file not in survey.twins][: round(UNSEEN_SHARE * len(group))]
        rest = [file for file in group if file not in unseen]
        base = max(MIN_BASE // len(by_label), MIN_BASE_OF_CLASS, round(BASE_SHARE * len(group)))
        cast.unseen += unseen
        cast.base += rest[:base]
        cast.stream += rest[base:]
    rng.shuffle(cast.stream)
    return cast


def by_plant(survey: Survey, seed: int) -> Cast:
    """For counts. Whole plants are unseen; the others' frames are dealt at random."""
    rng, plants = random.Random(seed), survey.plants()
    rng.shuffle(plants)
    unseen = max(round(UNSEEN_SHARE * len(plants)), 1)
    rest = [file for plant in plants[unseen:] for file in plant]
    rng.shuffle(rest)
    base = max(MIN_BASE, round(BASE_SHARE * len(survey.hashes)))
    return Cast(rest[:base], rest[base:], [file for plant in plants[:unseen] for file in plant], survey.skipped)
