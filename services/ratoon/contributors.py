"""The people behind devices: their record, their licence, and taking their photos back."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, Select, case, func, select, update
from sqlalchemy.orm import Session

from ratoon import audits, erasure, increments, jobs, observations, tiers, verdicts
from ratoon.batching import chunks
from ratoon.errors import Forbidden, NotFound
from ratoon.tables import Contributor, EarlierToken, Observation, Project, Receipt, Role, State, Token
from ratoon.text import Name
from ratoon.tokens import Caller

Licence = Literal["CC0-1.0", "CC-BY-4.0", "CC-BY-SA-4.0", "CC-BY-NC-4.0", "all-rights-reserved"]


# Whom to credit for an observation, in a query that joins its contributor.
CREATOR = func.coalesce(Observation.creator, case((~Contributor.is_backlog, Contributor.name)))


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name | None = Field(None, description="For credits")
    licence: Licence | None = Field(
        None, description="Of photos uploaded from now on, and of earlier ones that have none"
    )


class ContributorRecord(BaseModel):
    id: int
    name: str | None
    licence: str | None
    right: int = Field(description="Labels that an expert upheld")
    wrong: int = Field(description="Labels that an expert changed or rejected")
    accepted: int = Field(description="Labels that were accepted automatically")
    trust: float


def find(session: Session, project: Project, contributor_id: int | None) -> Contributor:
    contributor = session.get(Contributor, contributor_id)
    if contributor is None or contributor.project_id != project.id:
        raise NotFound(f"the project has no contributor {contributor_id}")
    return contributor


def backlog(session: Session, project: Project) -> Contributor:
    """Stands for the operator's unverified imports, which earn trust as anyone's uploads do."""
    found = session.scalar(select(Contributor).where(Contributor.project_id == project.id, Contributor.is_backlog))
    if found is None:
        session.add(found := Contributor(project_id=project.id, name="unverified imports", is_backlog=True))
        session.flush()
    return found


def describe(one: Contributor) -> ContributorRecord:
    stored = {name: getattr(one, name) for name in ContributorRecord.model_fields.keys() - {"trust"}}
    return ContributorRecord(**stored, trust=tiers.trust(one.right, one.wrong, one.accepted))


def listed(session: Session, project: Project, after: int = 0, limit: int | None = None) -> list[ContributorRecord]:
    """Those who have sent anything."""
    has_sent = select(Observation.id).where(Observation.contributor_id == Contributor.id).exists()
    query = select(Contributor).where(Contributor.project_id == project.id, Contributor.id > after, has_sent)
    return [describe(one) for one in session.scalars(query.order_by(Contributor.id).limit(limit))]


def change(session: Session, contributor: Contributor, profile: Profile) -> ContributorRecord:
    for name, value in profile.model_dump(exclude_unset=True).items():
        setattr(contributor, name, value)
    own = update(Observation).where(Observation.contributor_id == contributor.id, Observation.licence.is_(None))
    session.execute(own.values(licence=contributor.licence))
    return describe(contributor)


def everything(session: Session, contributor: Contributor) -> Sequence[Observation]:
    return session.scalars(select(Observation).where(Observation.contributor_id == contributor.id)).all()


def recheck(session: Session, project: Project, contributor_id: int, now: datetime) -> int:
    ids = [one.id for one in everything(session, find(session, project, contributor_id))]
    sent = verdicts.send_back(session, project, ids, "an admin asked for this contributor's photos to be checked again")
    if sent:
        jobs.queue_run(session, project, now, "doubt")
    return sent


def withdraw_all(
    session: Session, project: Project, contributor_id: int | None, erase: bool, now: datetime
) -> tuple[int, int | None]:
    """Withdraws a contributor's photos, and those that their devices sent before enrolling again.

    Returns how many there were, and the job that erases them.
    """
    own = everything(session, find(session, project, contributor_id))
    earlier = _first_sent(session, Receipt.token_id.in_(_earlier_tokens(contributor_id)))
    found = [*own, *earlier]
    return len(found), _take_back(session, project, found, _receipts_of(contributor_id), erase, now)


def withdraw_observation(
    session: Session, project: Project, caller: Caller, public_id: str, erase: bool, now: datetime
) -> int:
    """Withdraws the observation that has this id. Returns 0 if the caller could only erase what they said of it."""
    receipts = _receipts_of(caller.token.contributor_id) & (Receipt.public_id == public_id)
    has_sent = session.scalar(select(Receipt.token_id).where(receipts).limit(1)) is not None
    found = _first_sent(session, receipts)
    if not found and caller.token.role == Role.ADMIN:
        found = [observations.find(session, caller, public_id)]
    if not found and not (has_sent and erase):
        observations.find(session, caller, public_id)  # What the caller may not read is not found.
        raise Forbidden("only whoever first sent a photo, or an admin, can withdraw it")
    _take_back(session, project, found, receipts, erase, now)
    return len(found)


def withdraw_upload(
    session: Session, project: Project, token: Token, upload_id: str, erase: bool, now: datetime
) -> int:
    """Withdraws what this device sent under that `id`, now or before it enrolled again. Returns how many photos."""
    senders = [token.id, *session.scalars(_earlier_tokens(token.contributor_id))]
    receipts = Receipt.token_id.in_(senders) & (Receipt.key == erasure.ID_PREFIX + upload_id)
    found = _first_sent(session, receipts)
    _take_back(session, project, found, receipts, erase, now)
    return len(found)


def withdraw(
    session: Session, project: Project, found: Sequence[Observation], erase: bool, now: datetime
) -> int | None:
    """No later run uses them. Returns the job that erases them, if asked to. The caller holds the project's lock."""
    for observation in found:
        verdicts.settle(session, project, observation, State.WITHDRAWN, now)
    audits.weigh_withdrawals(session, project, found)
    increments.advance(session, project, now)
    if not (erase and found):
        return None
    for chunk in chunks(found, 1000):
        for observation in chunk:
            erasure.blank_observation(session, observation)
        erasure.blank_receipts(session, Receipt.observation_id.in_([observation.id for observation in chunk]))
    photos = [observation.sha256 for observation in found]
    return jobs.queue(session, project, "erase", now, "withdrawal", photos=photos).id


def _take_back(
    session: Session,
    project: Project,
    found: Sequence[Observation],
    receipts: ColumnElement[bool],
    erase: bool,
    now: datetime,
) -> int | None:
    """Withdraws the photos, and blanks what these receipts say of any that somebody else had sent first."""
    blanked = erasure.blank_receipts(session, receipts, Receipt.claim.is_not(None))
    if erase and blanked and not found:
        # There is no photo to delete, but the database's files still hold the place and time.
        return jobs.queue(session, project, "erase", now, "withdrawal", photos=[]).id
    return withdraw(session, project, found, erase, now)


def _earlier_tokens(contributor_id: int | None) -> Select[int]:
    return select(EarlierToken.token_id).where(EarlierToken.contributor_id == contributor_id)


def _receipts_of(contributor_id: int | None) -> ColumnElement[bool]:
    present = select(Token.id).where(Token.contributor_id == contributor_id)
    return Receipt.token_id.in_(present.union(_earlier_tokens(contributor_id)))


def _first_sent(session: Session, receipts: ColumnElement[bool]) -> Sequence[Observation]:
    """The observations behind these receipts, without those that another contributor had sent first."""
    own = select(Receipt.observation_id).where(receipts, Receipt.claim.is_(None))
    return session.scalars(select(Observation).where(Observation.id.in_(own))).all()
