"""Routes for a project's admin."""

from typing import Annotated, Any

from fastapi import BackgroundTasks, Query, Request
from pydantic import BaseModel

from ratoon import jobs, overrides, projects, status, tokens
from ratoon.overrides import Override
from ratoon.settings import Settings
from ratoon.status import RunRecord, Status
from ratoon.tables import Role
from ratoon.tokens import Issued, NewToken, TokenRecord
from ratoon_gateway.access import MAX_ID, Authorised, RowId, WithStores, project_router

router = project_router("admin", Role.ADMIN)


class TokenPage(BaseModel):
    items: list[TokenRecord]
    next_cursor: str | None


@router.get("/settings")
def read_settings(caller: Authorised) -> Settings:
    return caller.project.settings


@router.patch("/settings")
def change_settings(changes: dict[str, Any], caller: Authorised, stores: WithStores) -> Settings:
    """Changes the settings that are named, all of them or none."""
    with stores.database.write() as session:
        return projects.change(session, caller.project.name, changes, stores.clock()).settings


@router.get("/status")
def read_status(caller: Authorised, stores: WithStores) -> Status:
    with stores.database.read() as session:
        return status.status(session, projects.find(session, caller.project.name), stores.clock())


@router.post("/runs", status_code=202)
def start_run(caller: Authorised, stores: WithStores, request: Request, later: BackgroundTasks) -> RunRecord:
    """Queues a run on all that is verified; `/status` shows how it goes."""
    with stores.database.write() as session:
        job = jobs.queue_run(session, caller.project, stores.clock(), "manual")
    later.add_task(request.app.state.wake)
    return RunRecord.model_validate(job)


@router.delete("/runs/{id}")
def cancel_run(id: RowId, caller: Authorised, stores: WithStores) -> RunRecord:
    with stores.database.write() as session:
        return RunRecord.model_validate(jobs.cancel(session, caller.project, id, stores.clock()))


@router.post("/runs/{id}/override", status_code=202)
def override_run(
    id: RowId, override: Override, caller: Authorised, stores: WithStores, request: Request, later: BackgroundTasks
) -> RunRecord:
    """Has the worker release a candidate that the gate held or refused."""
    with stores.database.write() as session:
        project, by = projects.find(session, caller.project.name, lock=True), f"token {caller.token.id}"
        job = overrides.request(session, project, id, override.reason, by, stores.clock())
    later.add_task(request.app.state.wake)
    return RunRecord.model_validate(job)


@router.get("/tokens")
def list_tokens(
    caller: Authorised,
    stores: WithStores,
    cursor: Annotated[int, Query(ge=0, le=MAX_ID)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> TokenPage:
    with stores.database.read() as session:
        found = tokens.listed(session, caller.project, cursor, limit + 1)
    return TokenPage(items=found[:limit], next_cursor=str(found[limit - 1].id) if len(found) > limit else None)


@router.post("/tokens", status_code=201)
def create_token(new: NewToken, caller: Authorised, stores: WithStores) -> Issued:
    with stores.database.write() as session:
        return tokens.issue(session, caller.project, new.role, stores.clock(), new.note)


@router.delete("/tokens/{id}")
def revoke_token(
    id: RowId,
    caller: Authorised,
    stores: WithStores,
    enrolled: Annotated[bool, Query(description="Also revoke the devices that this key enrolled")] = False,
) -> list[TokenRecord]:
    with stores.database.write() as session:
        return tokens.revoke(session, caller.project, id, stores.clock(), enrolled=enrolled)
