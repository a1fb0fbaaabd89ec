"""Routes that every device calls all the time."""

from contextlib import suppress
from functools import lru_cache
from typing import Annotated

from fastapi import Header, Request, Response
from starlette.concurrency import run_in_threadpool

from ratoon import fleet
from ratoon.errors import TooMany, Unavailable, checked
from ratoon.fleet import Report
from ratoon.objects import sha256
from ratoon.tables import Project, Role
from ratoon.tokens import Caller
from ratoon_gateway import limits
from ratoon_gateway.access import MEMBERS, Authorised, project_router

# A poll that changes nothing costs less than refusing it would, so only reports are counted.
router = project_router("models", *MEMBERS, is_counted=False)

HEADERS = [field.alias or name for name, field in Report.model_fields.items()]
_SCHEMAS = Report.model_json_schema()["properties"]
REPORTED = {"parameters": [{"name": name, "in": "header", "schema": _SCHEMAS[name]} for name in HEADERS]}
UNCHANGED: dict[int | str, dict[str, str]] = {304: {"description": "Unchanged"}}
# A rollback reaches devices behind a CDN this much later.
SHARED = "public, max-age=60"

Known = Annotated[str, Header(alias="If-None-Match")]


@router.get("/manifest", responses=UNCHANGED, openapi_extra=REPORTED)
async def manifest(caller: Authorised, request: Request, known: Known = "") -> Response:
    """What devices should run. Until the first release, `version` is 0 and `artifact` is null."""
    return await _polled(caller, request, False, known)


@router.get("/manifest.jws", response_class=Response, responses=UNCHANGED, openapi_extra=REPORTED)
async def signed_manifest(caller: Authorised, request: Request, known: Known = "") -> Response:
    """The same bytes, as the payload of a compact JWS (ES256)."""
    if caller.project.signed_manifest is None:
        raise Unavailable(f"no sweep has signed the manifest of {caller.project.name} yet")
    return await _polled(caller, request, True, known)


@router.post("/reports", status_code=204, openapi_extra=REPORTED)
async def report(caller: Authorised, request: Request) -> None:
    """A poll's report alone, from a device whose polls a CDN answers."""
    stores, said = request.app.state.stores, reported(*map(request.headers.get, HEADERS))
    if said and caller.token.role == Role.DEVICE and fleet.is_news(caller.token, said, stores.clock()):
        await limits.count(request, f"token {caller.token.id}", stores.config.token_rate)
        await run_in_threadpool(fleet.record, stores, caller.token, said)


@lru_cache(maxsize=256)
def reported(*values: str | None) -> Report | None:
    """From the values of `HEADERS`."""
    given = {name: value for name, value in zip(HEADERS, values, strict=True) if value is not None}
    return None if values[0] is None else checked(Report, given)


def answer(project: Project, is_signed: bool, known: str) -> Response:
    content = (project.signed_manifest or "") if is_signed else project.manifest
    caching = SHARED if project.stored_settings["shared_caching"] else "private, no-cache"
    headers = {"ETag": _etag(content), "Cache-Control": caching}
    if headers["ETag"] in known or known == "*":
        return Response(status_code=304, headers=headers)
    return Response(content, media_type="application/jose" if is_signed else "application/json", headers=headers)


async def _polled(caller: Caller, request: Request, is_signed: bool, known: str) -> Response:
    # The next poll brings the report again, and the manifest may hold a rollback.
    with suppress(Unavailable, TooMany):
        await report(caller, request)
    return answer(caller.project, is_signed, known)


@lru_cache(maxsize=256)
def _etag(content: bytes | str) -> str:
    return f'"{sha256(content.encode() if isinstance(content, str) else content)[:32]}"'
