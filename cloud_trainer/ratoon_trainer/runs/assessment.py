"""Puts a run's exported file before its task's gate, beside the releases that it would follow."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ratoon.tables import Release, Split
from ratoon_edge.errors import PhotoError
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.classifying import consistency, gate
from ratoon_trainer.classifying.card import performance
from ratoon_trainer.counting.task import Count
from ratoon_trainer.pool import Pool
from ratoon_trainer.runs import doubts, history, provenance
from ratoon_trainer.runs.sampling import earlier_training, stratified
from ratoon_trainer.runs.snapshot import Row, Snapshot
from ratoon_trainer.scoring import Answers, ask, estimates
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


def of_classifier(data: Snapshot, candidate: Candidate, artifact: bytes, pool: Pool) -> Assessment:
    known = [_merged(data, taxon) for taxon in (data.incumbent.classes if data.incumbent else [])]
    toxic, old = {taxon.id for taxon in data.taxa.values() if taxon.toxicity == "toxic"}, set(known)

    def part(row: Row) -> str:
        return "toxic" if row.target in toxic else "new" if row.target not in old else "field" * bool(row.contributor)

    holdout, rivals = stratified(data.in_split(Split.HOLDOUT), data.settings.gate_photos, part), _rivals(data, pool)
    ours, *theirs = _ask(data, pool, [artifact, *rivals.values()], holdout)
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
        was_reverted=data.was_reverted(candidate),
        best_picked_from=data.best_picked_from,
        dropped=[] if is_ours else [data.taxa[one].name for one in known if one not in sizes],
    )
    references = [_reference(data, pool, release) for release in data.references]
    files = {release.version: pool.shelf.get(release.sha256) for release in data.references}
    if references:
        evidence = replace(evidence, findings=_findings(data, pool, evidence, references, [artifact, *files.values()]))
    verdict = gate.judge(evidence, data.settings)
    figures, is_best = performance(ours, evidence.truth, data.taxa, sizes), verdict.top1 >= (verdict.best_top1 or 0)

    def suspects() -> list[int]:
        # An adopted model may dispute a label just because it is weak, so it needs a finding to blame one.
        found = set(doubts.mislabelled(data, evidence, pool) if is_ours else [])
        for reference in references:
            answer = partial(_ask, data, pool, [files[reference.version]])
            found.update(doubts.behind_findings(data.rows, evidence.findings or [], reference, answer))
        return sorted(found)

    return Assessment(verdict, {"top1": verdict.top1}, figures, is_best, suspects)


def of_counter(data: Snapshot, candidate: Candidate, artifact: bytes, pool: Pool) -> Assessment:
    from ratoon_trainer.counting import gate  # scipy.stats is slow to import.

    holdout = stratified(data.in_split(Split.HOLDOUT), data.settings.gate_photos, lambda row: row.domain)
    rivals = _rivals(data, pool)
    ours, *theirs = estimates([artifact, *rivals.values()], pool.photos, [row.photo for row in holdout])
    earlier = []
    for release in data.references:
        rows = _readable(pool, earlier_training(data.rows, release.revision))
        files = [artifact, pool.shelf.get(release.sha256)]
        now, then = estimates(files, pool.photos, [row.photo for row in rows])
        truth = np.array([row.target for row in rows], float)
        earlier.append(gate.Earlier(release.version, release.mse or 0, truth, candidate=now, release=then))
    evidence = gate.Evidence(
        truth=np.array([row.target for row in holdout], float),
        candidate=ours,
        releases=dict(zip(rivals, theirs, strict=True)),
        domains=np.array([row.domain or "" for row in holdout]),
        established=np.array([not data.is_fresh(row) for row in holdout]),
        mean_count=Count().neutral(pool),
        earlier=earlier,
        size=len(artifact),
        was_reverted=data.was_reverted(candidate),
        best_picked_from=data.best_picked_from,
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


def _findings(
    data: Snapshot, pool: Pool, evidence: gate.Evidence, references: Sequence[history.Reference], files: Sequence[bytes]
) -> list[consistency.Finding]:
    """Examines single classes against each reference. `files` are the candidate's, and then each reference's."""
    sampled = _readable(pool, history.sample(data.rows, references, evidence))
    names = {taxon.id: taxon.name for taxon in data.taxa.values()}
    comparisons = history.comparisons(data.rows, sampled, references, partial(_ask, data, pool, files))
    return [finding for comparison in comparisons for finding in consistency.examine(comparison, names)]


def _reference(data: Snapshot, pool: Pool, release: Release) -> history.Reference:
    labels = provenance.labels(pool.shelf.get(release.provenance))
    return history.Reference(
        release.version,
        release.revision,
        classes=[_merged(data, taxon) for taxon in release.classes],
        labels={public_id: _merged(data, taxon) for public_id, taxon in labels.items()},
    )


def _ask(data: Snapshot, pool: Pool, files: Sequence[bytes], rows: Sequence[Row]) -> list[Answers]:
    """Each file's answers, with merged taxa under the ids that they have now."""
    found = ask(files, pool.photos, [row.photo for row in rows])
    for taxon in data.taxa.values():
        if taxon.merged_into:
            for answers in found:
                answers.ranked[answers.ranked == taxon.id] = taxon.merged_into
    return found


def _merged(data: Snapshot, taxon: int) -> int:
    return data.taxa[taxon].merged_into or taxon


def _readable(pool: Pool, rows: Sequence[Row]) -> list[Row]:
    """Leaves out photos that are gone. A refit has their embeddings, and the gate can do without them."""
    found = []
    for row in rows:
        with suppress(PhotoError):
            pool.photos.read(row.photo)
            found.append(row)
    return found
