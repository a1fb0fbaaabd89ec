"""Shortlists, calibration and unknown plants, through the live service with its default splits.

    python benchmarks/answers.py PHOTOS [SPLITS]

The first 30% of each class, by hash, are only ever scored. Each split leaves 20 other species out, and imports
the rest of the photos in an order of its own, which decides the calibration photos. It releases three models: a
deliberately weak one, the first refit, and the deep run that follows.

Plain softmax is the same head before it is scaled. Its shortlist runs until the scores add up to 95%. For unknown
plants it is given the better of its scaled and unscaled top scores, with a threshold fitted just as ours is.
"""

import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import scipy.special
from sqlalchemy import select

from ratoon import projects, releases, survey
from ratoon.importing import importer
from ratoon.stores import Stores
from ratoon.tables import Observation, Split
from ratoon_cli.scratch import scratch_home
from ratoon_cli.terminal import note, print_table, progress
from ratoon_edge.answers import TINY
from ratoon_edge.model import Model
from ratoon_edge.photo import decode
from ratoon_trainer import metrics
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.classifying import thresholds
from ratoon_trainer.execution import train_now
from ratoon_trainer.strategies.refit import IMAGE_SIZE

SCORED, LEFT_OUT = 0.3, 20
MODELS = {"weak": {"image_size": 64}, "refit": {"image_size": IMAGE_SIZE}, "deep": {"strategy": "deep"}}


def divide(found):
    by_label = defaultdict(list)
    for file in sorted(found.hashes, key=found.hashes.get):
        by_label[file.label].append(file)
    scored = [file for files in by_label.values() for file in files[: round(SCORED * len(files))]]
    barred = set(scored).union(*(found.twins.get(file, ()) for file in scored))
    return scored, [file for file in found.hashes if file not in barred]


def measure(stores, scored):
    with stores.database.read() as session:
        release = releases.find(session, projects.find(session, "p"))
        hashes = session.scalars(select(Observation.sha256).where(Observation.split == Split.CALIBRATION)).all()
    model, scale = (
        Model(stores.models("p").get(release.sha256)),
        Candidate(stores.models("p"), release.parts).head.scale,
    )

    def run(photos):
        return np.array([model.probabilities(decode(photo, model.width, model.height)) for photo in photos])

    def unscaled(scores):
        return scipy.special.softmax(np.log(np.maximum(scores, TINY)) / scale, axis=1)

    scores, calibration = run(file.read() for file in scored), run(map(stores.photos("p").get, hashes))
    answers = [model.rules.answer([one]) for one in scores]
    known = np.array([file.label in model.labels for file in scored])
    truth = np.array([model.labels.index(file.label) for file in scored if file.label in model.labels])
    ours, plain = scores[known], unscaled(scores[known])
    right, place = ours.argmax(axis=1) == truth, (np.argsort(-ours, kind="stable") == truth[:, None]).argmax(axis=1)
    sizes = np.array([len(one.candidates) for one in answers])[known]
    plain_sizes = 1 + (np.cumsum(-np.sort(-plain), axis=1) < 0.95).sum(axis=1)
    rejected = np.array([one.kind == "unknown" for one in answers])
    by_top_score = [
        form(scores).max(axis=1) < thresholds.from_scores(*[form(calibration).max(axis=1)] * 2).unknown
        for form in (np.asarray, unscaled)
    ]
    plainly = max(by_top_score, key=lambda mask: mask[~known].mean() - mask[known].mean())

    def figures(sizes, confidence, rejected):
        error = metrics.calibration_error(confidence.max(axis=1), right)
        return [
            right.mean(),
            (place < sizes).mean(),
            sizes.mean(),
            error,
            rejected[~known].mean(),
            rejected[known].mean(),
        ]

    note(f"{known.sum()} known, {(~known).sum()} unknown and {len(hashes)} calibration photos")
    return {"": figures(sizes, ours, rejected), ", plain softmax": figures(plain_sizes, plain, plainly)}


def main(photos, splits):
    results = defaultdict(list)
    with progress() as show:
        scored, others = divide(survey.survey(photos, show))
        for seed in range(splits):
            rng = random.Random(f"split {seed}")
            left_out = rng.sample(sorted({file.label for file in others}), LEFT_OUT)
            files = [file for file in rng.sample(others, len(others)) if file.label not in left_out]
            with scratch_home(), Stores() as stores:
                with stores.database.write() as session:
                    projects.create(session, "p", {"strategy": "refit"}, stores.clock())
                importer.run(stores, "p", survey.as_source(files), show=show)
                for name, settings in MODELS.items():
                    assert train_now(stores, "p", settings, show)["released"]
                    for rule, figures in measure(stores, scored).items():
                        results[name + rule].append(figures)
                        note(f"split {seed}, {name}{rule}: {np.round(figures, 3)}")
    print_table(
        ["mean [least, most]", "top-1", "coverage", "size", "calibration error", "unknown caught", "known rejected"],
        [
            [name, *(f"{one.mean():.3f} [{one.min():.3f}, {one.max():.3f}]" for one in np.transpose(rows))]
            for name, rows in results.items()
        ],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 5)
