"""Routes that get a model to a device."""

from typing import Annotated, Literal

from fastapi import Depends, Header, Path, Request, Response
from fastapi.responses import FileResponse

from ratoon import fleet, releases
from ratoon.errors import NotFound, Unavailable
from ratoon.fleet import Report
from ratoon.objects import sha256
from ratoon.stores import Stores
from ratoon.tables import Patch, Release, Role
from ratoon.text import Name
from ratoon.tokens import Caller
from ratoon_edge.client import CHANNEL_HEADER, FAILED_HEADER, FAILURE_HEADER, VERSION_HEADER
from ratoon_edge.durable import write_durably
from ratoon_gateway.access import MAX_ID, MEMBERS, Authorised, WithStores, project_router

router = project_router("models", *MEMBERS)

Digest = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
UNCHANGED: dict[int | str, dict[str, str]] = {304: {"description": "Unchanged"}}
RANGE: dict[int | str, dict[str, str]] = {206: {"description": "A range"}}


async def _report(
    running: Annotated[int | None, Header(alias=VERSION_HEADER, ge=0, le=MAX_ID)] = None,
    failed: Annotated[int | None, Header(alias=FAILED_HEADER, ge=1, le=MAX_ID)] = None,
    failure: Annotated[Name | None, Header(alias=FAILURE_HEADER)] = None,
    channel: Annotated[Literal["stable", "canary"], Header(alias=CHANNEL_HEADER)] = "stable",
) -> Report | None:
    return None if running is None else Report(running, failed, failure, channel == "canary")


Reported = Annotated[Report | None, Depends(_report)]


@router.get("/manifest", responses=UNCHANGED)
def manifest(caller: Authorised, stores: WithStores, report: Reported, request: Request) -> Response:
    """What devices should run. Until the first release, `version` is 0 and `artifact` is null."""
    return _polled(caller.project.manifest, "application/json", caller, stores, report, request)


@router.get("/manifest.jws", response_class=Response, responses=UNCHANGED)
def signed_manifest(caller: Authorised, stores: WithStores, report: Reported, request: Request) -> Response:
    """The same bytes, as the payload of a compact JWS (ES256)."""
    if caller.project.signed_manifest is None:
        raise Unavailable(f"no sweep has signed the manifest of {caller.project.name} yet")
    return _polled(caller.project.signed_manifest.encode(), "application/jose", caller, stores, report, request)


@router.get("/key")
async def public_key(caller: Authorised) -> dict[str, dict[str, str] | None]:
    """The JWK to pin, for a device that did not get one by enrolling. Null until the first signing."""
    return {"public_key": caller.project.public_key}


@router.head("/artifacts/{digest}.tflite", include_in_schema=False)
@router.get("/artifacts/{digest}.tflite", response_class=FileResponse, responses=RANGE)
def artifact(digest: Digest, caller: Authorised, stores: WithStores, request: Request) -> FileResponse:
    """A released model. `Range` resumes a download."""
    return _published(Release, digest, caller, stores, request)


@router.head("/patches/{digest}.bsdiff", include_in_schema=False)
@router.get("/patches/{digest}.bsdiff", response_class=FileResponse, responses=RANGE)
def patch(digest: Digest, caller: Authorised, stores: WithStores, request: Request) -> FileResponse:
    """A BSDIFF40 patch between two releases."""
    return _published(Patch, digest, caller, stores, request)


def _polled(
    content: bytes, kind: str, caller: Caller, stores: Stores, report: Report | None, request: Request
) -> Response:
    if report and caller.token.role == Role.DEVICE:
        fleet.record(stores, caller.token, report)
    headers = {"ETag": f'"{sha256(content)[:32]}"', "Cache-Control": "private, no-cache"}
    known = {tag.strip().removeprefix("W/") for tag in request.headers.get("If-None-Match", "").split(",")}
    if known & {headers["ETag"], "*"}:
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=kind, headers=headers)


def _published(
    kind: type[Release | Patch], digest: str, caller: Caller, stores: Stores, request: Request
) -> FileResponse:
    with stores.database.read() as session:
        if not releases.is_published(session, caller.project, kind, digest):
            raise NotFound(f"the project has published no {kind.__name__.lower()} with the hash {digest}")
    # These files never change, so a local copy spares the object store a fleet's downloads.
    copy = request.app.state.cache / digest
    if not copy.exists():
        write_durably(copy, stores.models(caller.project.name).get(digest))
    headers = {"ETag": f'"{digest}"', "Cache-Control": "private, max-age=31536000, immutable"}
    response = FileResponse(copy, media_type="application/octet-stream", headers=headers)
    response.chunk_size = 2**20
    return response
