"""The route by which an app gets a token of its own."""

from pydantic import BaseModel, Field

from ratoon import enrolments
from ratoon.tables import Role
from ratoon.text import Text
from ratoon.tokens import Issued
from ratoon_edge.client import MAX_EARLIER_TOKENS
from ratoon_gateway.access import Authorised, WithStores, project_router

router = project_router("devices", Role.ENROL, enrols=True)


class Enrolment(BaseModel):
    earlier_tokens: list[Text] = Field(
        [],
        max_length=MAX_EARLIER_TOKENS,
        description="The tokens that this device held before, so that it can erase what it sent with them",
    )


class Enrolled(Issued):
    public_key: dict[str, str] | None


@router.post("/devices", status_code=201)
def enrol(caller: Authorised, stores: WithStores, enrolment: Enrolment | None = None) -> Enrolled:
    """Takes an enrolment key as the bearer token, and answers with a new device token and the key to pin."""
    secrets = enrolment.earlier_tokens if enrolment else []
    with stores.database.write() as session:
        issued = enrolments.enrol(session, caller, secrets, stores.clock())
    return Enrolled(**issued.model_dump(), public_key=caller.project.public_key)
