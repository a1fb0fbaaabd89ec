"""How often the gates refuse good candidates, how often they catch bad ones, and how far small losses add up.

    python benchmarks/gate.py [PHOTOS]

It plays seeded chains of releases through the product's gates, with default settings and all their checks but
`toxic`. Each run adds some training photos. The holdout never grows, which is the worst case: a lucky release keeps
its luck for good.

The answers are simulated. Every model finds the same photos hard, and has noise of its own besides, so that two
successive ones differ on about 4% of the photos, as refits on real photos do, or on 10%, as if each had a new
encoder. A model is better on its training photos. A good candidate is exactly as good as the incumbent, and 85%
right; for counts its MSE is 1. A drifting one is half a point, or 2% of MSE, worse than the incumbent.

With PHOTOS, a folder of classes, it also plays real refits: the product's head on the default backbone's features,
in floats. There each run adds a tenth to the training photos. And to a project of 4 species of 30 photos it adds 30
more of one species under another's name, with or without the reverse, at once or over six runs.
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import norm

from ratoon.settings import Settings
from ratoon.tables import Split
from ratoon_cli.terminal import print_table
from ratoon_trainer.classifying import consistency, gate, lda
from ratoon_trainer.counting import gate as counting_gate
from ratoon_trainer.runs import history, lineage
from ratoon_trainer.runs.snapshot import Row
from ratoon_trainer.scoring import Answers

SIZES = (30, 150, 1000)
CLASSES = {30: 4, 150: 15, 1000: 50}
DOMAINS = {30: 3, 150: 5, 1000: 10}
# The correlation between two models' margins on a photo, or their errors in a count.
CORRELATIONS = {"refits": 0.97, "new encoders": 0.85}
COUNT_CORRELATIONS = {"refits": 0.9, "new encoders": 0.6}
ACCURACY, MEMORISATION = 0.85, 1.0
CHAINS, COUNT_CHAINS, RELEASES = 40, 20, 50
REAL_CHAINS, REAL_TRIALS = 10, 30
# The gates' thresholds were chosen on seeds below this, and on the iNaturalist photos.
FIRST_SEED = 1000
SETTINGS, COUNTING = Settings(), Settings().changed({"task": "count"})


@dataclass(frozen=True)
class Release:
    version: int
    revision: int
    # What it answers for every photo, and how good it truly is: its accuracy, or its MSE.
    answers: np.ndarray
    quality: float


class Project:
    """Keeps the releases as a run does, and puts each candidate before the gate."""

    def __init__(self):
        self.releases, self.best = [], None

    def offer(self, revision, answers, quality):
        """Releases the candidate if it passes, and says whether it did. The first is released untested."""
        candidate = Release(len(self.releases) + 1, revision, answers, quality)
        passed, best_version = self.judge(candidate) if self.releases else (True, candidate.version)
        if passed:
            self.releases.append(candidate)
            self.best = self.releases[best_version - 1]
        return passed

    def rivals(self):
        return self.releases[-1], self.best


class Classifying(Project):
    """Photo number `n` has `labels[n]`, and is verified at `revisions[n]`."""

    def __init__(self, labels, revisions, is_holdout, is_field):
        super().__init__()
        self.labels, self.revisions, self.is_holdout, self.is_field = labels, revisions, is_holdout, is_field
        splits = np.where(is_holdout, Split.HOLDOUT, Split.TRAIN)
        self.rows = [
            Row(number, str(number), str(number)[::-1], label, split, revision, 0, None, False, None, None)
            for number, (label, split, revision) in enumerate(
                zip(labels.tolist(), splits, revisions.tolist(), strict=True)
            )
        ]
        self.names = {taxon: f"class {taxon}" for taxon in labels.tolist()}

    def judge(self, candidate):
        is_verified = self.revisions <= candidate.revision
        holdout = np.flatnonzero(is_verified & self.is_holdout)
        evidence = gate.Evidence(
            truth=self.labels[holdout],
            candidate=answers_of(candidate, holdout),
            releases={release.version: answers_of(release, holdout) for release in self.rivals()},
            known=list(self.names),
            established=self.revisions[holdout] <= self.releases[-1].revision,
            field=self.is_field[holdout],
            sizes=Counter(self.labels[is_verified & ~self.is_holdout].tolist()),
            best_picked_from=min(release.version for release in self.rivals()),
        )
        verdict = gate.judge(self.with_findings(evidence, candidate), SETTINGS)
        return verdict.passed, candidate.version if verdict.top1 >= verdict.best_top1 else verdict.best_version

    def with_findings(self, evidence, candidate):
        earlier = lineage.spaced(self.releases)
        references = [history.Reference(release.version, release.revision, evidence.known, {}) for release in earlier]
        rows = [row for row in self.rows if row.revision <= candidate.revision]

        def ask(sampled):
            return [answers_of(model, [row.id for row in sampled]) for model in (candidate, *earlier)]

        comparisons = history.comparisons(rows, history.sample(rows, references, evidence), references, ask)
        findings = [finding for comparison in comparisons for finding in consistency.examine(comparison, self.names)]
        return replace(evidence, findings=findings)


def answers_of(model, photos):
    return Answers(model.answers[photos, None], np.ones(len(photos)), np.zeros(len(photos), bool))


class SimulatedClasses(Classifying):
    """The classes have a long tail. Half of all errors go to a class's look-alike."""

    START, DRIFT = ACCURACY, -0.005

    def __init__(self, size, correlation, runs, rng):
        classes, first, later = CLASSES[size], 3 * size, 2 * CLASSES[size] * runs
        self.correlation, self.rng, photos = correlation, rng, first + later
        shares = 1 / np.sqrt(np.arange(1, classes + 1))
        labels = rng.choice(classes, photos, p=shares / shares.sum())
        revisions = np.concatenate([np.zeros(first, int), rng.integers(1, runs + 1, later)])
        super().__init__(labels, revisions, np.arange(photos) < size, rng.random(photos) < 0.4)
        self.difficulty = np.sqrt(0.15) * rng.normal(size=classes)[labels] + np.sqrt(0.85) * rng.normal(size=photos)
        others = (labels + rng.integers(1, classes, photos)) % classes
        self.mistakes = np.where(rng.random(photos) < 0.5, (labels + classes // 2) % classes, others)

    def train(self, revision, accuracy):
        noise = self.rng.normal(size=len(self.labels))
        margin = norm.ppf(accuracy) - np.sqrt(self.correlation) * self.difficulty
        margin += np.sqrt(1 - self.correlation) * noise
        margin[~self.is_holdout & (self.revisions <= revision)] += MEMORISATION
        return self.offer(revision, np.where(margin > 0, self.labels, self.mistakes), accuracy)


class SimulatedCounts(Project):
    """Errors have heavy tails, as some plants are much harder to count. The last 100 photos are for training."""

    START, DRIFT, TRAINING = 1.0, 0.02, 100

    def __init__(self, size, correlation, runs, rng):
        super().__init__()
        self.size, self.correlation, self.rng, photos = size, correlation, rng, size + self.TRAINING
        self.truth, self.shared = rng.integers(8, 20, photos).astype(float), rng.normal(size=photos)
        self.spread = np.sqrt(rng.gamma(2, 0.5, photos))
        self.spread[size:] *= 0.7

    def train(self, revision, mse):
        noise = self.rng.normal(size=len(self.truth))
        errors = np.sqrt(self.correlation) * self.shared + np.sqrt(1 - self.correlation) * noise
        return self.offer(revision, self.truth + np.sqrt(mse) * self.spread * errors, mse)

    def judge(self, candidate):
        size = self.size
        evidence = counting_gate.Evidence(
            truth=self.truth[:size],
            candidate=candidate.answers[:size],
            releases={release.version: release.answers[:size] for release in self.rivals()},
            domains=(np.arange(size) % DOMAINS[size]).astype(str),
            established=np.ones(size, bool),
            mean_count=self.truth.mean(),
            best_picked_from=min(release.version for release in self.rivals()),
        )
        verdict = counting_gate.judge(self.with_earlier(evidence, candidate), COUNTING)
        return verdict.passed, candidate.version if verdict.mse <= verdict.best_mse else verdict.best_version

    def with_earlier(self, evidence, candidate):
        size, earlier = self.size, []
        for release in lineage.spaced(self.releases):
            mse = np.mean((release.answers[:size] - self.truth[:size]) ** 2)
            training = (values[size:] for values in (self.truth, candidate.answers, release.answers))
            earlier.append(counting_gate.Earlier(release.version, mse, *training))
        return replace(evidence, earlier=earlier)


def play(world, size, correlation, step, runs, seed):
    """Offers candidates that are each `step` from the incumbent. Returns the share refused, and the change in all."""
    project = world(size, correlation, runs, np.random.default_rng(FIRST_SEED + seed))
    project.train(0, world.START)
    passed = [project.train(run, project.releases[-1].quality + step) for run in range(1, runs + 1)]
    return 1 - np.mean(passed), project.releases[-1].quality - world.START


def refused(world, size, correlation, step=0.0, runs=RELEASES, chains=CHAINS):
    return np.mean([play(world, size, correlation, step, runs, seed)[0] for seed in range(chains)])


def drift(world, size, correlation, runs=RELEASES, chains=CHAINS):
    return np.mean([play(world, size, correlation, world.DRIFT, runs, seed)[1] for seed in range(chains)])


def report_simulated(world, correlations, bad_steps, drift_format, chains):
    rows = []
    for name, correlation in correlations.items():
        for size in SIZES:
            good = refused(world, size, correlation, chains=chains)
            row = {"models": name, "holdout": size, "good refused": f"{good:.1%}"}
            for title, step in bad_steps.items():
                row[f"{title} caught"] = f"{refused(world, size, correlation, step, runs=1, chains=5 * chains):.0%}"
            rows.append(row | {"drift": format(drift(world, size, correlation, chains=chains // 2), drift_format)})
    print_table(list(rows[0]), [list(row.values()) for row in rows])


def embed(folder):
    """The default backbone's features of each photo, and its class."""
    import torch

    from ratoon_edge.photo import decode
    from ratoon_trainer import network
    from ratoon_trainer.candidate import Spec
    from ratoon_trainer.strategies.refit import BACKBONE, IMAGE_SIZE

    encoder, files = network.pretrained(Spec(BACKBONE, IMAGE_SIZE), None).eval(), sorted(folder.glob("*/*.jpg"))
    with torch.no_grad():
        pixels = (torch.tensor(decode(file.read_bytes(), IMAGE_SIZE, IMAGE_SIZE))[None] for file in files)
        features = np.concatenate([encoder(image.float()).numpy() for image in pixels])
    return features, np.unique([file.parent.name for file in files], return_inverse=True)[1]


def refit(project, features, revision):
    """Offers the head that is solved from the training photos of that revision."""
    train = ~project.is_holdout & (project.revisions <= revision)
    statistics = lda.Statistics.empty(features.shape[1]).with_classes(project.labels.max() + 1)
    statistics.add(features[train], project.labels[train])
    return project.offer(revision, (features @ lda.solve(statistics).weight.T).argmax(axis=1), quality=0)


def real_refusals(features, species, size, rng, runs=15):
    """The share of successive refits that is refused, as the training photos grow fourfold."""
    common = np.flatnonzero(np.bincount(species) >= (60 if size < 1000 else 0))
    chosen = np.sort(rng.choice(common, min(CLASSES[size], len(common)), replace=False))
    photos = rng.permutation(np.flatnonzero(np.isin(species, chosen)))
    ends = size + (len(photos) - size) * 1.1 ** np.arange(-runs, 1)
    order = np.arange(len(photos))
    labels, revisions = np.searchsorted(chosen, species[photos]), np.searchsorted(ends, order, side="right")
    project = Classifying(labels, revisions, order < size, rng.random(len(photos)) < 0.4)
    return 1 - np.mean([refit(project, features[photos], revision) for revision in range(runs + 1)][1:])


def real_mislabelling(features, species, is_mutual, runs, rng):
    """Whether the candidate that has learnt all the wrong labels is kept back."""
    chosen = rng.choice(np.flatnonzero(np.bincount(species) >= 60), 4, replace=False)
    own = [rng.permutation(np.flatnonzero(species == taxon)) for taxon in chosen]
    wrong_labels = [1, 0] if is_mutual else [1]
    further = [numbers[30:60] for numbers in own[: len(wrong_labels)]]
    photos = np.concatenate([*(numbers[:30] for numbers in own), *further])
    labels = np.repeat([0, 1, 2, 3, *wrong_labels], 30)
    revisions = np.concatenate([np.zeros(120, int), np.tile(1 + np.arange(30) * runs // 30, len(wrong_labels))])
    project = Classifying(labels, revisions, np.arange(len(photos)) % 5 == 4, revisions > 0)
    return not [refit(project, features[photos], revision) for revision in range(runs + 1)][-1]


def report_real(features, species):
    rng, rows = np.random.default_rng(FIRST_SEED), []
    for size in SIZES:
        share = np.mean([real_refusals(features, species, size, rng) for _ in range(REAL_CHAINS)])
        rows.append({"real photos": f"good refits refused, holdout of {size}", "share": f"{share:.1%}"})
    for name, is_mutual in (("two species swapped", True), ("one filed under another", False)):
        for runs in (1, 6):
            share = np.mean([real_mislabelling(features, species, is_mutual, runs, rng) for _ in range(REAL_TRIALS)])
            rows.append({"real photos": f"{name}, in {runs} runs: caught", "share": f"{share:.0%}"})
    print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == "__main__":
    report_simulated(SimulatedClasses, CORRELATIONS, {"-3 points": -0.03, "-10": -0.1, "-25": -0.25}, "+.1%", CHAINS)
    report_simulated(SimulatedCounts, COUNT_CORRELATIONS, {"MSE x 1.3": 0.3, "x 2": 1, "x 4": 3}, "+.0%", COUNT_CHAINS)
    if len(sys.argv) > 1:
        report_real(*embed(Path(sys.argv[1])))
