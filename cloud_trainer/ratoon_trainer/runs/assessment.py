"""Puts a run's exported file before its task's gate, beside the releases that it would follow."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from ratoon.objects import sha256
from ratoon.tables import Split
from ratoon_trainer.classifying import gate
from ratoon_trainer.classifying.card import performance
from ratoon_trainer.counting.task import Count
from ratoon_trainer.pool import Pool
from ratoon_trainer.runs import doubts
from ratoon_trainer.runs.sampling import stratified
from ratoon_trainer.runs.snapshot import Row, Snapshot
from ratoon_trainer.scoring import ask, estimates
from ratoon_trainer.verdict import Decision


@dataclass(frozen=True)
class Assessment:
    verdict: Decision
    # For the release's row, and for its card.
    scores: Mapping[str, float]
    performance: Mapping[str, Any]
    is_best: bool
    # Finds the observations whose labels may be why it was refused.
    suspects: Callable[[], list[int]]


def of_classifier(data: Snapshot, artifact: bytes, pool: Pool) -> Assessment:
    known = [data.taxa[one].merged_into or one for one in (data.incumbent.classes if data.incumbent else [])]
    toxic, old = {taxon.id for taxon in data.taxa.values() if taxon.toxicity == "toxic"}, set(known)

    def part(row: Row) -> str:
        return "toxic" if row.target in toxic else "new" if row.target not in old else "field" * bool(row.contributor)

    holdout, rivals = stratified(data.in_split(Split.HOLDOUT), data.settings.gate_photos, part), _rivals(data, pool)
    ours, *theirs = ask([artifact, *rivals.values()], pool.photos, [row.photo for row in holdout])
    for merged, into in ((one.id, one.merged_into) for one in data.taxa.values() if one.merged_into):
        for answers in theirs:
            answers.ranked[answers.ranked == merged] = into
    sizes = Counter(data.classes[sample.target] for sample in pool.train)
    is_ours = data.incumbent and data.incumbent.parts
    evidence = gate.Evidence(
        truth=np.array([row.target for row in holdout]),
        candidate=ours,
        releases=dict(zip(rivals, theirs, strict=True)),
        known=known,
        established=np.array([not data.is_fresh(row) for row in holdout]),
        field=np.array([row.contributor is not None for row in holdout]),
        sizes=sizes,
        toxic=sorted(toxic),
        added=sorted(sizes.keys() - old),
        size=len(artifact),
        was_reverted=sha256(artifact) in data.reverted,
        dropped=[] if is_ours else [data.taxa[one].name for one in known if one not in sizes],
    )
    verdict = gate.judge(evidence, data.settings)
    figures, is_best = performance(ours, evidence.truth, data.taxa, sizes), verdict.top1 >= (verdict.best_top1 or 0)
    return Assessment(
        verdict, {"top1": verdict.top1}, figures, is_best, partial(doubts.mislabelled, data, evidence, pool)
    )


def of_counter(data: Snapshot, artifact: bytes, pool: Pool) -> Assessment:
    from ratoon_trainer.counting import gate  # scipy.stats is slow to import.

    holdout = stratified(data.in_split(Split.HOLDOUT), data.settings.gate_photos, lambda row: row.domain)
    rivals = _rivals(data, pool)
    ours, *theirs = estimates([artifact, *rivals.values()], pool.photos, [row.photo for row in holdout])
    evidence = gate.Evidence(
        truth=np.array([row.target for row in holdout], float),
        candidate=ours,
        releases=dict(zip(rivals, theirs, strict=True)),
        domains=np.array([row.domain or "" for row in holdout]),
        established=np.array([not data.is_fresh(row) for row in holdout]),
        mean_count=Count().neutral(pool),
        size=len(artifact),
        was_reverted=sha256(artifact) in data.reverted,
    )
    verdict = gate.judge(evidence, data.settings)
    figures = {
        name: value for name, value in asdict(verdict).items() if name in ("photos", "mse", "mae", "exact", "domains")
    }
    is_best = verdict.best_mse is None or verdict.mse <= verdict.best_mse
    return Assessment(
        verdict, {"top1": verdict.exact, "mse": verdict.mse}, figures, is_best, partial(doubts.miscounted, data, pool)
    )


ASSESSMENTS = {"classify": of_classifier, "count": of_counter}


def _rivals(data: Snapshot, pool: Pool) -> dict[int, bytes]:
    return {release.version: pool.shelf.get(release.sha256) for release in (data.incumbent, data.best) if release}
