"""Divides a folder of labelled photos for a demo: a base set, a stream to upload, and unseen photos to score on."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ratoon import fingerprints
from ratoon.class_folders import LabelledFile, Skipped
from ratoon.objects import sha256
from ratoon_edge.errors import PhotoError

UNSEEN_SHARE, BASE_SHARE = 0.15, 0.25
# A small class gives at least this many to the base set, so that the first release can pass the gate.
MIN_BASE = 8


@dataclass
class Cast:
    base: list[LabelledFile] = field(default_factory=list)
    stream: list[LabelledFile] = field(default_factory=list)
    unseen: list[LabelledFile] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    labels_by_sha256: dict[str, str] = field(default_factory=dict)


def divide(files: Sequence[LabelledFile], seed: int) -> Cast:
    cast = Cast()
    prints: dict[LabelledFile, bytes | None] = {}
    by_label = defaultdict(list)
    for file in files:
        try:
            photo = file.read()
            if sha256(photo) in cast.labels_by_sha256:
                raise PhotoError("it is a copy of another file")
            prints[file] = fingerprints.fingerprint(photo)
        except PhotoError as error:
            cast.skipped.append(Skipped(file.where, str(error)))
            continue
        cast.labels_by_sha256[sha256(photo)] = file.label
        by_label[file.label].append(file)

    rng = random.Random(seed)
    twins = fingerprints.with_near_duplicates(prints)
    for group in by_label.values():
        rng.shuffle(group)
        # A photo with a near-duplicate would not be unseen.
        unseen = [file for file in group if file not in twins][: round(UNSEEN_SHARE * len(group))]
        rest = [file for file in group if file not in unseen]
        base = max(MIN_BASE, round(BASE_SHARE * len(group)))
        cast.unseen += unseen
        cast.base += rest[:base]
        cast.stream += rest[base:]
    rng.shuffle(cast.stream)
    return cast
