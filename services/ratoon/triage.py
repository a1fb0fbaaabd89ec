"""Applies the tiers to a project's uploads, once the worker has scored them. Callers hold the project's lock."""

import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial

from sqlalchemy import ColumnElement, delete, func, insert, select
from sqlalchemy.orm import Session

from ratoon import audits, guards, increments, jobs, reviews, scorers, taxa, tiers, verdicts
from ratoon.tables import Contributor, Job, LookAlike, Observation, Project, Split, State, Taxon

# Each job loads the teacher, so a trickle of uploads is scored in batches.
INTERVAL = timedelta(seconds=60)
# A pair is often confused once the teacher has taken this many, and this share, of one's photos for the other.
CONFUSED_PHOTOS, CONFUSED_SHARE = 5, 0.2
# Until classes have this many reference photos, on average, they are confused for want of them.
SETTLED_CLASS = 20
# Acceptance pauses while this many audits wait, since it would otherwise run unchecked.
UNSEEN_AUDITS = 50
# Reasons that can pass without anyone looking at the photo itself, and how many such photos one job tries again.
AWAITING_CONTRIBUTOR = ("untrusted", "probation")
AWAITING = ("warm_up", "no_toxic_list", *AWAITING_CONTRIBUTOR)
RETRIED = 2000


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
    settings = project.settings
    teacher = [settings.teacher, settings.teacher_weights, settings.teacher_size]
    return [project.revision, settings.toxic_list, settings.auto_accept, *teacher]


def queue(session: Session, project: Project, now: datetime) -> None:
    session.execute(delete(Job).where(Job.project_id == project.id, Job.kind == "triage", Job.finished_at < now))
    jobs.queue(session, project, "triage", now, "sweep")


def proof(session: Session, project: Project) -> dict[float, float]:
    """From every randomly drawn photo that this teacher scored. One that was withdrawn unseen says nothing."""
    if not scorers.is_current(session, project):
        return tiers.evidence([])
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
    unseen = session.scalar(select(func.count()).where(*waiting, Observation.reason == "audit")) or 0
    return tiers.threshold(proof(session, project)) if unseen < UNSEEN_AUDITS else None


def apply(
    session: Session, project: Project, scores: Mapping[int, Score], references: Mapping[int, int], now: datetime
) -> Counter[str]:
    """`references` is the number of verified photos of each taxon behind the scores. Returns where the uploads went."""
    dangerous = guards.dangerous(session, project)
    scored = session.scalars(select(Observation).where(Observation.id.in_(scores)).order_by(Observation.id)).all()
    # All scores are stored first, because what is accepted from a contributor depends on their other photos.
    for observation in scored:
        _keep(session, project, observation, scores[observation.id], sum(references.values()))
    for observation in scored:
        if observation.verified_by == "expert":
            # A curator got there before the teacher, whose suspicion may now ask for a second.
            audits.weigh(session, project, observation, reviews.standing(session, observation))
            if guards.suspected(session, observation) & dangerous:
                reviews.conclude(session, project, observation, now)
    router = _Router(session, project, references, now)
    for observation in scored:
        if observation.state == State.PENDING and observation.reason not in ("doubt", "second_opinion", "disputed"):
            router.route(observation)
    router.retry_waiting()
    increments.advance(session, project, now)
    return router.went


def find_confusions(session: Session, project: Project, classes: int) -> None:
    checked = select(Observation.taxon_id, Observation.suggested_id, func.count()).where(
        Observation.project_id == project.id,
        Observation.verified_by == "expert",
        Observation.state == State.VERIFIED,
        Observation.split != Split.HOLDOUT,
        Observation.scorer == project.settings.teacher,
        Observation.scored_with >= SETTLED_CLASS * classes,
        Observation.suggested_id.is_not(None),
    )
    counts = session.execute(checked.group_by(Observation.taxon_id, Observation.suggested_id)).all()
    verified = select(Observation.taxon_id, func.count()).where(
        Observation.project_id == project.id,
        Observation.state == State.VERIFIED,
        Observation.scorer == project.settings.teacher,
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
    if observation.scorer != project.settings.teacher:
        # A draw is evidence only about the teacher that made it.
        observation.drawn, observation.upheld = False, None
    observation.suggestions, observation.novel = score.suggestions, score.novel
    observation.scorer, observation.scored_with = project.settings.teacher, total
    if score.suggestions:
        best, observation.confidence = score.suggestions[0]
        observation.suggested_id = taxa.current(session, int(best)).id


class _Router:
    """Sends one job's uploads to their tiers, and keeps count of what each contributor has left."""

    def __init__(self, session: Session, project: Project, references: Mapping[int, int], now: datetime) -> None:
        self.went = Counter[str]()
        self._session = session
        self._project = project
        self._references = references
        self._now = now
        self._bar = threshold(session, project)
        self._guarded = guards.guarded(session, project)
        self._standing = cache(partial(audits.standing_of, session))
        self._ahead = cache(partial(_with_head_start, session))

    def route(self, observation: Observation) -> str:
        """Accepts a scored upload, or gives it its reason and its place in the queue. Returns that reason."""
        session, project = self._session, self._project
        taxon = taxa.named(session, project, observation.proposed_label or "")
        contributor = session.get_one(Contributor, observation.contributor_id)
        standing = self._standing(contributor.id)
        reason = tiers.objection(self._facts(observation, taxon, contributor))
        if reason is None and audits.is_among_unfamiliar(session, observation):
            reason = "among_unfamiliar"
        is_acceptable = reason is None
        if reason != "guarded" and observation.split != Split.TRAIN:
            reason = observation.split
        elif is_acceptable:
            reason = self._why_not_yet(observation.confidence or 0, standing)
        # What would be accepted but goes to an expert, for a reason that has nothing to do with its label, is evidence.
        observation.drawn = is_acceptable and reason in ("audit", "warm_up", "no_toxic_list", Split.CALIBRATION)
        standing.has_waiting_audit |= reason == "audit"
        if reason is None:
            standing.unchecked += 1
            verdicts.settle(session, project, observation, State.VERIFIED, self._now, taxon, "auto")
            verdicts.enqueue(observation, "accepted")
        else:
            verdicts.enqueue(
                observation, reason, observation.drawn or self._take_place(observation, contributor, reason)
            )
        self.went[observation.reason] += 1
        return observation.reason

    def retry_waiting(self) -> None:
        """Routes again what only waited for the proof, the toxic list, or checks of its contributor's other photos."""
        if self._bar is None:
            return
        waiting = select(Observation).where(
            Observation.project_id == self._project.id,
            Observation.state == State.PENDING,
            Observation.reason.in_(AWAITING),
            Observation.confidence >= self._bar,
            Observation.scorer == self._project.settings.teacher,
        )
        senders = waiting.with_only_columns(Observation.contributor_id)
        established = select(Contributor.id).where(Contributor.id.in_(senders), Contributor.right > tiers.PROBATION)
        tried = 0
        for contributor_id in self._session.scalars(established.order_by(Contributor.id)).all():
            own = waiting.where(Observation.contributor_id == contributor_id).order_by(Observation.id)
            for observation in self._session.scalars(own.limit(min(RETRIED - tried, 2 * tiers.MAX_ALLOWANCE))).all():
                if self.route(observation) in AWAITING_CONTRIBUTOR:
                    break
                tried += 1

    def _facts(self, observation: Observation, taxon: Taxon | None, contributor: Contributor) -> tiers.Facts:
        return tiers.Facts(
            has_label=bool(observation.proposed_label),
            taxon=taxon.id if taxon else None,
            echoed=observation.label_source == "model",
            suggested=observation.suggested_id,
            novel=observation.novel,
            references=self._references.get(taxon.id, 0) if taxon else 0,
            trust=tiers.trust(contributor.right, contributor.wrong, contributor.accepted),
            guarded=bool(self._guarded) and bool(guards.suspected(self._session, observation) & self._guarded),
            on_probation=self._standing(contributor.id).allowance == 0,
        )

    def _why_not_yet(self, confidence: float, standing: audits.Standing) -> str | None:
        settings = self._project.settings
        if settings.toxic_list == "missing":
            return "no_toxic_list"
        if self._bar is None or confidence < self._bar:
            return "warm_up"
        if standing.unchecked >= standing.allowance:
            return "probation" if standing.has_waiting_audit else "audit"
        return "audit" if random.random() < tiers.audit_chance(standing.allowance, settings.audit_share) else None

    def _take_place(self, observation: Observation, contributor: Contributor, reason: str) -> bool:
        """Whether the photo may have a head start. If it gets one, it uses up one of its contributor's places."""
        if contributor.is_backlog:
            return True
        places = tiers.places_ahead(contributor.right, contributor.wrong, contributor.accepted)
        if places == 0 or tiers.head_start(reason, observation.confidence, is_drawn=False) == 0:
            return False
        ahead = self._ahead(contributor.id)
        if len(ahead) < places:
            ahead.add(observation.id)
        return observation.id in ahead


def _with_head_start(session: Session, contributor_id: int) -> set[int]:
    """The ids of a contributor's waiting photos, other than draws, that are queued ahead of their arrival."""
    query = select(Observation.id, Observation.rank, Observation.received_at).where(
        Observation.contributor_id == contributor_id, Observation.state == State.PENDING, ~Observation.drawn
    )
    return {id for id, rank, received_at in session.execute(query) if rank < received_at.timestamp()}
