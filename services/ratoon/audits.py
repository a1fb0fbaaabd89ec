"""What experts' verdicts say about automatic acceptance, and about each contributor's share in it.

A *lapse* is a label that the teacher agreed with and an expert did not: the one kind of error that acceptance cannot
see. It puts its contributor back on probation, and recalls what was accepted from them. So does withdrawing an audit
that no expert has seen. Callers hold the project's lock.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, delete, func, or_, select, true
from sqlalchemy.orm import Session

from ratoon import guards, taxa, tiers, verdicts
from ratoon.tables import Observation, Project, Recall, Review, State

RECALLED = "a check found fault with a photo from the same contributor, or of the same species"
NOW_GUARDED = "it was accepted before its species needed several experts"
# A recall also takes this many of the contributor's earlier photos. An error among those recalls further back.
RECALL_DEPTH = 20


@dataclass
class Standing:
    """How far a contributor may be taken at their word."""

    # How many photos may be accepted between two upheld audits, and how many have been since the last.
    allowance: int
    unchecked: int
    has_waiting_audit: bool


def standing_of(session: Session, contributor_id: int) -> Standing:
    own = Observation.contributor_id == contributor_id
    last_lapse = session.scalar(select(func.max(Observation.lapse)).where(own)) or 0
    # A photo's revision tells when it got its verdict, as long as it has not been withdrawn since.
    verified = own & (Observation.state == State.VERIFIED)
    # Copies of one photo share a group, and so earn no more than the photo does.
    plants = select(func.count(Observation.group_id.distinct())).where(verified, Observation.credit == "right")
    streak = session.scalars(plants.where(Observation.revision > last_lapse)).one()
    checks = select(func.max(Observation.revision)).where(verified, Observation.upheld.is_(True))
    last_check = session.scalars(checks).one() or 0
    unchecked = select(func.count()).where(
        verified, Observation.credit == "accepted", Observation.revision > last_check
    )
    audit = select(Observation.id).where(own, Observation.state == State.PENDING, Observation.reason == "audit")
    has_waiting_audit = session.scalar(audit.where(Observation.drawn).limit(1)) is not None
    return Standing(tiers.allowance(streak), session.scalars(unchecked).one(), has_waiting_audit)


def is_among_unfamiliar(session: Session, observation: Observation) -> bool:
    """Whether several of its contributor's uploads around it are strange to the teacher, and not upheld by an expert.

    The teacher takes some photos of an untaught species for a known one, but seldom most of them.
    """
    is_strange = Observation.novel | (Observation.confidence < min(tiers.THRESHOLDS))
    own = select(is_strange & Observation.credit.is_distinct_from("right")).where(
        Observation.contributor_id == observation.contributor_id, Observation.scorer.is_not(None)
    )
    earlier = own.where(Observation.id < observation.id).order_by(Observation.id.desc())
    later = own.where(Observation.id > observation.id).order_by(Observation.id)
    around = [found for side in (earlier, later) for found in session.scalars(side.limit(tiers.NEIGHBOURS_EACH_WAY))]
    return around.count(True) >= tiers.MAX_UNFAMILIAR


def weigh(session: Session, project: Project, observation: Observation, reviews: Sequence[Review]) -> None:
    """Takes note of whether the standing reviews uphold a label that the teacher agreed with.

    The first differing vote is an error, even while a second opinion is awaited: those are the worst errors.
    """
    if observation.suggested_id is None or observation.lapse is not None or not reviews:
        return
    proposed = taxa.named(session, project, observation.proposed_label or "")
    is_upheld = all(review.taxon_id and taxa.current(session, review.taxon_id) is proposed for review in reviews)
    if observation.drawn:
        observation.upheld = is_upheld
    # A label that was declared to be the model's is never accepted, so its errors say nothing about what is.
    was_agreed = taxa.current(session, observation.suggested_id) is proposed and observation.label_source != "model"
    if not is_upheld and (was_agreed or observation.drawn):
        _lapse(session, project, observation)


def take_back(session: Session, project: Project, observation: Observation) -> None:
    """Forgets the observation's lapse, which only an undo can do."""
    project.revision += 1
    observation.lapse = None
    session.execute(delete(Recall).where(Recall.cause_id == observation.id))


def end_recalls(session: Session, project: Project, now: datetime) -> None:
    """Accepts again what was recalled only by lapses that have been taken back, unless an expert has begun on it."""
    recalled = select(Observation).where(
        Observation.project_id == project.id,
        Observation.state == State.PENDING,
        Observation.doubt == RECALLED,
        Observation.reason == "doubt",
        ~select(Recall).where(Recall.observation_id == Observation.id).exists(),
    )
    for cleared in session.scalars(recalled).all():
        verdicts.settle(session, project, cleared, State.VERIFIED, now, cleared.taxon, "auto")
        verdicts.enqueue(cleared, "accepted")
        _send_back_if_guarded(session, project, cleared)


def weigh_withdrawals(session: Session, project: Project, withdrawn: Iterable[Observation]) -> None:
    """Counts an audit that was withdrawn unseen as a lapse, or a contributor could dodge every check."""
    for observation in withdrawn:
        is_unseen = observation.upheld is None and observation.lapse is None
        if observation.drawn and observation.reason == "audit" and is_unseen:
            _lapse(session, project, observation)


def catch_up(session: Session, project: Project, accepted: Observation, since: int) -> None:
    """Applies to an accepted photo the recalls after that revision, which it missed while it had a review."""
    is_alike = (Observation.contributor_id == accepted.contributor_id) | (
        Observation.upheld.is_(False) & (Observation.suggested_id == accepted.suggested_id)
    )
    causes = select(Observation.id).where(Observation.project_id == project.id, Observation.id != accepted.id, is_alike)
    for cause_id in session.scalars(causes.where(Observation.lapse > since)).all():
        _recall(session, project, cause_id, [accepted.id])
    _send_back_if_guarded(session, project, accepted)


def _send_back_if_guarded(session: Session, project: Project, accepted: Observation) -> None:
    if guards.dangerous(session, project, guards.suspected(session, accepted)):
        verdicts.send_back(session, project, [accepted.id], NOW_GUARDED)


def _lapse(session: Session, project: Project, cause: Observation) -> None:
    """Recalls what was accepted from the contributor, and for a bad draw as that taxon, since the last good draw."""
    project.revision += 1
    cause.lapse = project.revision
    own = Observation.contributor_id == cause.contributor_id
    scopes = [own]
    if cause.upheld is False:
        scopes.append(Observation.suggested_id == cause.suggested_id)
    # What another error has recalled already is included, so that it stays recalled if that one is undone.
    accepted = select(Observation.id).where(
        Observation.project_id == project.id, (Observation.verified_by == "auto") | (Observation.doubt == RECALLED)
    )
    unchecked = accepted.where(or_(*(scope & _since_good_draw(session, cause, scope) for scope in scopes)))
    earlier = accepted.where(own, Observation.id < cause.id).order_by(Observation.id.desc()).limit(RECALL_DEPTH)
    _recall(session, project, cause.id, sorted({*session.scalars(unchecked), *session.scalars(earlier)} - {cause.id}))


def _since_good_draw(session: Session, cause: Observation, scope: ColumnElement[bool]) -> ColumnElement[bool]:
    """What arrived, or was accepted, after the last upheld draw in this scope that arrived before the cause."""
    good = select(Observation.id, Observation.revision).where(
        Observation.project_id == cause.project_id,
        scope,
        Observation.drawn,
        Observation.upheld.is_(True),
        Observation.state == State.VERIFIED,
        Observation.id < cause.id,
    )
    last = session.execute(good.order_by(Observation.id.desc()).limit(1)).first()
    return true() if last is None else (Observation.id > last.id) | (Observation.revision > last.revision)


def _recall(session: Session, project: Project, cause_id: int, ids: Sequence[int]) -> None:
    session.add_all(Recall(cause_id=cause_id, observation_id=id) for id in ids)
    verdicts.send_back(session, project, ids, RECALLED)
