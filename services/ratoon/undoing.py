"""Remembers an observation as a review found it, and puts it back. Callers hold the project's lock."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from sqlalchemy.orm import Session

from ratoon import audits, taxa, verdicts
from ratoon.tables import Observation, Project, State

UNRECORDED_DOUBT = "its label was in question before a review that was undone"


@dataclass(frozen=True)
class Before:
    """All that a review can change of an observation. Its credit follows from these."""

    state: str
    taxon_id: int | None
    count: int | None
    verified_by: str | None
    fit_to_train: bool
    doubt: str | None
    confirmed: bool
    flagged: bool
    reason: str
    rank: float
    upheld: bool | None
    lapse: int | None
    # The project's revision at the time.
    revision: int


def remember(project: Project, observation: Observation) -> dict[str, Any]:
    """What to store with a review that is about to take effect."""
    return asdict(_as_it_is(project, observation))


def recollect(
    session: Session, project: Project, observation: Observation, stored: dict[str, Any] | None, is_only: bool
) -> Before:
    """Reads what `remember` stored. For a review that has none, errs on the side of another look by an expert."""
    if stored is not None:
        return Before(**stored)
    current = replace(_as_it_is(project, observation), upheld=None, lapse=None)
    if not is_only:
        return current
    doubt = observation.doubt or (UNRECORDED_DOUBT if observation.confirmed else None)
    unreviewed = replace(current, taxon_id=None, count=None, fit_to_train=True, doubt=doubt, confirmed=False)
    imported = taxa.named(session, project, observation.proposed_label or "")
    if doubt or observation.contributor_id or not (imported or project.settings.counts):
        reason = "doubt" if doubt else "undone"
        return replace(unreviewed, state=State.PENDING, verified_by=None, flagged=False, reason=reason)
    verdict = replace(unreviewed, taxon_id=imported.id if imported else None, count=observation.proposed_count)
    return replace(verdict, state=State.VERIFIED, verified_by="import")


def restore(session: Session, project: Project, observation: Observation, before: Before, now: datetime) -> None:
    """Puts back the verdict, the marks and the place in the queue, once no review stands."""
    taxon = taxa.current(session, before.taxon_id) if before.taxon_id else None
    state = State(before.state)
    verdicts.settle(
        session, project, observation, state, now, taxon, before.verified_by, before.fit_to_train, before.count
    )
    restore_marks(observation, before)
    observation.reason, observation.rank = before.reason, before.rank
    if before.verified_by == "auto":
        audits.catch_up(session, project, observation, before.revision)
    elif state == State.PENDING and (before.reason == "unscored" or observation.scorer is None):
        # The worker passed it over while it had a verdict, and now has to score and route it.
        observation.scored_with = None


def restore_marks(observation: Observation, before: Before) -> None:
    """Puts back whether the observation was doubted, flagged or confirmed."""
    observation.doubt = before.doubt
    observation.flagged = before.flagged
    observation.confirmed = before.confirmed


def restore_evidence(session: Session, project: Project, observation: Observation, before: Before) -> None:
    """Puts back what the observation said about automatic acceptance. A lapse from before the review stays."""
    if observation.lapse not in (None, before.lapse):
        audits.take_back(session, project, observation)
    if observation.lapse is None:
        observation.upheld = before.upheld if observation.drawn else None


def _as_it_is(project: Project, observation: Observation) -> Before:
    return Before(
        state=observation.state,
        taxon_id=observation.taxon.id if observation.taxon else None,
        count=observation.count,
        verified_by=observation.verified_by,
        fit_to_train=observation.fit_to_train,
        doubt=observation.doubt,
        confirmed=observation.confirmed,
        flagged=observation.flagged,
        reason=observation.reason,
        rank=observation.rank,
        upheld=observation.upheld,
        lapse=observation.lapse,
        revision=project.revision,
    )
