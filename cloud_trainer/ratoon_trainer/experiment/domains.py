"""Paper 3's protocol: domains in order, each split 4:1 by plant, and all of them scored after each."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from ratoon.errors import Invalid
from ratoon.objects import sha256
from ratoon.survey import LabelledFile, Survey
from ratoon_trainer import metrics
from ratoon_trainer.experiment.protocol import Division, Photo
from ratoon_trainer.experiment.step import Step
from ratoon_trainer.pool import Photos
from ratoon_trainer.scoring import estimates

SCORED_SHARE = 0.2
EXAMPLES = 4

Order = Literal["crop", "time", "mixed"]
# A crop is one of the paths, and a time is one of the domains within it.
Domain = tuple[int, str]


@dataclass(frozen=True)
class Domains:
    crops: Sequence[str]
    order: Order = "crop"

    def divide(self, survey: Survey, seed: int) -> Division:
        """A photo's `increment` is its task."""
        order = ordered(list(dict.fromkeys((file.root, file.label) for file in survey.hashes)), self.order)
        names = [time if time == self.crops[crop] else f"{self.crops[crop]}, {time}" for crop, time in order]
        scored, train, evaluation = _scored(survey, seed), list[Photo](), list[Photo]()
        for file, digest in survey.hashes.items():
            task = order.index((file.root, file.label))
            photo = Photo(digest, str(file.path), file.count or 0, task, names[task], file.modalities)
            (evaluation if file in scored else train).append(photo)
        for name in (name for name in names for side in (train, evaluation) if all(p.domain != name for p in side)):
            raise Invalid(f"{name} needs photos of at least two plants: one to train on, and one to score")
        return Counts([], train, evaluation, len(order) - 1, {}, names)


class Counts(Division):
    def scored(self, increment: int) -> list[Photo]:
        return self.evaluation

    def classes(self, increment: int) -> list[str]:
        return []

    def score(self, artifact: bytes, photos: Photos, increment: int) -> dict[str, Any]:
        return {"estimates": estimates([artifact], photos, [photo.sha256 for photo in self.evaluation])[0].tolist()}


def ordered(domains: list[Domain], order: Order) -> list[Domain]:
    """Paper 3's CS1, CS2 and CS3. Times come as the tables first name them."""
    times = list(dict.fromkeys(time for _, time in domains))
    by_crop = sorted(domains, key=lambda domain: (domain[0], times.index(domain[1])))
    by_time = sorted(by_crop, key=lambda domain: times.index(domain[1]))
    if order != "mixed":
        return by_crop if order == "crop" else by_time
    shuffles = [random.Random(number).sample(by_crop, len(by_crop)) for number in range(20)]
    return next((one for one in shuffles if one not in (by_crop, by_time)), by_crop)


def _scored(survey: Survey, seed: int) -> set[LabelledFile]:
    """Whole plants, until each domain is as near its share as it can be."""
    sizes, taken = defaultdict[Domain, int](int), defaultdict[Domain, int](int)
    for file in survey.hashes:
        sizes[file.root, file.label] += 1
    scored, full = set[LabelledFile](), set[Domain]()
    for plant in sorted(survey.plants(), key=lambda plant: sha256(f"{seed}/{survey.hashes[plant[0]]}".encode())):
        own = [(file.root, file.label) for file in plant]
        full |= {one for one in own if taken[one] and taken[one] + own.count(one) / 2 > SCORED_SHARE * sizes[one]}
        is_first = any(not taken[one] for one in own)
        if (is_first or not full.intersection(own)) and all(taken[one] + own.count(one) < sizes[one] for one in own):
            scored.update(plant)
            for one in own:
                taken[one] += 1
    return scored


def figures(division: Division, steps: Sequence[Step]) -> dict[str, Any]:
    """Row t of the matrix has the MSE on every task, after task t. Joint training has only the last row."""
    matrix = [[one.mse for one in _by_task(division, step.estimates)] for step in steps]
    _, backward, forward = metrics.transfers(matrix) if len(matrix) > 1 else (None, None, None)
    curve = [float(np.mean(row[: step.increment + 1])) for row, step in zip(matrix, steps, strict=True)]
    ranked = sorted(
        zip(steps[-1].estimates, division.evaluation, strict=True), key=lambda pair: abs(pair[0] - pair[1].target)
    )
    return _overall(division, steps[-1].estimates) | {
        "metric": "amse",
        "base": curve[0],
        "final": curve[-1],
        "curve": curve,
        "matrix": matrix,
        "bwt": backward,
        "fwt": forward,
        "examples": {
            "best": [_example(*one) for one in ranked[:EXAMPLES]],
            "worst": [_example(*one) for one in ranked[::-1][:EXAMPLES]],
        },
    }


def domain_mean(division: Division) -> dict[str, Any]:
    """The baseline that is told a photo's domain, and says the mean count of that domain's training photos."""
    means = {name: np.mean([one.target for one in division.train if one.domain == name]) for name in division.tasks}
    return _overall(division, [float(means[photo.domain or ""]) for photo in division.evaluation])


def _overall(division: Division, found: Sequence[float]) -> dict[str, Any]:
    """Each task counts alike."""
    each = [asdict(one) for one in _by_task(division, found)]
    mse, mae, exact = (float(np.mean([one[name] for one in each])) for name in ("mse", "mae", "exact"))
    return {"amse": mse, "mae": mae, "exact": exact, "task_mse": [one["mse"] for one in each]}


def _by_task(division: Division, found: Sequence[float]) -> list[metrics.Errors]:
    truth, tasks = np.array([(photo.target, photo.increment) for photo in division.evaluation]).T
    return [metrics.errors(np.array(found)[tasks == n], truth[tasks == n]) for n in range(len(division.tasks))]


def _example(estimate: float, photo: Photo) -> dict[str, Any]:
    files = {"image": photo.path} | {role: str(path) for role, path in photo.modalities}
    return {"task": photo.domain, "count": photo.target, "estimate": estimate, "files": files}
