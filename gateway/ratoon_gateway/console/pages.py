"""The pages that a signed-in curator sees."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from ratoon import cases, guards, observations, projects, releases, review_queue, rollouts, status, taxa, wanted
from ratoon.tables import Observation
from ratoon.text import Name, Text
from ratoon.tokens import Caller
from ratoon_gateway import cookies
from ratoon_gateway.access import CURATORS, WithStores, signed_in
from ratoon_gateway.console.rendering import ConsoleRoute, render
from ratoon_gateway.curation import Cursor

router = APIRouter(prefix="/console/{name}", route_class=ConsoleRoute)

GRID, SHOWN = 24, 10
# The grid offers the labels of this many photos from the head of the queue.
GRID_SURVEY = 500


def _signed_in(name: str, request: Request, stores: WithStores) -> Caller:
    return signed_in(stores, request.cookies.get(cookies.name(name), ""), name, CURATORS)


SignedIn = Annotated[Caller, Depends(_signed_in)]


@router.get("/")
def overview(caller: SignedIn, stores: WithStores, request: Request) -> Response:
    project, now = caller.project, stores.clock()
    with stores.database.read() as session:
        return render(
            request,
            "overview.html",
            caller=caller,
            state=status.status(session, project, now),
            rollout=rollouts.describe(session, project, now),
            rollback_target=rollouts.rollback_target(session, project),
            reinstatable=[release.version for release in releases.still_reverted(releases.listed(session, project))],
            wanted=wanted.most_wanted(session, project, SHOWN),
            flagged=[observations.record(one) for one in review_queue.flagged(session, caller, SHOWN)],
            taxa=taxa.listed(session, project),
        )


@router.get("/review")
def review(caller: SignedIn, request: Request) -> Response:
    return render(request, "review.html", caller=caller)


@router.get("/cases/{id}")
def case(id: Text, caller: SignedIn, stores: WithStores, request: Request) -> Response:
    """A part of the review page, which its script fetches ahead."""
    with stores.database.read() as session:
        found = cases.case(session, caller.project, observations.find(session, caller, id))
    return render(request, "count.html" if caller.project.settings.counts else "case.html", case=found)


@router.get("/grid")
def grid(caller: SignedIn, stores: WithStores, request: Request, label: Name = "", cursor: Cursor = None) -> Response:
    now = stores.clock()
    if not label:
        with stores.database.read() as session:
            head = review_queue.page(session, caller, now, GRID_SURVEY, None, None).items
        labels = Counter(one.proposed_label for one in head if one.proposed_label and one.reason != "disputed")
        return render(request, "grids.html", caller=caller, labels=labels.most_common())
    with stores.database.write() as session:
        projects.find(session, caller.project.name, lock=True)
        found = review_queue.claim(session, caller, now, GRID, cursor=cursor, label=label)
    with stores.database.read() as session:
        first = found and observations.find(session, caller, found[0].public_id)
        option = cases.case(session, caller.project, first).proposed if first else None
        taxon = option.taxon.id if option else None
        # A photo that has not been scored yet has no reason of its own.
        is_guarded = taxon is not None and bool(guards.guarded(session, caller.project, [taxon]))
    return render(
        request,
        "grid.html",
        caller=caller,
        label=label,
        option=option,
        tiles=[(one.public_id, "guarded" if is_guarded else _caution(one, taxon)) for one in found],
        next_cursor=review_queue.cursor_of(found[-1]) if found else None,
    )


def _caution(observation: Observation, taxon: int | None) -> str | None:
    """Why a tile starts unticked."""
    if observation.reason in ("guarded", "second_opinion", "doubt", "among_unfamiliar"):
        return observation.reason
    if taxon and observation.suggested_id not in (None, taxon):
        return "disagreement"
    return "novel" if observation.novel else None
