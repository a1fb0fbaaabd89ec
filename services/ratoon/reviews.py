"""Experts' reviews. They are only ever added: an undo is one more, and takes another out of the standing ones."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import (
    audits,
    consensus,
    experts,
    flags,
    guards,
    increments,
    observations,
    projects,
    taxa,
    undoing,
    verdicts,
)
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
    new_taxon: bool = Field(False, description="Confirms that a label which is nearly a known name is another plant")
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
        added = _record(session, project, observation, caller, decision, now)
        if decision.decision == "undo":
            _undo(session, project, observation, caller, now)
        else:
            before = undoing.remember(project, observation)
            session.add(StandingReview(review_id=added.id, observation_id=observation.id, before=before))
            _conclude_and_confirm(session, project, observation, now)
            audits.weigh(session, project, observation, standing(session, observation))
        is_queued |= increments.advance(session, project, now)
        reviewed.append(observation)
    return reviewed, is_queued


def standing(session: Session, observation: Observation) -> Sequence[Review]:
    query = select(Review).join(StandingReview).where(StandingReview.observation_id == observation.id)
    return session.scalars(query.order_by(Review.id)).all()


def conclude(session: Session, project: Project, observation: Observation, now: datetime) -> None:
    """Brings the observation's state in line with the reviews that stand."""
    reviews, settings = standing(session, observation), project.settings
    if not reviews:
        return
    if settings.counts:
        _conclude_count(session, project, observation, reviews[-1], now)
        return
    people = experts.people(session, project.id)
    votes = [
        Vote(people[cast.reviewer_id], cast.taxon_id and taxa.current(session, cast.taxon_id).id, cast.created_at)
        for cast in reviews
    ]
    imported = None if observation.contributor_id else taxa.named(session, project, observation.proposed_label or "")
    involved = guards.suspected(session, observation) | {vote.taxon for vote in votes if vote.taxon}
    needed = settings.experts if guards.guarded(session, project, involved) else 1
    earlier = [Vote(OPERATOR, imported.id, observation.received_at)] if imported and votes[-1].taxon else []
    conclusion = consensus.conclude(earlier + votes, needed, settings.solo_review)
    if conclusion != "settled":
        verdicts.settle(session, project, observation, State.PENDING, now)
        verdicts.enqueue(observation, conclusion)
    elif taxon := votes[-1].taxon:
        is_fit = all({people[cast.reviewer_id]: cast.fit_to_train for cast in reviews}.values())
        verdicts.settle(
            session, project, observation, State.VERIFIED, now, session.get_one(Taxon, taxon), "expert", is_fit
        )
    else:
        verdicts.settle(session, project, observation, State.REJECTED, now, by="expert")


def _conclude_count(session: Session, project: Project, observation: Observation, last: Review, now: datetime) -> None:
    """Nobody is harmed by a miscount, so the latest review holds."""
    state = State.REJECTED if last.count is None else State.VERIFIED
    verdicts.settle(session, project, observation, state, now, None, "expert", last.fit_to_train, last.count)


def _conclude_and_confirm(session: Session, project: Project, observation: Observation, now: datetime) -> None:
    """A verdict that experts reach on a doubted or flagged observation is never doubted again."""
    was_questioned = observation.doubt is not None or observation.flagged
    conclude(session, project, observation, now)
    if was_questioned and observation.state != State.PENDING:
        observation.confirmed = True


def _undo(session: Session, project: Project, observation: Observation, caller: Caller, now: datetime) -> None:
    """Takes back the caller's last review, and leaves the observation as it would be without it."""
    reviews, own_tokens = standing(session, observation), experts.tokens_of(session, caller)
    own = [cast for cast in reviews if cast.reviewer_id in own_tokens]
    if not own:
        raise Conflict("you have no review of this observation to undo")
    undone = session.get_one(StandingReview, own[-1].id)
    before = undoing.recollect(session, project, observation, undone.before, is_only=len(reviews) == 1)
    session.delete(undone)
    if later := [cast for cast in reviews if cast.id > undone.review_id]:
        # The next review now follows what this one followed.
        session.get_one(StandingReview, later[0].id).before = undone.before
        undoing.restore_marks(observation, before)
        _conclude_and_confirm(session, project, observation, now)
    elif len(reviews) > 1:
        conclude(session, project, observation, now)
        undoing.restore_marks(observation, before)
    else:
        undoing.restore(session, project, observation, before, now)
    undoing.restore_evidence(session, project, observation, before)
    audits.weigh(session, project, observation, standing(session, observation))
    audits.end_recalls(session, project, now)


def _record(
    session: Session, project: Project, observation: Observation, caller: Caller, decision: Decision, now: datetime
) -> Review:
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
        taxon = flags.resolve_label(session, project, label, is_new=decision.new_taxon)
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
    return added
