"""Routes for curators."""

from typing import Annotated

from fastapi import BackgroundTasks, Query, Request

from ratoon import observations, reviews
from ratoon.observations import Page, Record
from ratoon.reviews import Decision
from ratoon.tables import Role
from ratoon.text import Text
from ratoon_gateway.access import MAX_ID, Authorised, WithStores, project_router

router = project_router("review", Role.CURATOR, Role.ADMIN)


@router.get("/review-queue")
def review_queue(
    caller: Authorised,
    stores: WithStores,
    cursor: Annotated[int, Query(ge=0, le=MAX_ID, description="`next_cursor` of the page before")] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Page:
    with stores.database.read() as session:
        return observations.review_queue(session, caller, cursor, limit)


@router.post("/observations/{id}/reviews", status_code=201)
def review(
    id: Text, decision: Decision, caller: Authorised, stores: WithStores, request: Request, later: BackgroundTasks
) -> Record:
    """Accepts, relabels or rejects. A later review replaces an earlier one."""
    with stores.database.write() as session:
        observation, queued = reviews.review(session, caller, id, decision, stores.clock())
    if queued:
        later.add_task(request.app.state.wake)
    return observations.record(observation)
