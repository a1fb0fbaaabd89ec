"""A photo without its tags, which may hold where it was taken, and with its pixels intact where that can be."""

import io
from typing import Any

from PIL import ExifTags

from ratoon_edge.containers import END_OF_IMAGE, MARKER, START_OF_SCAN
from ratoon_edge.photo import MAX_BYTES, in_srgb, opened, preview

# Of a JPEG's application segments and comments, only these say how to read its colours.
COLOUR = (b"ICC_PROFILE\0", b"Adobe")
LOSSLESS = ("PNG", "TIFF", "BMP", "GIF")
ANONYMOUS_SIDE = 1024


def untagged(photo: bytes) -> tuple[bytes, str]:
    """The picture, upright, and its file's extension."""
    with opened(photo, 1) as image:
        is_lossless = image.format in LOSSLESS
        is_plain_jpeg = image.format in ("JPEG", "MPO") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if is_plain_jpeg and (stripped := _stripped(photo)):
        return stripped, "jpg"
    # The finest form that an import would take back.
    forms: list[tuple[str, dict[str, Any]]] = [("png", {"compress_level": 1})] if is_lossless else []
    forms += [("jpeg", {"quality": quality}) for quality in (95, 75, 30)]
    with in_srgb(photo) as pixels:
        for form, options in forms:
            pixels.save(file := io.BytesIO(), form, **options)
            if file.tell() <= MAX_BYTES:
                break
    return file.getvalue(), form.replace("jpeg", "jpg")


def anonymous(photo: bytes) -> tuple[bytes, str]:
    """The picture without the size, format, compression tables and colour profile that would tell its camera."""
    return preview(photo, ANONYMOUS_SIDE), "jpg"


def _stripped(jpeg: bytes) -> bytes | None:
    """Up to the end of the first picture, as further frames and a motion photo's video have tags of their own."""
    kept, at = [jpeg[:2]], 2
    while jpeg[at : at + 1] == b"\xff" and at + 1 < len(jpeg):
        marker, end = jpeg[at + 1], at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker == END_OF_IMAGE:
            return b"".join([*kept, jpeg[at : at + 2]])
        if marker == START_OF_SCAN:
            end = found.start() if (found := MARKER.search(jpeg, end)) else len(jpeg)
        if 0xC0 <= marker < 0xE0 or jpeg.startswith(COLOUR, at + 4):
            kept.append(jpeg[at:end])
        at = at + 1 if marker == 0xFF else end
    return None
