"""Identification on the server, with the device's own code and the stable release."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from fastapi import File, Form, Header, UploadFile

from ratoon import releases
from ratoon.errors import Invalid
from ratoon.objects import Shelf
from ratoon.submission import check_fits
from ratoon_edge import media
from ratoon_edge.answers import MAX_PHOTOS, Answer, Count
from ratoon_edge.model import Model
from ratoon_gateway.access import MEMBERS, Authorised, WithStores, project_router

router = project_router("models", *MEMBERS, photos=MAX_PHOTOS)


@dataclass(frozen=True)
class VersionedAnswer(Answer):
    version: int


@dataclass(frozen=True)
class VersionedCount(Count):
    version: int


Measurements = Annotated[list[UploadFile], File(default_factory=list, description="None, or one for each `image`")]


@router.post("/identify")
def identify(
    image: list[UploadFile],
    depth: Measurements,
    thermal: Measurements,
    caller: Authorised,
    stores: WithStores,
    locale: Annotated[str, Form(max_length=100, description="The language of names. Default: Accept-Language")] = "",
    top: Annotated[int | None, Form(ge=1, description="This many candidates, instead of the shortlist")] = None,
    accept_language: Annotated[str, Header(include_in_schema=False)] = "",
) -> VersionedAnswer | VersionedCount:
    """Names one plant, or counts its leaves, from one to five photos of it, and stores nothing."""
    if len(image) > MAX_PHOTOS:
        raise Invalid(f"{len(image)} photos were sent; send at most {MAX_PHOTOS} of one plant")
    extras = {role: parts for role, parts in zip(media.MODALITIES, (depth, thermal), strict=True) if parts}
    check_fits(caller.project.settings, None, None, extras)
    for role in (role for role, parts in extras.items() if len(parts) != len(image)):
        raise Invalid(f"`image` was sent {len(image)} times, and `{role}` {len(extras[role])}; send one for each")
    with stores.database.read() as session:
        release = releases.find(session, caller.project, caller.project.stable_version)
    model = _model(stores.models(caller.project.name), release.sha256)
    with stores.decoding:
        views = [
            media.checked(part.file.read(), **{role: parts[n].file.read() for role, parts in extras.items()})
            for n, part in enumerate(image)
        ]
        if model.counts:
            return VersionedCount(**vars(model.count(*views)), version=release.version)
        answer = model.identify(*views, locale=locale or accept_language, top=top)
    return VersionedAnswer(**vars(answer), version=release.version)


@lru_cache(maxsize=8)
def _model(shelf: Shelf, digest: str) -> Model:
    return Model(shelf.get(digest))
