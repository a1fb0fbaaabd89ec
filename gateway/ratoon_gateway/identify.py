"""Identification on the server, with the device's own code and the stable release."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from fastapi import Form, Header, UploadFile

from ratoon import releases
from ratoon.errors import Invalid
from ratoon.objects import Shelf
from ratoon_edge.answers import MAX_PHOTOS, Answer
from ratoon_edge.model import Model
from ratoon_edge.photo import check_size
from ratoon_gateway.access import MEMBERS, Authorised, WithStores, project_router

router = project_router("models", *MEMBERS, photos=MAX_PHOTOS)


@dataclass(frozen=True)
class VersionedAnswer(Answer):
    version: int


@router.post("/identify")
def identify(
    image: list[UploadFile],
    caller: Authorised,
    stores: WithStores,
    locale: Annotated[str, Form(max_length=100, description="The language of names. Default: Accept-Language")] = "",
    top: Annotated[int | None, Form(ge=1, description="This many candidates, instead of the shortlist")] = None,
    accept_language: Annotated[str, Header(include_in_schema=False)] = "",
) -> VersionedAnswer:
    """Names one plant from one to five photos of it, and stores nothing."""
    if len(image) > MAX_PHOTOS:
        raise Invalid(f"{len(image)} photos were sent; send at most {MAX_PHOTOS} of one plant")
    with stores.database.read() as session:
        release = releases.find(session, caller.project, caller.project.stable_version)
    model = _model(stores.models(caller.project.name), release.sha256)
    for part in image:
        check_size(part.size or 0)
    with stores.decoding:
        answer = model.identify(*(part.file.read() for part in image), locale=locale or accept_language, top=top)
    return VersionedAnswer(**vars(answer), version=release.version)


@lru_cache(maxsize=8)
def _model(shelf: Shelf, digest: str) -> Model:
    return Model(shelf.get(digest))
