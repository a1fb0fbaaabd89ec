"""The figures of a model card: what an exported file answered on the holdout. Nothing is chosen by them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratoon.bounds import lower_bound
from ratoon.taxa import Class
from ratoon_trainer import metrics
from ratoon_trainer.scoring import Answers

WEAKEST = 10


def performance(
    answers: Answers, truth: NDArray[np.int64], taxa: Mapping[int, Class], sizes: Mapping[int, int]
) -> dict[str, Any]:
    right = answers.best == truth
    photos, hits = Counter(truth.tolist()), Counter(truth[right].tolist())
    # By a lower bound on the error, so that one photo that was missed does not head the list.
    missed = [taxon for taxon in photos if hits[taxon] < photos[taxon]]
    missed.sort(key=lambda taxon: -lower_bound(1 - hits[taxon] / photos[taxon], photos[taxon], z=1))
    weakest = [
        {
            "name": taxa[taxon].name,
            "recall": hits[taxon] / photos[taxon],
            "photos": photos[taxon],
            "training_photos": sizes.get(taxon, 0),
            "taken_for": taxa[Counter(answers.best[~right & (truth == taxon)].tolist()).most_common()[0][0]].name,
        }
        for taxon in missed[:WEAKEST]
    ]
    return {
        "photos": len(truth),
        **asdict(metrics.accuracy(answers.ranked, truth)),
        "weakest": weakest,
        "calibration_error": metrics.calibration_error(answers.confidence, right),
        "shortlist_coverage": float(np.mean([one in ids for one, ids in zip(truth, answers.shortlists, strict=True)])),
        "shortlist_size": float(np.mean([len(ids) for ids in answers.shortlists])),
        "answers": {kind: count / len(truth) for kind, count in Counter(answers.kinds).most_common()},
    }
