"""The route by which an app gets a token of its own."""

from ratoon import tokens
from ratoon.tables import Role
from ratoon.tokens import Issued
from ratoon_gateway.access import Authorised, WithStores, project_router

router = project_router("devices", Role.ENROL, enrols=True)


class Enrolled(Issued):
    public_key: dict[str, str] | None


@router.post("/devices", status_code=201)
def enrol(caller: Authorised, stores: WithStores) -> Enrolled:
    """Takes an enrolment key as the bearer token, and answers with a new device token and the key to pin."""
    with stores.database.write() as session:
        issued = tokens.issue(session, caller.project, Role.DEVICE, stores.clock(), enrolled_by=caller.token.id)
    return Enrolled(**issued.model_dump(), public_key=caller.project.public_key)
