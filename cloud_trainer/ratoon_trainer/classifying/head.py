"""Solves a classifier's head from the statistics of all the training photos.

Only photos that were added, relabelled or taken out since the previous release are touched, and the result
is the same as one fit on all that remain.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ratoon.batching import chunks
from ratoon.settings import Settings
from ratoon_trainer.candidate import Candidate, Head, pack_samples, unpack_samples
from ratoon_trainer.classifying import lda, shipping
from ratoon_trainer.classifying.lda import Statistics
from ratoon_trainer.classifying.scaling import MAX_SCALING_PHOTOS, MIN_SCALING_PHOTOS, calibrate, finish
from ratoon_trainer.embeddings import SHARD_ROWS, Embeddings
from ratoon_trainer.pool import Pool, Sample, targets

# Calibration photos also choose the head's width and grid.
MAX_CALIBRATION_PHOTOS = 5000


def solve(candidate: Candidate, embeddings: Embeddings, pool: Pool, settings: Settings) -> Candidate:
    embeddings.ensure(pool.train)
    # The two sources are summed apart, because the weight between them changes as field photos arrive.
    statistics = Statistics.empty(embeddings.width).with_classes(pool.classes)
    for source, field, weight in (("imported", False, 1.0), ("field", True, pool.field_weight(settings))):
        samples = [sample for sample in pool.train if sample.field == field]
        if samples or source in candidate.parts:
            candidate, sums = _brought_up_to_date(candidate, source, samples, embeddings, pool.classes)
            statistics.include(sums, weight)

    return candidate.with_parts(head=_head(candidate, statistics, embeddings, pool, settings))


def _head(candidate: Candidate, statistics: Statistics, embeddings: Embeddings, pool: Pool, settings: Settings) -> Head:
    trained, exact = pool.trained(), lda.solve(statistics)
    unseen = pool.scaling(MAX_CALIBRATION_PHOTOS)
    is_enough = len(unseen) >= MIN_SCALING_PHOTOS
    checking = unseen if is_enough else pool.typical()
    features, truth, typical = embeddings.of(checking), targets(checking), embeddings.of(pool.typical())

    def accuracy(head: Head) -> float:
        return float((head.outputs(features).argmax(axis=1) == truth).mean())

    if settings.precision == "fp16":
        head = Head(exact.weight, np.zeros(pool.classes))
    else:
        previous = candidate.head if "head" in candidate.parts else None
        head = shipping.ship(exact, typical, previous, shipping.Check(accuracy, len(truth)) if is_enough else None)
    head = calibrate(head, features[:MAX_SCALING_PHOTOS], truth[:MAX_SCALING_PHOTOS])
    return finish(head, typical, trained, statistics.means())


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
