"""Routes that describe releases and steer a rollout. The sweep signs the manifest that follows, within seconds."""

from typing import Annotated, Any

from fastapi import Query
from sqlalchemy.orm import Session

from ratoon import descriptions, model_card, projects, releases, rollouts
from ratoon.stores import Stores
from ratoon.tables import Project, Role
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


@router.post("/releases/{version}/reinstate")
def reinstate(version: RowId, caller: Authorised, stores: WithStores) -> dict[str, Any]:
    """Releases a reverted model again, under a new version. Answers as `GET /rollout` does."""
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        rollouts.reinstate(session, project, version, f"token {caller.token.id}", stores.clock())
        return _outcome(stores, session, project)


@router.post("/rollout/{action}")
def steer(
    action: rollouts.Action,
    caller: Authorised,
    stores: WithStores,
    version: Annotated[
        int | None, Query(ge=1, le=MAX_ID, description="The newest version on offer, as you saw it; 409 if it changed")
    ] = None,
    to: Annotated[int | None, Query(ge=1, le=MAX_ID, description="For `rollback`: the version to go back to")] = None,
) -> dict[str, Any]:
    """Devices hear of it once the sweep has signed the manifest. Until then, `published` is false."""
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        rollouts.steer(session, project, action, version, to, f"token {caller.token.id}", stores.clock())
        return _outcome(stores, session, project)


def _outcome(stores: Stores, session: Session, project: Project) -> dict[str, Any]:
    # `POST /identify` uses the stable release from this commit on, so an older model gets today's warnings in it.
    if project.taxa_changed:
        descriptions.refresh(stores, session, project)
    return rollouts.describe(session, project, stores.clock())
