"""Applies the tiers to a project's uploads, once the worker has scored them. Callers hold the project's lock."""

import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, func, insert, select
from sqlalchemy.orm import Session

from ratoon import guards, increments, jobs, reviews, taxa, tiers, verdicts
from ratoon.tables import Contributor, Job, LookAlike, Observation, Project, Split, State

# Each job loads the teacher, so a trickle of uploads is scored in batches.
INTERVAL = timedelta(seconds=60)
# A pair is often confused once the teacher has taken this many, and this share, of one's photos for the other.
CONFUSED_PHOTOS, CONFUSED_SHARE = 5, 0.2
# Until classes have this many reference photos, on average, they are confused for want of them.
SETTLED_CLASS = 20
# Acceptance pauses while this many audits wait, since it would otherwise run unchecked.
UNSEEN_AUDITS = 50
AWAITING_PROOF = ("warm_up", "no_toxic_list")


@dataclass(frozen=True)
class Score:
    suggestions: list[list[float]]
    novel: bool


def unscored(project: Project, references: int = 0) -> ColumnElement[bool]:
    """Uploads without a score, and waiting ones whose score came from under half of today's reference photos."""
    is_stale = (Observation.scored_with * 2 < references) & (Observation.state == State.PENDING) & ~Observation.drawn
    is_open = Observation.state.in_((State.PENDING, State.VERIFIED)) & Observation.contributor_id.is_not(None)
    # Without the alternative, the sweep's question is answered from an index.
    is_wanted = Observation.scored_with.is_(None) | is_stale if references else Observation.scored_with.is_(None)
    return (Observation.project_id == project.id) & is_open & ~Observation.damaged & is_wanted


def is_due(session: Session, project: Project, now: datetime) -> bool:
    last = jobs.latest(session, project, "triage")
    if not project.settings.triage or (last and (not last.finished_at or now - last.finished_at < INTERVAL)):
        return False
    pending = select(Observation.id).where(Observation.project_id == project.id, Observation.state == State.PENDING)
    has_changed = last is not None and (last.result or {}).get("basis") != basis(project)
    wanted = [pending] * has_changed + [select(Observation.id).where(unscored(project))]
    return any(session.scalar(query.limit(1)) for query in wanted)


def basis(project: Project) -> list[object]:
    """What, apart from new uploads, could change where a waiting one should go."""
    return [project.revision, project.settings.toxic_list, project.settings.auto_accept]


def queue(session: Session, project: Project, now: datetime) -> None:
    session.execute(delete(Job).where(Job.project_id == project.id, Job.kind == "triage", Job.finished_at < now))
    jobs.queue(session, project, "triage", now, "sweep")


def proof(session: Session, project: Project) -> dict[float, float]:
    """From every randomly drawn photo that this teacher scored. One that was withdrawn unseen says nothing."""
    drawn = select(Observation.confidence, Observation.upheld).where(
        Observation.project_id == project.id, Observation.drawn
    )
    drawn = drawn.where(Observation.scorer == project.settings.teacher)
    known = drawn.where((Observation.state == State.PENDING) | Observation.upheld.is_not(None))
    rows = session.execute(known.order_by(Observation.id))
    return tiers.evidence((confidence or 0, upheld) for confidence, upheld in rows)


def threshold(session: Session, project: Project) -> float | None:
    """None while nothing may be accepted automatically."""
    if not project.settings.auto_accept or project.settings.toxic_list == "missing":
        return None
    waiting = (Observation.project_id == project.id, Observation.drawn, Observation.state == State.PENDING)
    audits = session.scalar(select(func.count()).where(*waiting, Observation.reason == "audit")) or 0
    return tiers.threshold(proof(session, project)) if audits < UNSEEN_AUDITS else None


def apply(
    session: Session, project: Project, scores: Mapping[int, Score], references: Mapping[int, int], now: datetime
) -> Counter[str]:
    """`references` is the number of verified photos of each taxon behind the scores. Returns where the uploads went."""
    bar, went, total = threshold(session, project), Counter[str](), sum(references.values())
    guarded, dangerous = guards.guarded(session, project), guards.dangerous(session, project)
    for observation in session.scalars(
        select(Observation).where(Observation.id.in_(scores)).order_by(Observation.id)
    ).all():
        _keep(session, project, observation, scores[observation.id], total)
        if observation.verified_by == "expert" and guards.suspected(session, observation) & dangerous:
            # A curator got there before the teacher, whose suspicion now asks for a second.
            reviews.conclude(session, project, observation, now)
        elif observation.state == State.PENDING and observation.reason not in ("doubt", "second_opinion", "disputed"):
            went[_route(session, project, observation, references, guarded, bar, now)] += 1
    if bar is not None:
        waiting = select(Observation).where(Observation.project_id == project.id, Observation.state == State.PENDING)
        waiting = waiting.where(Observation.reason.in_(AWAITING_PROOF), Observation.confidence >= bar)
        for observation in session.scalars(
            waiting.where(Observation.scorer == project.settings.teacher).limit(2000)
        ).all():
            went[_route(session, project, observation, references, guarded, bar, now)] += 1
    increments.advance(session, project, now)
    return went


def find_confusions(session: Session, project: Project, classes: int) -> None:
    checked = select(Observation.taxon_id, Observation.suggested_id, func.count()).where(
        Observation.project_id == project.id,
        Observation.verified_by == "expert",
        Observation.state == State.VERIFIED,
        Observation.split != Split.HOLDOUT,
        Observation.scored_with >= SETTLED_CLASS * classes,
        Observation.suggested_id.is_not(None),
    )
    counts = session.execute(checked.group_by(Observation.taxon_id, Observation.suggested_id)).all()
    verified = select(Observation.taxon_id, func.count()).where(
        Observation.project_id == project.id,
        Observation.state == State.VERIFIED,
        Observation.scored_with >= SETTLED_CLASS * classes,
    )
    sizes = {taxon: photos for taxon, photos in session.execute(verified.group_by(Observation.taxon_id))}  # noqa: C416
    pairs = {
        pair
        for truth, said, photos in counts
        if truth != said and photos >= max(CONFUSED_PHOTOS, CONFUSED_SHARE * sizes[truth])
        for pair in ((truth, said), (said, truth))
    }
    session.execute(delete(LookAlike).where(LookAlike.project_id == project.id, ~LookAlike.listed))
    for one, other in pairs:
        session.execute(insert(LookAlike).values(project_id=project.id, taxon_id=one, other_id=other, listed=False))


def _keep(session: Session, project: Project, observation: Observation, score: Score, total: int) -> None:
    observation.suggestions, observation.novel = score.suggestions, score.novel
    observation.scorer, observation.scored_with = project.settings.teacher, total
    if score.suggestions:
        best, observation.confidence = score.suggestions[0]
        observation.suggested_id = taxa.current(session, int(best)).id


def _route(
    session: Session,
    project: Project,
    observation: Observation,
    references: Mapping[int, int],
    guarded: set[int],
    bar: float | None,
    now: datetime,
) -> str:
    taxon = taxa.named(session, project, observation.proposed_label or "")
    contributor = session.get_one(Contributor, observation.contributor_id)
    facts = tiers.Facts(
        has_label=bool(observation.proposed_label),
        taxon=taxon.id if taxon else None,
        echoed=observation.label_source == "model",
        suggested=observation.suggested_id,
        novel=observation.novel,
        references=references.get(taxon.id, 0) if taxon else 0,
        trust=tiers.trust(contributor.right, contributor.wrong, contributor.accepted),
        guarded=bool(guarded) and bool(guards.suspected(session, observation) & guarded),
    )
    reason = tiers.objection(facts)
    # What would be accepted but goes to an expert, for a reason that has nothing to do with its label, is evidence.
    observation.drawn = reason is None and observation.split != Split.HOLDOUT
    if reason != "guarded" and observation.split != Split.TRAIN:
        reason = observation.split
    elif reason is None:
        reason = _why_not_yet(project, observation.confidence or 0, bar)
    if reason is None:
        observation.drawn = False
        verdicts.settle(session, project, observation, State.VERIFIED, now, taxon, "auto")
    verdicts.enqueue(observation, reason or "accepted")
    return observation.reason


def _why_not_yet(project: Project, confidence: float, bar: float | None) -> str | None:
    if project.settings.toxic_list == "missing":
        return "no_toxic_list"
    if bar is None or confidence < bar:
        return "warm_up"
    return "audit" if random.random() < project.settings.audit_share else None
