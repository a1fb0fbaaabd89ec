"""Routes that describe releases and steer a rollout. The sweep signs the manifest that follows, within seconds."""

from typing import Annotated, Any

from fastapi import Query

from ratoon import model_card, projects, releases, rollouts
from ratoon.tables import Role
from ratoon_gateway.access import MAX_ID, Authorised, RowId, WithStores, project_router

router = project_router("admin", Role.ADMIN)


@router.get("/releases/{version}/card")
def card(version: RowId, caller: Authorised, stores: WithStores) -> dict[str, Any]:
    """The model card: data and credits, settings, accuracy, the weakest classes, calibration and size."""
    with stores.database.read() as session:
        return model_card.read(stores, caller.project.name, releases.find(session, caller.project, version))


@router.get("/rollout")
def show(caller: Authorised, stores: WithStores) -> dict[str, Any]:
    with stores.database.read() as session:
        return rollouts.describe(session, projects.find(session, caller.project.name), stores.clock())


@router.post("/rollout/{action}")
def steer(
    action: rollouts.Action,
    caller: Authorised,
    stores: WithStores,
    to: Annotated[int | None, Query(ge=1, le=MAX_ID, description="For `rollback`: the version to go back to")] = None,
) -> dict[str, Any]:
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        rollouts.steer(session, project, action, to, f"token {caller.token.id}", stores.clock())
        return rollouts.describe(session, project, stores.clock())
