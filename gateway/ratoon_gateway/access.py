"""Guards the routes under a project: the token, its rate and the declared size are checked before the body is read."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from ratoon import accounts, projects, tokens
from ratoon.errors import Unauthenticated, UnknownToken
from ratoon.stores import Stores
from ratoon.tables import Role
from ratoon.tokens import Caller
from ratoon_edge.photo import MAX_BYTES
from ratoon_gateway import cookies, limits
from ratoon_gateway.limits import FIELD_BYTES, limited
from ratoon_gateway.problems import MEDIA_TYPE, Problem

CURATORS = (Role.CURATOR, Role.ADMIN)
MEMBERS = (Role.DEVICE, *CURATORS)
# The largest number that every database takes for an integer column.
MAX_ID = 2**31 - 1

_bearer = HTTPBearer(auto_error=False)


def project_router(tag: str, *roles: Role, photos: int = 0, enrols: bool = False, is_counted: bool = True) -> APIRouter:
    """Routes for these roles only, whose bodies may hold this many photos, each with the project's modalities."""

    class Guarded(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                caller, config = await authenticate(request, roles), request.app.state.stores.config
                if is_counted:
                    await limits.count(request, f"token {caller.token.id}", config.token_rate)
                if enrols:
                    key = caller.token.enrolled_by or caller.token.id
                    await limits.count(request, f"enrolment {key}", config.enrolment_rate)
                pictures = photos * (1 + len(caller.project.stored_settings["modalities"]))
                return await handle(limited(request, pictures * MAX_BYTES + FIELD_BYTES))

            return guarded

    refusal = {"description": "A problem document", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    return APIRouter(
        prefix="/v1/projects/{name}",
        tags=[tag],
        route_class=Guarded,
        dependencies=[Depends(_bearer), Depends(_caller)],
        responses={"4XX": refusal, "503": refusal},
    )


def look_up(stores: Stores, asked: Sequence[tuple[str, str]]) -> Sequence[Caller | Exception]:
    """Each is a secret, and the project that it was sent to."""
    with stores.database.glance() as session:
        found = tokens.callers(session, [secret for secret, _ in asked])
        known = [] if all(found) else projects.names(session)
    # A device that is told its token is unknown enrols again, which it must not while the stores are still empty.
    return [
        caller or (UnknownToken if project in known else Unauthenticated)("the token is not known here")
        for caller, (_, project) in zip(found, asked, strict=True)
    ]


async def authenticate(request: Request, roles: Collection[Role]) -> Caller:
    """By the bearer token, or else as the console's script, by its cookie."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    project = request.path_params["name"]
    if secret and scheme.lower() == "bearer":
        caller = tokens.admit(
            await asyncio.wrap_future(request.app.state.callers.submit((secret.strip(), project))), project, roles
        )
    elif cookie := request.cookies.get(cookies.name(project)):
        if request.method not in ("GET", "HEAD"):
            cookies.check_csrf(cookie, request.headers.get(cookies.CSRF_HEADER))
        caller = await run_in_threadpool(signed_in, request.app.state.stores, cookie, project, roles)
    else:
        raise Unauthenticated("the request has no token; send the header `Authorization: Bearer TOKEN`")
    request.state.caller = caller
    return caller


def signed_in(stores: Stores, cookie: str, project: str, roles: Collection[Role]) -> Caller:
    with stores.database.glance() as session:
        return accounts.authenticate(session, cookie, project, roles, stores.clock())


async def _caller(request: Request, name: Annotated[str, Path(description="The project")]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _stores(request: Request) -> Stores:
    stores: Stores = request.app.state.stores
    return stores


RowId = Annotated[int, Path(ge=1, le=MAX_ID)]
Authorised = Annotated[Caller, Depends(_caller)]
WithStores = Annotated[Stores, Depends(_stores)]
