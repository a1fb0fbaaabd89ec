"""Experts' reviews. They are only ever added: an undo is one more, and takes another out of the standing ones."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from ratoon import consensus, guards, increments, observations, projects, taxa, verdicts
from ratoon.consensus import Vote
from ratoon.errors import Conflict, Invalid
from ratoon.submission import LeafCount, check_fits
from ratoon.tables import Observation, Project, Review, StandingReview, State, Taxon
from ratoon.text import Name
from ratoon.tokens import Caller

# The reviewer that an import counts as.
OPERATOR = 0


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    decision: Literal["accept", "reject", "undo"] = Field(description="`undo` takes back your last review of it")
    label: Name | None = Field(None, description="With `accept`, replaces the label; a new name adds a class")
    count: LeafCount | None = Field(None, description="With `accept`, replaces the number of leaves")
    fit_to_train: bool = Field(True, description="False for a right label on a photo that is useless for training")


def review(
    session: Session, caller: Caller, public_ids: Sequence[str], decision: Decision, now: datetime
) -> tuple[list[Observation], bool]:
    """The observations as they now stand, and whether a run was queued."""
    project, reviewed, is_queued = projects.find(session, caller.project.name, lock=True), [], False
    check_fits(project.settings, decision.label, decision.count)
    for public_id in dict.fromkeys(public_ids):
        observation = observations.find(session, caller, public_id)
        if observation.state == State.WITHDRAWN:
            raise Conflict(f"the observation {public_id} was withdrawn")
        if observation.freed:
            raise Conflict(f"the photo of {public_id} was deleted after its rejection; upload it again to review it")
        _record(session, project, observation, caller, decision, now)
        conclude(session, project, observation, now)
        if observation.drawn:
            _weigh(session, project, observation, is_undo=decision.decision == "undo")
        is_queued |= increments.advance(session, project, now)
        reviewed.append(observation)
    return reviewed, is_queued


def standing(session: Session, observation: Observation) -> Sequence[Review]:
    query = select(Review).join(StandingReview).where(StandingReview.observation_id == observation.id)
    return session.scalars(query.order_by(Review.id)).all()


def conclude(session: Session, project: Project, observation: Observation, now: datetime) -> None:
    """Brings the observation's state in line with the reviews that stand."""
    reviews, settings = standing(session, observation), project.settings
    if settings.counts:
        _conclude_count(session, project, observation, reviews, now)
        return
    votes = [
        Vote(one.reviewer_id, one.taxon_id and taxa.current(session, one.taxon_id).id, one.created_at)
        for one in reviews
    ]
    imported = None if observation.contributor_id else taxa.named(session, project, observation.proposed_label or "")
    if not votes:
        state, by = (State.VERIFIED, "import") if imported else (State.PENDING, None)
        verdicts.settle(session, project, observation, state, now, imported, by)
        verdicts.enqueue(observation, "undone")
        return
    involved = guards.suspected(session, observation) | {vote.taxon for vote in votes if vote.taxon}
    needed = settings.experts if guards.guarded(session, project, involved) else 1
    earlier = [Vote(OPERATOR, imported.id, observation.received_at)] if imported and votes[-1].taxon else []
    conclusion = consensus.conclude(earlier + votes, needed, settings.solo_review)
    if conclusion != "settled":
        verdicts.settle(session, project, observation, State.PENDING, now)
        verdicts.enqueue(observation, conclusion)
    elif taxon := votes[-1].taxon:
        is_fit = all(one.fit_to_train for one in {one.reviewer_id: one for one in reviews}.values())
        verdicts.settle(
            session, project, observation, State.VERIFIED, now, session.get_one(Taxon, taxon), "expert", is_fit
        )
    else:
        verdicts.settle(session, project, observation, State.REJECTED, now, by="expert")


def _conclude_count(
    session: Session, project: Project, observation: Observation, reviews: Sequence[Review], now: datetime
) -> None:
    """Nobody is harmed by a miscount, so the latest review holds."""
    if reviews:
        last = reviews[-1]
        state = State.REJECTED if last.count is None else State.VERIFIED
        verdicts.settle(session, project, observation, state, now, None, "expert", last.fit_to_train, last.count)
    elif observation.contributor_id is None:
        count = observation.proposed_count
        verdicts.settle(session, project, observation, State.VERIFIED, now, by="import", count=count)
    else:
        verdicts.settle(session, project, observation, State.PENDING, now)
        verdicts.enqueue(observation, "undone")


def _record(
    session: Session, project: Project, observation: Observation, caller: Caller, decision: Decision, now: datetime
) -> None:
    taxon = count = None
    if decision.decision == "accept" and project.settings.counts:
        counts = (decision.count, observation.count, observation.proposed_count)
        if (count := next((one for one in counts if one is not None), None)) is None:
            raise Invalid("the observation has no proposed count; send `count` with `accept`")
    elif decision.decision == "accept":
        if decision.label == "":
            raise Invalid("`label` is blank; leave it out to accept the proposed label")
        label = decision.label or (observation.taxon.name if observation.taxon else observation.proposed_label)
        if not label:
            raise Invalid("the observation has no proposed label; send `label` with `accept`")
        taxon = taxa.resolve(session, project, label)
    added = Review(
        observation_id=observation.id,
        reviewer_id=caller.token.id,
        decision=decision.decision,
        taxon_id=taxon.id if taxon else None,
        count=count,
        fit_to_train=decision.fit_to_train,
        created_at=now,
    )
    session.add(added)
    session.flush()
    if decision.decision != "undo":
        session.add(StandingReview(review_id=added.id, observation_id=observation.id))
    elif own := [one for one in standing(session, observation) if one.reviewer_id == caller.token.id]:
        session.delete(session.get_one(StandingReview, own[-1].id))
    else:
        raise Conflict("you have no review of this observation to undo")


def _weigh(session: Session, project: Project, draw: Observation, is_undo: bool) -> None:
    """The first differing vote is an error, even while a second opinion is awaited: those are the worst errors."""
    proposed = taxa.named(session, project, draw.proposed_label or "")
    agreed = [
        bool(one.taxon_id) and taxa.current(session, one.taxon_id or 0) is proposed for one in standing(session, draw)
    ]
    if is_undo or draw.upheld is not False:
        draw.upheld = all(agreed) if agreed else None
        if draw.upheld is False:
            _recall(session, project, draw)


def _recall(session: Session, project: Project, audited: Observation) -> None:
    """A bad audit casts doubt on what was accepted from that contributor, or as that taxon, since the last good one."""
    own = Observation.project_id == project.id
    affected = []
    for alike in (
        Observation.contributor_id == audited.contributor_id,
        Observation.suggested_id == audited.suggested_id,
    ):
        good = select(func.max(Observation.id)).where(own, alike, Observation.upheld.is_(True))
        affected.append(alike & (Observation.id > (session.scalar(good.where(Observation.id < audited.id)) or 0)))
    ids = session.scalars(select(Observation.id).where(own, Observation.verified_by == "auto", or_(*affected))).all()
    verdicts.send_back(session, project, ids, "an audit found a wrong label among photos like it")
