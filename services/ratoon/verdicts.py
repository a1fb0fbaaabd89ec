"""The one place where an observation's state changes, with all that follows. Callers hold the project's lock."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import delete
from sqlalchemy.orm import Session

from ratoon import increments, taxa, tiers
from ratoon.tables import Contributor, Observation, Project, StandingReview, State, Taxon


def settle(
    session: Session,
    project: Project,
    observation: Observation,
    state: State,
    now: datetime,
    taxon: Taxon | None = None,
    by: str | None = None,
    fit_to_train: bool = True,
    count: int | None = None,
) -> None:
    """`by` is `expert`, `import` or `auto`, for a verdict of verified or rejected."""
    before = (observation.state, observation.taxon, observation.count, observation.fit_to_train)
    if before != (state, taxon, count, fit_to_train) and State.VERIFIED in (observation.state, state):
        # A correction counts like a new photo: it too has to reach a run without anyone asking.
        increments.count(project, observation, now)
    if state != State.PENDING:
        observation.doubt, observation.flagged = None, False
    if state != observation.state:
        observation.discarded_at = now if state in (State.REJECTED, State.WITHDRAWN) else None
    observation.state, observation.taxon, observation.fit_to_train = state, taxon, fit_to_train
    observation.count, observation.verified_by, observation.claimed_by = count, by, None
    # Withdrawing a photo does not wipe out an error.
    if state != State.WITHDRAWN:
        _credit(session, project, observation)


def enqueue(observation: Observation, reason: str, may_go_ahead: bool = True) -> None:
    """Gives a pending observation its reason and its place in the queue."""
    head_start = tiers.head_start(reason, observation.confidence, observation.drawn) if may_go_ahead else 0
    observation.reason, observation.rank = reason, observation.received_at.timestamp() - head_start


def send_back(
    session: Session, project: Project, ids: Iterable[int], doubt: str, unless_since: int | None = None
) -> int:
    """Returns verified observations to the queue, except those whose verdict changed after that revision."""
    sent = 0
    for observation in (session.get_one(Observation, one) for one in ids):
        is_newer = unless_since is not None and (observation.revision or 0) > unless_since
        if observation.state == State.VERIFIED and not is_newer:
            session.execute(delete(StandingReview).where(StandingReview.observation_id == observation.id))
            observation.state, observation.verified_by, observation.doubt = State.PENDING, None, doubt
            enqueue(observation, "doubt")
            _credit(session, project, observation)
            sent += 1
    project.revision += sent
    return sent


def _credit(session: Session, project: Project, observation: Observation) -> None:
    """Keeps the contributor's record equal to the sum of their observations."""
    credit = None
    label, count = observation.proposed_label, observation.proposed_count
    if observation.contributor_id and (label or count is not None) and observation.verified_by:
        upheld = observation.taxon is taxa.named(session, project, label) if label else observation.count == count
        upheld = upheld and observation.state == State.VERIFIED
        credit = "accepted" if observation.verified_by == "auto" else "right" if upheld else "wrong"
        # Agreeing with the model shows no skill, though being wrong with it shows the lack.
        if credit == "right" and observation.label_source == "model":
            credit = None
    if credit != observation.credit:
        contributor = session.get_one(Contributor, observation.contributor_id)
        for name, step in ((observation.credit, -1), (credit, 1)):
            if name:
                setattr(contributor, name, getattr(contributor, name) + step)
        observation.credit = credit
