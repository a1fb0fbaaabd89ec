"""Routes that take observations in and show them."""

from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import Form, Query, Request, Response, UploadFile
from pydantic import Field, model_validator

from ratoon import observations
from ratoon.errors import NotFound
from ratoon.intake import Intake
from ratoon.observations import Record
from ratoon.stores import Stores
from ratoon.submission import Submission
from ratoon.tables import Receipt, State
from ratoon.text import Text
from ratoon.tokens import Caller
from ratoon_edge import measurements, media
from ratoon_edge.photo import preview
from ratoon_gateway.access import MEMBERS, Authorised, WithStores, project_router

PREVIEW_SIDE = 2048
# Uploads to one project that are in memory at once.
AT_ONCE = 24
CACHED = {"Cache-Control": "private, max-age=3600"}

router = project_router("observations", *MEMBERS, photos=1)


class Upload(Submission):
    # A list, because of several parts with one name FastAPI would silently keep only the last.
    image: list[UploadFile] = Field(max_length=1, description="One photo")
    depth: list[UploadFile] = Field([], max_length=1, description="A grey PNG or TIFF that lines up with it")
    thermal: list[UploadFile] = Field([], max_length=1, description="The same")

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in fields.items() if value not in ("", [""])}
        for role in (media.IMAGE, *media.MODALITIES):
            if any(isinstance(part, str) for part in given.get(role, [])):
                raise ValueError(f"`{role}` came as text; send it as a file part, with a file name")
        # A plant's id that went unread would let its frames straddle the holdout.
        return {"group": given.get("plant")} | given


@router.post("/observations", status_code=201, responses={200: {"model": Record, "description": "A repeat"}})
async def upload(
    form: Annotated[Upload, Form(media_type="multipart/form-data")],
    caller: Authorised,
    request: Request,
    response: Response,
) -> Record:
    """Stores a photo for review. Safe to repeat; the same `id` with other bytes is a 409, and a full quota a 429."""

    def take_in() -> tuple[Receipt, bool]:
        parts = {role: part.file.read() for role in (media.IMAGE, *media.MODALITIES) for part in getattr(form, role)}
        return intake.upload(caller, parts, form)

    intake: Intake = request.app.state.intake
    # Threads of their own, so that uploads which wait for one project's lock hold up nothing else.
    threads = request.app.state.uploading.setdefault(caller.project.id, CapacityLimiter(AT_ONCE))
    receipt, created = await to_thread.run_sync(take_in, limiter=threads)
    response.status_code = 201 if created else 200
    return observations.receipted(receipt)


@router.get("/observations/{id}")
def read(id: Text, caller: Authorised, stores: WithStores) -> Record:
    with stores.database.read() as session:
        return observations.read(session, caller, id)


@router.get("/observations/{id}/image", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def image(
    id: Text, caller: Authorised, stores: WithStores, side: Annotated[int, Query(ge=32, le=PREVIEW_SIDE)] = PREVIEW_SIDE
) -> Response:
    """The picture as an upright sRGB JPEG of at most `side` pixels a side, without its tags."""
    content = _picture(stores, caller, id, media.IMAGE)
    with stores.decoding:
        return Response(preview(content, side), media_type="image/jpeg", headers=CACHED)


@router.get("/observations/{id}/depth", name="depth", response_class=Response)
@router.get("/observations/{id}/thermal", name="thermal", response_class=Response)
def measurement(
    id: Text,
    caller: Authorised,
    stores: WithStores,
    request: Request,
    side: Annotated[int | None, Query(ge=32, le=PREVIEW_SIDE, description="For a JPEG in false colour")] = None,
) -> Response:
    """The readings as they were sent, in a PNG or a TIFF without tags."""
    content = _picture(stores, caller, id, role := request.url.path.rpartition("/")[2])
    with stores.decoding:
        picture, form = (
            (measurements.preview(content, role, side), "jpeg") if side else measurements.untagged(content, role)
        )
    return Response(picture, media_type=f"image/{form}", headers=CACHED)


def _picture(stores: Stores, caller: Caller, id: str, role: str) -> bytes:
    with stores.database.read() as session:
        observation = observations.find(session, caller, id)
    if observation.state == State.WITHDRAWN:
        raise NotFound("the photo was withdrawn")
    if observation.freed:
        raise NotFound("the photo was rejected, and has been deleted since")
    if role not in observation.media:
        raise NotFound(f"the observation has no {role} picture")
    return media.unpack(stores.photos(caller.project.name).get(observation.sha256))[role]
