"""A photo without its tags, which may hold where it was taken, and with its pixels intact where that can be."""

import io
import re

from PIL import ExifTags, Image

from ratoon_edge.photo import FORMATS, MAX_BYTES, in_srgb

# The markers that end a scan's data: any but a stuffed zero, a restart or padding.
END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
SCAN, END = 0xDA, 0xD9
# Of a JPEG's application segments and comments, only these say how to read its colours.
COLOUR = (b"ICC_PROFILE\0", b"Adobe")
LOSSLESS = ("PNG", "TIFF", "BMP", "GIF")


def untagged(photo: bytes) -> tuple[bytes, str]:
    """The picture, upright, and its file's extension."""
    image = Image.open(io.BytesIO(photo), formats=FORMATS)
    is_plain_jpeg = image.format in ("JPEG", "MPO") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if is_plain_jpeg and (stripped := _stripped(photo)):
        return stripped, "jpg"
    pixels = in_srgb(photo)
    # The finest form that an import would take back.
    forms = [("png", {"compress_level": 1})] * (image.format in LOSSLESS) + [
        ("jpeg", {"quality": q}) for q in (95, 75, 30)
    ]
    for form, options in forms:
        pixels.save(file := io.BytesIO(), form, **options)
        if file.tell() <= MAX_BYTES:
            break
    return file.getvalue(), form.replace("jpeg", "jpg")


def _stripped(jpeg: bytes) -> bytes | None:
    """Up to the end of the first picture, as further frames and a motion photo's video have tags of their own."""
    kept, at = [jpeg[:2]], 2
    while jpeg[at : at + 1] == b"\xff" and at + 1 < len(jpeg):
        marker, end = jpeg[at + 1], at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker == END:
            return b"".join([*kept, jpeg[at : at + 2]])
        if marker == SCAN:
            end = found.start() if (found := END_OF_SCAN.search(jpeg, end)) else len(jpeg)
        if 0xC0 <= marker < 0xE0 or jpeg.startswith(COLOUR, at + 4):
            kept.append(jpeg[at:end])
        at = at + 1 if marker == 0xFF else end
    return None
