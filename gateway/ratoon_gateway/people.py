"""Routes for contributors, and for an admin to manage them and the curators."""

from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel

from ratoon import accounts, contributors, enrolments, projects
from ratoon.accounts import AccountRecord
from ratoon.contributors import ContributorRecord, Profile
from ratoon.stores import Stores
from ratoon.tables import Role
from ratoon.text import Name, Text
from ratoon.tokens import Caller
from ratoon_gateway.access import MAX_ID, MEMBERS, Authorised, RowId, WithStores, project_router
from ratoon_gateway.enrolment import Enrolled

router = project_router("contributors", *MEMBERS)
pairing_router = project_router("contributors", *MEMBERS, enrols=True)
admin_router = project_router("admin", Role.ADMIN)

Erase = Annotated[bool, Query(description="Also remove the photo, its place and time, and its embeddings")]


class Withdrawn(BaseModel):
    withdrawn: int


class Invitation(BaseModel):
    name: Name
    role: Literal["curator", "admin"] = "curator"


class Link(BaseModel):
    link: str


@router.get("/contributors/me")
def me(caller: Authorised, stores: WithStores) -> ContributorRecord:
    with stores.database.read() as session:
        return contributors.describe(contributors.find(session, caller.project, caller.token.contributor_id))


@router.patch("/contributors/me")
def change_me(profile: Profile, caller: Authorised, stores: WithStores) -> ContributorRecord:
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        return contributors.change(session, contributors.find(session, project, caller.token.contributor_id), profile)


@pairing_router.post("/contributors/me/devices", status_code=201)
def pair(caller: Authorised, stores: WithStores) -> Enrolled:
    """A token for another device of yours. The two share your photos, record and quota; it is revoked with yours."""
    with stores.database.write() as session:
        issued = enrolments.pair(session, caller, stores.clock())
    return Enrolled(**issued.model_dump(), public_key=caller.project.public_key)


@router.delete("/observations/{id}")
def withdraw(id: Text, caller: Authorised, stores: WithStores, erase: Erase = False) -> Withdrawn:
    """For its contributor, or an admin. No later run uses it."""
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        withdrawn = contributors.withdraw_observation(session, project, caller, id, erase, stores.clock())
    return Withdrawn(withdrawn=withdrawn)


@router.delete("/contributors/me/uploads/{id:path}")
def withdraw_upload(id: Text, caller: Authorised, stores: WithStores, erase: Erase = False) -> Withdrawn:
    """Withdraws a photo by the `id` that this device gave it. If none has that id, `withdrawn` is 0."""
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        withdrawn = contributors.withdraw_upload(session, project, caller.token, id, erase, stores.clock())
    return Withdrawn(withdrawn=withdrawn)


@router.delete("/contributors/me/observations")
def withdraw_mine(caller: Authorised, stores: WithStores, erase: Erase = False) -> Withdrawn:
    return _withdraw_all(stores, caller, caller.token.contributor_id, erase)


@admin_router.get("/contributors")
def list_contributors(
    caller: Authorised,
    stores: WithStores,
    after: Annotated[int, Query(ge=0, le=MAX_ID, description="The last id of the page before")] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[ContributorRecord]:
    with stores.database.read() as session:
        return contributors.listed(session, caller.project, after, limit)


@admin_router.delete("/contributors/{id}/observations")
def withdraw_theirs(id: RowId, caller: Authorised, stores: WithStores, erase: Erase = False) -> Withdrawn:
    return _withdraw_all(stores, caller, id, erase)


@admin_router.post("/contributors/{id}/recheck")
def recheck(id: RowId, caller: Authorised, stores: WithStores) -> dict[str, int]:
    """Sends all their verified photos back to the queue, to be relabelled. Training goes on without them."""
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        return {"sent_back": contributors.recheck(session, project, id, stores.clock())}


@admin_router.get("/curators")
def list_curators(caller: Authorised, stores: WithStores) -> list[AccountRecord]:
    with stores.database.read() as session:
        return accounts.listed(session, caller.project)


@admin_router.post("/curators", status_code=201)
def invite(invitation: Invitation, caller: Authorised, stores: WithStores) -> Link:
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        path = accounts.invite(session, project, invitation.name, Role(invitation.role), stores.clock())
    return Link(link=stores.config.url(path))


@admin_router.post("/curators/reset")
def reset(curator: Name, caller: Authorised, stores: WithStores) -> Link:
    with stores.database.write() as session:
        return Link(link=stores.config.url(accounts.reset(session, caller.project, curator, stores.clock())))


@admin_router.delete("/curators", status_code=204)
def remove(curator: Name, caller: Authorised, stores: WithStores) -> Response:
    with stores.database.write() as session:
        accounts.remove(session, caller.project, curator, stores.clock())
    return Response(status_code=204)


def _withdraw_all(stores: Stores, caller: Caller, contributor_id: int | None, erase: bool) -> Withdrawn:
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        return Withdrawn(
            withdrawn=contributors.withdraw_all(session, project, contributor_id, erase, stores.clock())[0]
        )
