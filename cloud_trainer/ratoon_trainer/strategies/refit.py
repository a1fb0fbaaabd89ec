"""Keeps the encoder, and solves the head in closed form from the statistics of all the training photos.

Only photos that were added, relabelled or taken out since the previous release are touched, and the result
is the same as one fit on all that remain.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ratoon.settings import Settings
from ratoon_trainer import shipping
from ratoon_trainer.candidate import Candidate, Head, Spec, pack_samples, unpack_samples
from ratoon_trainer.embeddings import SHARD_ROWS, Embeddings, exported_embeddings
from ratoon_trainer.lda import Statistics
from ratoon_trainer.pool import Pool, Sample, chunks, targets
from ratoon_trainer.strategies import Strategy
from ratoon_trainer.task import MAX_SCALING_PHOTOS, MIN_SCALING_PHOTOS, Task

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
IMAGE_SIZE = 256
# Calibration photos also choose the head's width and grid.
MAX_CALIBRATION_PHOTOS = 5000
PARTS = ("spec", "weights", "encoder", "head", "imported", "field", "adapted_on")


class Refit(Strategy):
    def spec(self, previous: Candidate | None) -> Spec:
        """What the settings leave open stays as it was released."""
        released = previous.spec if previous else Spec(BACKBONE, IMAGE_SIZE)
        return Spec.wanted(self.settings, released.backbone, released.image_size)

    def keeps(self, previous: Candidate) -> bool:
        return previous.spec == self.spec(previous)

    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        if previous is None or not self.keeps(previous):
            from ratoon_trainer import network
            from ratoon_trainer.export.convert import export_encoder

            spec = self.spec(previous)
            previous = export_encoder(network.starting_point(previous, spec, self.settings), spec, pool)
        # What a gradient strategy kept is stale once the head has been solved anew.
        parts = {name: part for name, part in previous.parts.items() if name in PARTS}
        return refit(replace(previous, parts=parts), pool, task, self.settings)


def refit(candidate: Candidate, pool: Pool, task: Task, settings: Settings) -> Candidate:
    embeddings = exported_embeddings(candidate, pool.photos)
    embeddings.ensure(pool.train)
    # The two sources are summed apart, because the weight between them changes as field photos arrive.
    statistics = Statistics.empty(embeddings.width).with_classes(pool.classes)
    for source, field, weight in (("imported", False, 1.0), ("field", True, pool.field_weight(settings))):
        samples = [sample for sample in pool.train if sample.field == field]
        if samples or source in candidate.parts:
            candidate, sums = _brought_up_to_date(candidate, source, samples, embeddings, pool.classes)
            statistics.include(sums, weight)

    return candidate.with_parts(head=_head(candidate, statistics, embeddings, pool, task, settings))


def _head(
    candidate: Candidate, statistics: Statistics, embeddings: Embeddings, pool: Pool, task: Task, settings: Settings
) -> Head:
    trained, exact = pool.trained(), task.solve(statistics)
    unseen = pool.scaling(MAX_CALIBRATION_PHOTOS)
    is_enough = len(unseen) >= MIN_SCALING_PHOTOS
    checking = unseen if is_enough else pool.typical()
    features, truth, typical = embeddings.of(checking), targets(checking), embeddings.of(pool.typical())

    def accuracy(head: Head) -> float:
        return float(task.right(head.outputs(features), truth).mean())

    if settings.precision == "fp16":
        head = Head(exact.weight, np.zeros(pool.classes))
    else:
        previous = candidate.head if "head" in candidate.parts else None
        head = shipping.ship(exact, typical, previous, shipping.Check(accuracy, len(truth)) if is_enough else None)
    head = task.calibrate(head, features[:MAX_SCALING_PHOTOS], truth[:MAX_SCALING_PHOTOS])
    return task.finish(head, typical, trained, statistics.means())


def _brought_up_to_date(
    candidate: Candidate, source: str, samples: Sequence[Sample], embeddings: Embeddings, classes: int
) -> tuple[Candidate, Statistics]:
    statistics, members = Statistics.empty(embeddings.width), []
    if source in candidate.parts:
        stored = candidate.arrays(source)
        statistics, members = Statistics.unpack(stored), unpack_samples(stored)
    removed, added = _without(members, samples), _without(samples, members)
    if not all(sample in embeddings for sample in removed):
        # An erased photo cannot be subtracted, so the sums are made anew.
        statistics, removed, added = Statistics.empty(embeddings.width), [], list(samples)
        candidate = replace(candidate, parts={name: part for name, part in candidate.parts.items() if name != source})
    for chunk in chunks(removed, SHARD_ROWS):
        statistics.add(embeddings.of(chunk), targets(chunk), -1)
    statistics = statistics.with_classes(classes)
    for chunk in chunks(added, SHARD_ROWS):
        statistics.add(embeddings.of(chunk), targets(chunk))
    if removed or added:
        candidate = candidate.with_parts(**{source: statistics.pack() | pack_samples(samples)})
    return candidate, statistics


def _without(samples: Sequence[Sample], others: Sequence[Sample]) -> list[Sample]:
    known = {(sample.photo, sample.target) for sample in others}
    return [sample for sample in samples if (sample.photo, sample.target) not in known]
