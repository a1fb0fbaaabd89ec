"""An observation's pictures as one value: the photo itself, or an uncompressed zip of it and its measurements.

Each picture keeps its own bytes. Whatever stores, hashes or queues a photo takes such a bundle just the same.
"""

import hashlib
import io
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratoon_edge import measurements, photo
from ratoon_edge.errors import PhotoError

IMAGE = "image"
MODALITIES = ("depth", "thermal")
ZIP = b"PK\x03\x04"

# `[height, width, 3]` uint8 pixels; with modalities, float32, and one more channel for each.
Frame = NDArray[Any]


def pack(image: bytes, **extras: bytes | None) -> bytes:
    given = {role: content for role in MODALITIES if (content := extras.get(role)) is not None}
    if image.startswith(ZIP):
        raise PhotoError("the file is a zip, and not an image")
    for content in (image, *given.values()):
        photo.check_size(len(content))
    if not given:
        return image
    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as files:
        for role, content in {IMAGE: image, **given}.items():
            # ZipInfo's fixed date keeps the bytes repeatable.
            files.writestr(zipfile.ZipInfo(role), content)
    return bundle.getvalue()


def checked(image: bytes, **extras: bytes | None) -> bytes:
    """Packed, once the measurements have been seen to decode and to line up."""
    check_alignment(unpack(content := pack(image, **extras)))
    return content


def unpack(content: bytes) -> dict[str, bytes]:
    """Only for what `pack` returned: a zip from elsewhere is not to be trusted."""
    if not content.startswith(ZIP):
        return {IMAGE: content}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as files:
            return {role: files.read(role) for role in (IMAGE, *MODALITIES) if role in (IMAGE, *files.namelist())}
    except (zipfile.BadZipFile, KeyError) as error:
        raise PhotoError(f"the pictures are cut off or damaged: {error}") from error


def hashes(parts: Mapping[str, bytes]) -> dict[str, str]:
    return {role: hashlib.sha256(content).hexdigest() for role, content in parts.items()}


def decode(content: bytes, width: int, height: int, modalities: Sequence[str] = ()) -> Frame:
    """A modality that the observation lacks is all zeros."""
    parts = unpack(content)
    pixels = photo.decode(parts[IMAGE], width, height)
    planes = [
        measurements.decode(parts[role], role, width, height) if role in parts else np.zeros((height, width), "f4")
        for role in modalities
    ]
    return np.dstack([pixels, *planes]) if planes else pixels


def check_whole(content: bytes) -> None:
    """Raises PhotoError unless each of the pictures decodes, at whatever size a model may ask for."""
    parts = unpack(content)
    photo.check_whole(parts.pop(IMAGE))
    for role, part in parts.items():
        measurements.decode(part, role, 1, 1)


def check_alignment(parts: Mapping[str, bytes]) -> None:
    """Each is stretched to one size, so resolutions may differ; but one that lies on its side cannot line up."""
    for role in (role for role in MODALITIES if role in parts):
        with measurements.values(parts[role], role) as readings:
            height, width = readings.shape
        with photo.upright(parts[IMAGE], 1) as seen:
            ratios = (width / height, seen.width / seen.height)
        if min(ratios) < 0.9 and max(ratios) > 1.1:
            shapes = ["landscape" if ratio > 1 else "portrait" for ratio in ratios]
            raise PhotoError(f"{role} is {shapes[0]} and the upright photo {shapes[1]}; turn it so that they line up")
