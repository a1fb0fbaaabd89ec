"""Scales a classifier's head so that its scores are probabilities, and finds the range that int8 has to resolve."""

from dataclasses import replace

import numpy as np
import scipy.optimize
import scipy.special

from ratoon_edge.answers import lead
from ratoon_trainer.candidate import Floats, Head
from ratoon_trainer.metrics import Mask
from ratoon_trainer.pool import Targets

# An int8 head resolves logits this far below a photo's best: probabilities down to one in twenty thousand.
TAIL = 10.0
# Room above the highest logit seen, for photos that are clearer than any of those.
HEADROOM = 0.15
# Scores are scaled on calibration photos; with fewer than the minimum, training photos have to do.
MIN_SCALING_PHOTOS, MAX_SCALING_PHOTOS = 20, 1000
# A class that can hardly be told from its rivals must not make every photo that it wins look familiar.
LEAST_LEAD, LEAST_LEAD_SHARE = 0.1, 0.25


def calibrate(head: Head, features: Floats, targets: Targets) -> Head:
    """As in Platt scaling, n photos justify a confidence of only (n + 1) / (n + 2), even if all are right."""
    logits = head.outputs(features)
    unit = 1 / (logits.std(axis=1).mean() + 1e-12)
    doubt = 1 / (len(targets) + 2)
    truth = (1 - doubt) * logits[np.arange(len(targets)), targets] + doubt * logits.mean(axis=1)

    def loss(log_scale: float) -> float:
        scale = unit * np.exp(log_scale)
        return float(np.mean(scipy.special.logsumexp(scale * logits, axis=1) - scale * truth))

    best = scipy.optimize.minimize_scalar(loss, bounds=(-2, 5), method="bounded", options={"xatol": 0.01})
    return replace(head, scale=float(head.scale * unit * np.exp(best.x)))


def finish(head: Head, features: Floats, trained: Mask, means: Floats | None = None) -> Head:
    """Ready for export, from typical features, the outputs that have training photos, and their mean features."""
    logits = head.outputs(features)[:, trained]
    best = logits.max(axis=1)
    floor = best.min() - TAIL
    low = max(logits.min(), floor) if trained.all() else floor
    room = HEADROOM * (best.max() - low)
    low = max(low - room, floor)
    # A class that lost all its photos keeps its index, and is never the answer.
    weight, bias = np.where(trained[:, None], head.weight, 0.0), np.where(trained, head.bias, floor / head.scale)
    head = replace(head, weight=weight, bias=bias, low=float(low), high=float(best.max() + room))
    if means is None:
        return head
    leads = lead(head.outputs(means).clip(head.low, head.high))
    return replace(head, leads=leads.clip(max(LEAST_LEAD_SHARE * float(np.median(leads[trained])), LEAST_LEAD)))
