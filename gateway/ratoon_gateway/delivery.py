"""Routes that get a model to a device."""

from typing import Annotated

from fastapi import Path, Request, Response
from fastapi.responses import FileResponse, RedirectResponse

from ratoon import releases
from ratoon.errors import NotFound
from ratoon.stores import Stores
from ratoon.tables import Patch, Release
from ratoon.tokens import Caller
from ratoon_edge.durable import write_durably
from ratoon_gateway.access import MEMBERS, Authorised, WithStores, project_router

router = project_router("models", *MEMBERS)

Digest = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
RANGE: dict[int | str, dict[str, str]] = {206: {"description": "A range"}, 307: {"description": "To the object store"}}


@router.get("/key")
async def public_key(caller: Authorised) -> dict[str, dict[str, str] | None]:
    """The JWK to pin, for a device that did not get one by enrolling. Null until the first signing."""
    return {"public_key": caller.project.public_key}


@router.head("/artifacts/{digest}.tflite", include_in_schema=False)
@router.get("/artifacts/{digest}.tflite", response_class=FileResponse, responses=RANGE)
def artifact(digest: Digest, caller: Authorised, stores: WithStores, request: Request) -> Response:
    """A released model. `Range` resumes a download."""
    return _published(Release, digest, caller, stores, request)


@router.head("/patches/{digest}.bsdiff", include_in_schema=False)
@router.get("/patches/{digest}.bsdiff", response_class=FileResponse, responses=RANGE)
def patch(digest: Digest, caller: Authorised, stores: WithStores, request: Request) -> Response:
    """A BSDIFF40 patch between two releases."""
    return _published(Patch, digest, caller, stores, request)


def _published(kind: type[Release | Patch], digest: str, caller: Caller, stores: Stores, request: Request) -> Response:
    with stores.database.read() as session:
        if not releases.is_published(session, caller.project, kind, digest):
            raise NotFound(f"the project has published no {kind.__name__.lower()} with the hash {digest}")
    shelf = stores.models(caller.project.name)
    if request.method == "GET" and (url := shelf.objects.public_url(shelf.key(digest))):
        return RedirectResponse(url, headers={"Cache-Control": "no-store"})
    # These files never change, so a local copy spares the object store a fleet's downloads.
    copy = request.app.state.cache / digest
    if not copy.exists():
        write_durably(copy, shelf.get(digest))
    scope = "public" if caller.project.settings.shared_caching else "private"
    headers = {"ETag": f'"{digest}"', "Cache-Control": f"{scope}, max-age=31536000, immutable"}
    response = FileResponse(copy, media_type="application/octet-stream", headers=headers)
    response.chunk_size = 2**20
    return response
