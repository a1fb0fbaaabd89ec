"""Guards the routes under a project: the token and the declared size are checked before the body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import Message

from ratoon import accounts, tokens
from ratoon.stores import Stores
from ratoon.tables import Role
from ratoon.tokens import Caller
from ratoon_edge.photo import MAX_BYTES
from ratoon_gateway import cookies
from ratoon_gateway.problems import MEDIA_TYPE, Problem

FIELD_BYTES = 64 * 1024
CURATORS = (Role.CURATOR, Role.ADMIN)
MEMBERS = (Role.DEVICE, *CURATORS)
# The largest number that every database takes for an integer column.
MAX_ID = 2**31 - 1

_bearer = HTTPBearer(auto_error=False)


def project_router(tag: str, *roles: Role, photos: int = 0) -> APIRouter:
    """Routes for these roles only, whose bodies may hold this many photos, each with the project's modalities."""

    class Guarded(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                credentials = await _bearer(request)
                secret = credentials.credentials if credentials else None
                request.state.caller = caller = await run_in_threadpool(_authenticate, request, secret, roles)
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


def _authenticate(request: Request, secret: str | None, roles: tuple[Role, ...]) -> Caller:
    """By the bearer token, or else as the console's script, by its cookie."""
    stores, project = request.app.state.stores, request.path_params["name"]
    with stores.database.read() as session:
        if secret or not (cookie := request.cookies.get(cookies.name(project))):
            return tokens.authenticate(session, secret, project, roles)
        if request.method not in ("GET", "HEAD"):
            cookies.check_csrf(cookie, request.headers.get(cookies.CSRF_HEADER))
        return accounts.authenticate(session, cookie, project, roles, stores.clock())


def _check_length(length: int, limit: int) -> None:
    if length > limit:
        allowed = "25 MB for a photo" if limit > FIELD_BYTES else f"{FIELD_BYTES // 1024} KB"
        # FastAPI lets only this type of error out of its body parser.
        raise HTTPException(413, f"the request is too large; the limit is {allowed}")


def limited(request: Request, limit: int) -> Request:
    """The same request, whose body is refused as soon as it is known to be over the limit."""
    _check_length(int(request.headers.get("Content-Length", 0)), limit)
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        _check_length(received, limit)
        return message

    return Request(request.scope, counted)


async def _caller(request: Request, name: Annotated[str, Path(description="The project")]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _stores(request: Request) -> Stores:
    stores: Stores = request.app.state.stores
    return stores


RowId = Annotated[int, Path(ge=1, le=MAX_ID)]
Authorised = Annotated[Caller, Depends(_caller)]
WithStores = Annotated[Stores, Depends(_stores)]
