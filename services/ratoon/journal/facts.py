"""What a journal entry says. This is a stored format: a later release has to read every kind of fact that is here.

A fact holds no secret, nor a hash of one, and nothing that an erasure removes.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field


class OfToken(BaseModel):
    """Names a token by its time as well as its id, since ids are given out again after a restore."""

    token_id: int
    token_created_at: datetime


class TokenChanged(OfToken):
    """It was revoked, or it is that of a removed curator who was invited again."""

    kind: Literal["token"] = "token"
    role: str
    revoked_at: datetime | None


class PasswordChanged(OfToken):
    """The account's password or invitation link was set, used or ended, so the earlier ones are void."""

    kind: Literal["password"] = "password"


class PhotoWithdrawn(BaseModel):
    kind: Literal["withdrawal"] = "withdrawal"
    sha256: str
    erased: bool


class ClaimErased(OfToken):
    """This token's holder took back what they had said of a photo that somebody else sent first."""

    kind: Literal["claim"] = "claim"
    sha256: str


class ReleaseReverted(BaseModel):
    kind: Literal["revert"] = "revert"
    version: int
    reason: str


class TaxonRenamed(BaseModel):
    kind: Literal["rename"] = "rename"
    name: str
    new_name: str


class TaxonMerged(BaseModel):
    kind: Literal["merge"] = "merge"
    name: str
    into: str


class TaxonMarked(BaseModel):
    """All the marks that a taxon has after one of them changed."""

    kind: Literal["marks"] = "marks"
    name: str
    toxicity: str
    sensitive: bool
    look_alikes: list[str]
    listed_as: list[str]
    is_distinct: bool


class KeyRotated(BaseModel):
    kind: Literal["key"] = "key"
    public_key: dict[str, Any]
    rotations: list[str]


TaxonFact = TaxonRenamed | TaxonMerged | TaxonMarked
Fact = TokenChanged | PasswordChanged | PhotoWithdrawn | ClaimErased | ReleaseReverted | TaxonFact | KeyRotated


class Entry(BaseModel):
    """The facts of one transaction about one project."""

    # Tells the project from an earlier one of the same name.
    project_created_at: datetime
    # Later than that of the entry before, whatever the clock said.
    recorded_at: datetime
    # The hash of the entry before, so that a gap shows.
    previous: str | None
    facts: list[Annotated[Fact, Field(discriminator="kind")]]
