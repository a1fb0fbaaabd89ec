"""Guards the routes under a project: the token and the declared size are checked before the body is read."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import Message

from ratoon import tokens
from ratoon.stores import Stores
from ratoon.tables import Role
from ratoon.tokens import Caller
from ratoon_edge.photo import MAX_BYTES
from ratoon_gateway.problems import MEDIA_TYPE, Problem

FIELD_BYTES = 64 * 1024
MEMBERS = (Role.DEVICE, Role.CURATOR, Role.ADMIN)
# The largest number that every database takes for an integer column.
MAX_ID = 2**31 - 1

_bearer = HTTPBearer(auto_error=False)


def project_router(tag: str, *roles: Role, photos: int = 0) -> APIRouter:
    """Routes for these roles only, whose bodies may hold this many photos."""
    limit = photos * MAX_BYTES + FIELD_BYTES

    class Guarded(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                credentials = await _bearer(request)
                secret = credentials.credentials if credentials else None
                request.state.caller = await run_in_threadpool(_authenticate, request, secret, roles)
                _check_length(int(request.headers.get("Content-Length", 0)), limit)
                return await handle(Request(request.scope, _limited(request.receive, limit)))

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
    with request.app.state.stores.database.read() as session:
        return tokens.authenticate(session, secret, request.path_params["name"], roles)


def _check_length(length: int, limit: int) -> None:
    if length > limit:
        allowed = "25 MB for a photo" if limit > FIELD_BYTES else f"{FIELD_BYTES // 1024} KB"
        # FastAPI lets only this type of error out of its body parser.
        raise HTTPException(413, f"the request is too large; the limit is {allowed}")


def _limited(receive: Callable[[], Awaitable[Message]], limit: int) -> Callable[[], Awaitable[Message]]:
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        _check_length(received, limit)
        return message

    return counted


async def _caller(request: Request, name: Annotated[str, Path(description="The project")]) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _stores(request: Request) -> Stores:
    stores: Stores = request.app.state.stores
    return stores


Authorised = Annotated[Caller, Depends(_caller)]
WithStores = Annotated[Stores, Depends(_stores)]
