"""Reading observations. This module alone decides what a reader sees of one."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon.errors import NotFound
from ratoon.tables import Observation, Receipt, Role, State, Token
from ratoon.tokens import Caller


class Record(BaseModel):
    id: str
    state: State
    sha256: str
    media: dict[str, str] = Field(description="The SHA-256 of each picture, by role")
    label: str | None = Field(description="The verified label; until there is one, the proposed label")
    proposed_label: str | None = None
    count: int | None = Field(None, description="The verified count; until there is one, the proposed count")
    proposed_count: int | None = None
    label_source: str | None = None
    captured_at: str | None = None
    received_at: datetime | None = None
    latitude: float | None = None
    longitude: float | None = None
    group: str | None = None
    domain: str | None = None
    doubt: str | None = Field(None, description="Why it came back to the review queue")
    reason: str | None = Field(None, description="Why a pending one waits for an expert")
    verified_by: str | None = Field(None, description="`expert`, `import` or `auto`")
    fit_to_train: bool = True
    contributor: int | None = None
    licence: str | None = None
    creator: str | None = Field(None, description="Of an imported photo")
    source: str | None = None


class Page(BaseModel):
    items: list[Record]
    next_cursor: str | None


def find(session: Session, caller: Caller, public_id: str) -> Observation:
    """A device finds only what its contributor holds a receipt for; curators and admins find everything."""
    found = None
    if caller.token.role != Role.DEVICE:
        query = select(Observation).where(Observation.project_id == caller.project.id)
        found = session.scalar(query.where(Observation.public_id == public_id))
    if found is None and (receipt := _receipt(session, caller, public_id)):
        found = receipt.observation
    if found is None:
        raise NotFound(f"there is no observation {public_id!r} that this token may read")
    return found


def read(session: Session, caller: Caller, public_id: str) -> Record:
    receipt = _receipt(session, caller, public_id)
    return receipted(receipt) if receipt else record(find(session, caller, public_id))


def receipted(receipt: Receipt) -> Record:
    """Whoever sent a photo second sees only their own words, which nobody reviews."""
    if receipt.claim is None:
        # Why it waits could tell a contributor which of their photos an expert will check.
        return record(receipt.observation).model_copy(update={"reason": None})
    own = {**receipt.claim, "proposed_label": receipt.claim["label"], "proposed_count": receipt.claim.get("count")}
    stored = receipt.observation
    return Record(id=receipt.public_id, state=State.PENDING, sha256=stored.sha256, media=stored.media, **own)


def record(observation: Observation) -> Record:
    """For its contributor, curators and admins only."""
    return Record(
        id=observation.public_id,
        state=State(observation.state),
        sha256=observation.sha256,
        media=observation.media,
        label=observation.taxon.name if observation.taxon else observation.proposed_label,
        proposed_label=observation.proposed_label,
        count=observation.proposed_count if observation.count is None else observation.count,
        proposed_count=observation.proposed_count,
        label_source=observation.label_source,
        captured_at=observation.captured_at,
        received_at=observation.received_at,
        latitude=observation.latitude,
        longitude=observation.longitude,
        group=observation.group_name,
        domain=observation.domain,
        doubt=observation.doubt,
        reason=observation.reason if observation.state == State.PENDING else None,
        verified_by=observation.verified_by,
        fit_to_train=observation.fit_to_train,
        contributor=observation.contributor_id,
        licence=observation.licence,
        creator=observation.creator,
        source=observation.source,
    )


def _receipt(session: Session, caller: Caller, public_id: str) -> Receipt | None:
    own = (
        select(Receipt)
        .join(Token)
        .where(Token.contributor_id == caller.token.contributor_id, Receipt.public_id == public_id)
    )
    return session.scalar(own.limit(1))
