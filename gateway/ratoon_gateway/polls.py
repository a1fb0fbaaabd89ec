"""Routes that every device calls all the time. They skip FastAPI's dependencies, which cost more than all the rest."""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import lru_cache
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from ratoon import fleet
from ratoon.errors import TooMany, Unavailable, checked
from ratoon.fleet import Report
from ratoon.objects import sha256
from ratoon.tables import Project, Role
from ratoon_edge.client import VERSION_HEADER
from ratoon_gateway import limits
from ratoon_gateway.access import MEMBERS, authenticate, project_router

HEADERS = [field.alias or name for name, field in Report.model_fields.items()]
REPORTED = {
    "parameters": [
        {"name": name, "in": "header", "schema": schema}
        for name, schema in Report.model_json_schema()["properties"].items()
    ]
}
UNCHANGED: dict[int | str, dict[str, str]] = {304: {"description": "Unchanged"}}
# A rollback reaches devices behind a CDN this much later.
SHARED = "public, max-age=60"


class _Poll(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer: Callable[[Request], Awaitable[Response]] = self.endpoint

        async def polled(request: Request) -> Response:
            caller = await authenticate(request, MEMBERS)
            if VERSION_HEADER in request.headers:
                stores, report = request.app.state.stores, _report(*map(request.headers.get, HEADERS))
                if caller.token.role == Role.DEVICE and fleet.is_news(caller.token, report, stores.clock()):
                    # The next poll brings the report again, and the manifest may hold a rollback.
                    with suppress(*(Unavailable, TooMany) * (request.method == "GET")):
                        await limits.count(request, f"token {caller.token.id}", stores.config.token_rate)
                        await run_in_threadpool(fleet.record, stores, caller.token, report)
            return await answer(request)

        return polled


router = project_router("models", route_class=_Poll)


@router.get("/manifest", responses=UNCHANGED, openapi_extra=REPORTED)
async def manifest(request: Request) -> Response:
    """What devices should run. Until the first release, `version` is 0 and `artifact` is null."""
    project: Project = request.state.caller.project
    return _unless_known(project.manifest, "application/json", project, request)


@router.get("/manifest.jws", response_class=Response, responses=UNCHANGED, openapi_extra=REPORTED)
async def signed_manifest(request: Request) -> Response:
    """The same bytes, as the payload of a compact JWS (ES256)."""
    project: Project = request.state.caller.project
    if project.signed_manifest is None:
        raise Unavailable(f"no sweep has signed the manifest of {project.name} yet")
    return _unless_known(project.signed_manifest, "application/jose", project, request)


@router.post("/reports", status_code=204, openapi_extra=REPORTED)
async def report(request: Request) -> Response:
    """A poll's report alone, from a device whose polls a CDN answers."""
    return Response(status_code=204)


@lru_cache(maxsize=256)
def _report(*values: str | None) -> Report:
    return checked(Report, {name: value for name, value in zip(HEADERS, values, strict=True) if value is not None})


@lru_cache(maxsize=256)
def _etag(content: bytes | str) -> str:
    return f'"{sha256(content.encode() if isinstance(content, str) else content)[:32]}"'


def _unless_known(content: bytes | str, kind: str, project: Project, request: Request) -> Response:
    caching = SHARED if project.stored_settings["shared_caching"] else "private, no-cache"
    headers, known = {"ETag": _etag(content), "Cache-Control": caching}, request.headers.get("If-None-Match", "")
    if headers["ETag"] in known or known == "*":
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=kind, headers=headers)
