"""The people behind devices: their record, their licence, and taking their photos back."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, case, func, select, update
from sqlalchemy.orm import Session

from ratoon import increments, jobs, tiers, verdicts
from ratoon.errors import NotFound
from ratoon.tables import Contributor, Observation, Project, Receipt, State, Token
from ratoon.text import Name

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
    """How many there were, and the job that erases them."""
    found = everything(session, find(session, project, contributor_id))
    _blank_claims(session, Receipt.token_id.in_(select(Token.id).where(Token.contributor_id == contributor_id)))
    return len(found), withdraw(session, project, found, erase, now)


def _blank_claims(session: Session, which: ColumnElement[bool]) -> None:
    """What was said of a photo by those who sent it second includes their place and time."""
    session.execute(update(Receipt).where(which, Receipt.claim.is_not(None)).values(claim={"label": None}))


def withdraw(
    session: Session, project: Project, found: Sequence[Observation], erase: bool, now: datetime
) -> int | None:
    """No later run uses them. Returns the job that erases them, if asked to. The caller holds the project's lock."""
    for observation in found:
        verdicts.settle(session, project, observation, State.WITHDRAWN, now)
        if erase:
            for name in (
                "latitude",
                "longitude",
                "captured_at",
                "group_name",
                "domain",
                "fingerprint",
                "creator",
                "source",
            ):
                setattr(observation, name, None)
            observation.erased = True
            _blank_claims(session, Receipt.observation_id == observation.id)
    increments.advance(session, project, now)
    if not (erase and found):
        return None
    return jobs.queue(session, project, "erase", now, "withdrawal", photos=[one.sha256 for one in found]).id
