"""Routes that get a model to a device."""

from typing import Annotated

from fastapi import Header, Path, Request, Response
from fastapi.responses import FileResponse

from ratoon import fleet, releases
from ratoon.errors import NotFound
from ratoon.objects import sha256
from ratoon.tables import Role
from ratoon_edge.client import VERSION_HEADER
from ratoon_edge.durable import write_durably
from ratoon_gateway.access import MAX_ID, MEMBERS, Authorised, WithStores, project_router

router = project_router("models", *MEMBERS)


@router.get("/manifest", responses={304: {"description": "Unchanged"}})
def manifest(
    caller: Authorised,
    stores: WithStores,
    if_none_match: Annotated[str, Header()] = "",
    running: Annotated[int | None, Header(alias=VERSION_HEADER, ge=0, le=MAX_ID)] = None,
) -> Response:
    """What devices should run. Until the first release, `version` is 0 and `artifact` is null."""
    if running is not None and caller.token.role == Role.DEVICE:
        fleet.report(stores, caller.token, running)
    headers = {"ETag": f'"{sha256(caller.project.manifest)[:32]}"', "Cache-Control": "private, no-cache"}
    known = {tag.strip().removeprefix("W/") for tag in if_none_match.split(",")}
    if known & {headers["ETag"], "*"}:
        return Response(status_code=304, headers=headers)
    return Response(caller.project.manifest, media_type="application/json", headers=headers)


@router.head("/artifacts/{digest}.tflite", include_in_schema=False)
@router.get("/artifacts/{digest}.tflite", response_class=FileResponse, responses={206: {"description": "A range"}})
def artifact(
    digest: Annotated[str, Path(pattern="^[0-9a-f]{64}$")], caller: Authorised, stores: WithStores, request: Request
) -> FileResponse:
    """A released model. `Range` resumes a download."""
    with stores.database.read() as session:
        if not releases.has_artifact(session, caller.project, digest):
            raise NotFound(f"no release has the artifact {digest}")
    # Artifacts never change, so a local copy spares the object store a fleet's downloads.
    copy = request.app.state.cache / digest
    if not copy.exists():
        write_durably(copy, stores.models(caller.project.name).get(digest))
    headers = {"ETag": f'"{digest}"', "Cache-Control": "private, max-age=31536000, immutable"}
    return FileResponse(copy, media_type="application/octet-stream", headers=headers)
