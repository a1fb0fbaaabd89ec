"""Routes for curators. The console's script calls these too."""

from typing import Annotated

from fastapi import BackgroundTasks, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from ratoon import cases, experts, observations, projects, review_queue, reviews
from ratoon.cases import Case, ReviewRecord
from ratoon.observations import Page, Record
from ratoon.reviews import Decision
from ratoon.text import Name, Text
from ratoon_gateway.access import CURATORS, Authorised, WithStores, project_router

router = project_router("review", *CURATORS)

Cursor = Annotated[str | None, Query(pattern=review_queue.CURSOR, description="`next_cursor` of the page before")]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    count: int = Field(1, ge=1, le=100)
    skip: list[Text] = Field([], max_length=1000, description="Ids that you have, or pass over")
    label: Name | None = None


class Batch(Decision):
    ids: list[Text] = Field(min_length=1, max_length=200)


@router.get("/review-queue")
def list_queue(
    caller: Authorised, stores: WithStores, cursor: Cursor = None, limit: Limit = 100, label: Name | None = None
) -> Page:
    """What you could review, most useful first, without what another curator has claimed."""
    with stores.database.read() as session:
        return review_queue.page(session, caller, stores.clock(), limit, cursor, label)


@router.post("/review-queue/claims")
def claim(wanted: Wanted, caller: Authorised, stores: WithStores) -> Page:
    """Hands you the next ones, and nobody else for ten minutes."""
    with stores.database.write() as session:
        projects.find(session, caller.project.name, lock=True)
        found = review_queue.claim(session, caller, stores.clock(), wanted.count, wanted.skip, label=wanted.label)
        return Page(items=[observations.record(one) for one in found], next_cursor=None)


@router.get("/flagged")
def flagged(caller: Authorised, stores: WithStores, limit: Limit = 100) -> list[Record]:
    """Verified observations whose label the teacher strongly doubts. A review of one takes it off the list."""
    with stores.database.read() as session:
        return [observations.record(one) for one in review_queue.flagged(session, caller, limit)]


@router.get("/observations/{id}/case")
def case(id: Text, caller: Authorised, stores: WithStores) -> Case:
    """The teacher's candidates, reference photos, near-duplicates and the contributor's record."""
    with stores.database.read() as session:
        return cases.case(session, caller.project, observations.find(session, caller, id))


@router.get("/observations/{id}/reviews")
def trail(id: Text, caller: Authorised, stores: WithStores) -> list[ReviewRecord]:
    """The audit trail. While a blind opinion is wanted, it leaves out what other experts said, or said and undid."""
    with stores.database.read() as session:
        return cases.trail(session, observations.find(session, caller, id), experts.tokens_of(session, caller))


@router.post("/observations/{id}/reviews", status_code=201)
def review(
    id: Text, decision: Decision, caller: Authorised, stores: WithStores, request: Request, later: BackgroundTasks
) -> Record:
    """Accepts, relabels, rejects or undoes. It stays `pending` if another expert is needed."""
    return review_many(Batch(ids=[id], **decision.model_dump()), caller, stores, request, later)[0]


@router.post("/reviews", status_code=201)
def review_many(
    batch: Batch, caller: Authorised, stores: WithStores, request: Request, later: BackgroundTasks
) -> list[Record]:
    """One decision for several observations: all of them, or none."""
    with stores.database.write() as session:
        reviewed, is_queued = reviews.review(session, caller, batch.ids, batch, stores.clock())
    if is_queued:
        later.add_task(request.app.state.wake)
    return [observations.record(observation) for observation in reviewed]
