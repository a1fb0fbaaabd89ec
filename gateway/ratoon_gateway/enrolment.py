"""The route by which an app gets a token of its own."""

from typing import Annotated

from fastapi import Header

from ratoon import enrolments
from ratoon.tables import Role
from ratoon.tokens import Issued
from ratoon_edge.client import EARLIER_TOKENS_HEADER, MAX_EARLIER_TOKENS
from ratoon_gateway.access import Authorised, WithStores, project_router

router = project_router("devices", Role.ENROL, enrols=True)

EarlierTokens = Annotated[
    str,
    Header(
        alias=EARLIER_TOKENS_HEADER,
        description="The tokens that this device held before, oldest first and separated by commas,"
        f" so that it can erase what it sent with them. The last {MAX_EARLIER_TOKENS} count",
    ),
]


class Enrolled(Issued):
    public_key: dict[str, str] | None


@router.post("/devices", status_code=201)
def enrol(caller: Authorised, stores: WithStores, earlier: EarlierTokens = "") -> Enrolled:
    """Takes an enrolment key as the bearer token, and answers with a new device token and the key to pin."""
    secrets = earlier.replace(",", " ").split()[-MAX_EARLIER_TOKENS:]
    with stores.database.write() as session:
        issued = enrolments.enrol(session, caller, secrets, stores.clock())
    return Enrolled(**issued.model_dump(), public_key=caller.project.public_key)
