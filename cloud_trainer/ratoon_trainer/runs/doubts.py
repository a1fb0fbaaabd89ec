"""Which labels to doubt when the gate keeps refusing, so that bad ones cannot block a project for good."""

from collections.abc import Callable, Sequence

import numpy as np

from ratoon.tables import Split
from ratoon_trainer.classifying.consistency import Finding
from ratoon_trainer.classifying.gate import Evidence
from ratoon_trainer.pool import Pool
from ratoon_trainer.runs.history import Reference
from ratoon_trainer.runs.snapshot import Row, Snapshot
from ratoon_trainer.scoring import Answers, ask, estimates
from ratoon_trainer.verdict import Decision

# A loss that could be chance has to recur more often before it costs a curator any time.
CLEAR_REFUSALS, ANY_REFUSALS = 2, 4
# A count is suspect this many leaves from the incumbent's estimate, and this many times its usual error.
LEAVES_OFF, ERRORS_OFF = 1.5, 2


def is_time(refusals: int, verdict: Decision) -> bool:
    is_clear = any(check.outcome == "failed" and check.significant for check in verdict.checks)
    return refusals >= (CLEAR_REFUSALS if is_clear else ANY_REFUSALS)


def mislabelled(data: Snapshot, evidence: Evidence, pool: Pool) -> list[int]:
    """Observations verified since the incumbent's release, unless a curator has confirmed them after a doubt.

    A training photo is suspect if the incumbent knows its label and disagrees, or if its class is new and takes
    photos from an old one. Holdout photos all go: keeping those that the incumbent gets right would rig the gate.
    """
    assert data.incumbent
    theirs, ours = evidence.releases[data.incumbent.version].best, evidence.candidate.best
    taken = evidence.established & (theirs == evidence.truth) & (ours != evidence.truth)
    involved = set(data.incumbent.classes) | set(np.unique(ours[taken]).tolist())
    recent = [row for row in data.rows if data.is_fresh(row) and row.target in involved and not row.confirmed]
    learnt = [row for row in recent if row.split != Split.HOLDOUT]
    (answers,) = ask([pool.shelf.get(data.incumbent.sha256)], pool.photos, [row.photo for row in learnt])
    disputed = [row.id for row, best in zip(learnt, answers.best, strict=True) if best != row.target]
    return disputed and disputed + [row.id for row in recent if row.split == Split.HOLDOUT]


def behind_findings(
    rows: Sequence[Row],
    findings: Sequence[Finding],
    reference: Reference,
    answer: Callable[[Sequence[Row]], Sequence[Answers]],
) -> list[int]:
    """As `mislabelled`, for the classes that failed against this release, and all that was verified after it.

    Wrong labels that came a few at a time are partly in the incumbent already. `answer` asks the release.
    """
    failed = [finding for finding in findings if finding.version == reference.version and finding.outcome == "failed"]
    taxa = {taxon for finding in failed for taxon in finding.taxa}
    later = [row for row in rows if row.target in taxa and reference.is_later(row) and not row.confirmed]
    learnt = [row for row in later if row.split != Split.HOLDOUT]
    if not learnt:
        return []
    (answers,) = answer(learnt)
    disputed = [row.id for row, best in zip(learnt, answers.best, strict=True) if best != row.target]
    return disputed and disputed + [row.id for row in later if row.split == Split.HOLDOUT]


def miscounted(data: Snapshot, pool: Pool) -> list[int]:
    """As `mislabelled`, for counts that are far from what the incumbent makes of their photos."""
    assert data.incumbent
    recent = [row for row in data.rows if data.is_fresh(row) and not row.confirmed]
    # The incumbent is no judge of a domain that it never saw, unless there is nothing else to blame.
    known = {row.domain for row in data.in_split(Split.TRAIN) if not data.is_fresh(row)}
    recent = [row for row in recent if row.domain in known] or recent
    learnt = [row for row in recent if row.split != Split.HOLDOUT]
    (found,) = estimates([pool.shelf.get(data.incumbent.sha256)], pool.photos, [row.photo for row in learnt])
    most = max(LEAVES_OFF, ERRORS_OFF * (data.incumbent.mse or 0) ** 0.5)
    disputed = [row.id for row, estimate in zip(learnt, found, strict=True) if abs(estimate - row.target) > most]
    return disputed and disputed + [row.id for row in recent if row.split == Split.HOLDOUT]
