"""Scores uploads with the teacher, and sends each to its tier.

The teacher's head is solved on training photos that an expert or the operator verified. What was accepted
automatically is left out, or the teacher would come to confirm itself.
"""

import copy
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from sqlalchemy import select, update

from ratoon import jobs, projects, readiness, scorers, triage
from ratoon.jobs import Claim
from ratoon.settings import Settings
from ratoon.stores import Stores
from ratoon.tables import Job, Observation, Project, Split, State
from ratoon.tiers import MIN_REFERENCES
from ratoon.triage import Score
from ratoon_trainer.candidate import Head
from ratoon_trainer.classifying import lda
from ratoon_trainer.classifying.scaling import calibrate
from ratoon_trainer.pool import Photos, Pool, Progress, Sample, spread, targets

# Uploads in one job, and seconds that it may spend on reference photos that the teacher has not seen yet.
BATCH, REFERENCE_SECONDS = 2000, 120
SUGGESTIONS, FOLDS = 5, 5
MIN_SCALING_PHOTOS, MAX_SCALING_PHOTOS = 20, 1000
# An upload is novel if it resembles its best class less than nearly every reference photo does its own.
NOVEL_QUANTILE, NOVEL_SHARE = 0.01, 0.8
# A verified label is flagged if the teacher gives it under the first, and another over the second.
DOUBTED, SURE = 0.05, 0.8


class Verified(NamedTuple):
    id: int
    photo: str
    taxon: int
    split: str


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        project = session.get_one(Project, session.get_one(Job, claim.job_id).project_id)
    teacher = scorers.identify(project.settings)
    with stores.database.write() as session:
        locked = projects.find(session, project.name, lock=True)
        jobs.held(session, claim)
        scorers.adopt(session, locked, teacher)

    with stores.database.read() as session:
        query = select(Observation.id, Observation.sha256, Observation.taxon_id, Observation.split).where(
            readiness.trainable(session, project),
            Observation.verified_by != "auto",
            Observation.split.in_((Split.TRAIN, Split.CALIBRATION)),
            # One that is about to be scored must not vouch for itself.
            Observation.scored_with.is_not(None) | Observation.contributor_id.is_(None),
        )
        verified = [Verified._make(row) for row in session.execute(query)]
        references = Counter(one.taxon for one in verified if one.split == Split.TRAIN)
        waiting = select(Observation.id, Observation.sha256).where(triage.unscored(project, references.total()))
        uploads = {id: photo for id, photo in session.execute(waiting.order_by(Observation.id).limit(BATCH))}  # noqa: C416

    scores, doubted = dict.fromkeys(uploads, Score([], False)), None
    if uploads and len(references) >= 2:
        photos = Photos.on(stores.photos(project.name), stores.config.threads, progress)
        pool = Pool([], [], len(references), photos, stores.models(project.name))
        found, doubted = _score(project.settings, pool, verified, sorted(references), list(uploads.values()))
        scores = dict(zip(uploads, found, strict=True))

    has_same_weights = scorers.identify(project.settings) == teacher
    with stores.database.write() as session:
        project = projects.find(session, project.name, lock=True)
        job = jobs.held(session, claim)
        if not (has_same_weights and teacher.is_named_by(project.settings)):
            # The teacher changed meanwhile. With no basis in this result, the sweep queues another job.
            return jobs.finish(job, {"went": {}}, stores.clock())
        if doubted is not None:
            own = update(Observation).where(Observation.project_id == project.id)
            session.execute(own.where(Observation.flagged).values(flagged=False))
            unconfirmed = own.where(Observation.state == State.VERIFIED, ~Observation.confirmed)
            session.execute(unconfirmed.where(Observation.id.in_(doubted[:BATCH])).values(flagged=True))
        triage.find_confusions(session, project, len(references))
        before = triage.basis(project)
        went = triage.apply(session, project, scores, references, stores.clock())
        return jobs.finish(job, {"went": went, "basis": before}, stores.clock())


def _score(
    settings: Settings, pool: Pool, verified: Sequence[Verified], taxa: list[int], uploads: list[str]
) -> tuple[list[Score], list[int]]:
    """Each upload's score, and the verified observations whose label the teacher strongly doubts."""
    from ratoon_trainer.classifying.teacher import Teacher

    teacher, index = Teacher(settings, pool), {taxon: position for position, taxon in enumerate(taxa)}
    embeddings, deadline = teacher.embeddings, time.monotonic() + REFERENCE_SECONDS

    def seen(split: Split, most: int) -> list[Sample]:
        samples = [Sample(one.photo, index[one.taxon]) for one in verified if one.split == split and one.taxon in index]
        return teacher.see(spread(samples, most), deadline)

    train, calibration = seen(Split.TRAIN, settings.teacher_photos), seen(Split.CALIBRATION, MAX_SCALING_PHOTOS)
    statistics, features = lda.Statistics.empty(embeddings.width).with_classes(len(taxa)), embeddings.of(train)
    statistics.add(features, targets(train))
    scaling = calibration if len(calibration) >= MIN_SCALING_PHOTOS else train[:MAX_SCALING_PHOTOS]
    head = Head(lda.solve(statistics).weight, np.zeros(len(taxa)))
    head = calibrate(head, embeddings.of(scaling), targets(scaling))

    ids, doubted, peaks = {one.photo: one.id for one in verified}, [], []
    # A head leans towards its own photos, so each is judged by one that was solved without it.
    for rows in (np.arange(fold, len(train), FOLDS) for fold in range(min(FOLDS, len(train)))):
        truth, others = targets([train[row] for row in rows]), copy.deepcopy(statistics)
        others.add(features[rows], truth, -1)
        logits = replace(head, weight=lda.solve(others).weight).outputs(features[rows])
        chances = scipy.special.softmax(logits, axis=1)
        is_doubted = (chances[np.arange(len(rows)), truth] < DOUBTED) & (chances.max(axis=1) > SURE)
        doubted += [ids[train[row].photo] for row in rows[is_doubted & (others.counts[truth] >= MIN_REFERENCES)]]
        peaks.append(logits.max(axis=1))
    familiar = NOVEL_SHARE * np.quantile(np.concatenate(peaks), NOVEL_QUANTILE)

    scores = []
    for logits in head.outputs(embeddings.of([Sample(photo, 0) for photo in uploads])):
        chances = scipy.special.softmax(logits)
        best = [[taxa[one], round(float(chances[one]), 4)] for one in np.argsort(-chances)[:SUGGESTIONS]]
        scores.append(Score(best, bool(logits.max() < familiar)))
    return scores, doubted
