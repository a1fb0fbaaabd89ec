"""Keeps the encoder, and solves the head in closed form from the statistics of all the training photos.

Only photos that were added, relabelled or taken out since the previous release are touched, and the result
is the same as one fit on all that remain.
"""

from collections.abc import Sequence

import numpy as np

from ratoon.settings import Settings
from ratoon_trainer.candidate import Arrays, Candidate, Spec
from ratoon_trainer.embeddings import SHARD_ROWS, Embeddings
from ratoon_trainer.lda import Statistics
from ratoon_trainer.pool import Pool, Sample, chunks, spread, targets
from ratoon_trainer.task import Task

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
# Scores are scaled on calibration photos; with fewer than the minimum, training photos have to do.
MIN_SCALING_PHOTOS, MAX_SCALING_PHOTOS = 20, 2000


class Refit:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        spec = Spec.wanted(self.settings, previous.spec.backbone if previous else BACKBONE)
        if previous is None or previous.spec != spec:
            from ratoon_trainer import network
            from ratoon_trainer.export.convert import export_encoder

            previous = export_encoder(network.starting_point(previous, spec, self.settings), spec, pool)
        return refit(previous, pool, task)


def refit(candidate: Candidate, pool: Pool, task: Task) -> Candidate:
    embeddings = Embeddings(candidate, pool.photos)
    statistics, members = Statistics.empty(embeddings.width), []
    if "statistics" in candidate.parts:
        statistics, members = (Statistics(**candidate.arrays("statistics")), _unpack(candidate.arrays("members")))
    statistics.grow(pool.classes)
    for sign, changed in ((1, _without(pool.train, members)), (-1, _without(members, pool.train))):
        embeddings.ensure(changed)
        for chunk in chunks(changed, SHARD_ROWS):
            statistics.add(embeddings.of(chunk), targets(chunk), sign)

    enough = len(pool.calibration) >= MIN_SCALING_PHOTOS
    scaling = spread(pool.calibration if enough else pool.train, MAX_SCALING_PHOTOS)
    weight, bias = task.solve(statistics, embeddings.of(scaling), targets(scaling))
    head = task.head(weight, bias, embeddings.of(pool.typical()), pool.trained())
    return candidate.with_parts(head=head, statistics=vars(statistics), members=_pack(pool.train))


def _without(samples: Sequence[Sample], others: Sequence[Sample]) -> list[Sample]:
    known = {(sample.photo, sample.target) for sample in others}
    return [sample for sample in samples if (sample.photo, sample.target) not in known]


def _pack(samples: Sequence[Sample]) -> Arrays:
    hashes = np.frombuffer(bytes.fromhex("".join(sample.photo for sample in samples)), np.uint8)
    return {"photos": hashes.reshape(-1, 32), "targets": targets(samples)}


def _unpack(arrays: Arrays) -> list[Sample]:
    return [
        Sample(bytes(row).hex(), int(target)) for row, target in zip(arrays["photos"], arrays["targets"], strict=True)
    ]
