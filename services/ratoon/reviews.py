"""Verdicts on observations. Reviews are only ever added; an observation shows the latest."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from ratoon import increments, observations, projects, taxa
from ratoon.errors import Invalid
from ratoon.tables import Observation, Project, Review, State, Taxon
from ratoon.text import Name
from ratoon.tokens import Caller


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    decision: Literal["accept", "reject"]
    label: Name | None = Field(None, description="With `accept`, replaces the label; a new name adds a class")


def review(
    session: Session, caller: Caller, public_id: str, decision: Decision, now: datetime
) -> tuple[Observation, bool]:
    """The observation as it now stands, and whether this review queued a run."""
    project = projects.find(session, caller.project.name, lock=True)
    observation = observations.find(session, caller, public_id)
    taxon = None
    if decision.decision == "accept":
        if decision.label == "":
            raise Invalid("`label` is blank; leave it out to accept the proposed label")
        label = decision.label or (observation.taxon.name if observation.taxon else observation.proposed_label)
        if not label:
            raise Invalid("the observation has no proposed label; send `label` with `accept`")
        taxon = taxa.resolve(session, project, label)
    session.add(
        Review(
            observation_id=observation.id,
            reviewer_id=caller.token.id,
            decision=decision.decision,
            taxon_id=taxon.id if taxon else None,
            created_at=now,
        )
    )
    settle(project, observation, taxon, now)
    return observation, increments.advance(session, project, now)


def settle(project: Project, observation: Observation, taxon: Taxon | None, now: datetime) -> None:
    """Verifies the observation as `taxon`, or with None rejects it. The caller holds the project's lock."""
    state = State.VERIFIED if taxon else State.REJECTED
    if (observation.state, observation.taxon) == (state, taxon):
        return
    if State.VERIFIED in (observation.state, state):
        # A correction counts like a new photo: it too has to reach a run without anyone asking.
        increments.count(project, observation, now)
    observation.confirmed = observation.doubt is not None
    observation.state, observation.taxon, observation.doubt = state, taxon, None


def send_back(session: Session, project: Project, ids: Iterable[int], revision: int, doubt: str) -> int:
    """Returns verified observations to the queue, except those reviewed again since `revision`."""
    sent = 0
    for observation in (session.get_one(Observation, one) for one in ids):
        if observation.state == State.VERIFIED and (observation.revision or 0) <= revision:
            observation.state, observation.doubt = State.PENDING, doubt
            sent += 1
    project.revision += sent
    return sent
