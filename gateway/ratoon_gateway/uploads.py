"""Routes that take observations in and show them."""

from typing import Annotated, Any

from fastapi import Form, Query, Response, UploadFile
from pydantic import Field, model_validator

from ratoon import ingest, observations
from ratoon.errors import NotFound
from ratoon.observations import Record
from ratoon.submission import Submission
from ratoon.tables import State
from ratoon.text import Text
from ratoon_edge.photo import preview
from ratoon_gateway.access import MEMBERS, Authorised, WithStores, project_router

PREVIEW_SIDE = 2048

router = project_router("observations", *MEMBERS, photos=1)


class Upload(Submission):
    # A list, because of several parts with one name FastAPI would silently keep only the last.
    image: list[UploadFile] = Field(max_length=1, description="One photo")

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, fields: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in fields.items() if value != ""}
        for name in sorted(given.keys() & {"count", "depth", "thermal"}):
            raise ValueError(f"this project classifies photos, and takes no `{name}`")
        if any(isinstance(part, str) for part in given.get("image", [])):
            raise ValueError("`image` came as text; send it as a file part, with a file name")
        return given


@router.post("/observations", status_code=201, responses={200: {"model": Record, "description": "A repeat"}})
def upload(
    form: Annotated[Upload, Form(media_type="multipart/form-data")],
    caller: Authorised,
    stores: WithStores,
    response: Response,
) -> Record:
    """Stores a photo for review. Safe to repeat; the same `id` with other bytes is a 409."""
    receipt, created = ingest.upload(stores, caller, form.image[0].file.read(), form)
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
    with stores.database.read() as session:
        observation = observations.find(session, caller, id)
    if observation.state == State.WITHDRAWN:
        raise NotFound("the photo was withdrawn")
    with stores.decoding:
        picture = preview(stores.photos(caller.project.name).get(observation.media["image"]), side)
    return Response(picture, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})
