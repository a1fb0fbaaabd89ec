"""Depth and thermal pictures: one channel of readings, in any unit, that never passes through 8 bits."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ratoon_edge import photo
from ratoon_edge.errors import PhotoError

FORMATS = ("PNG", "TIFF")
MAX_PIXELS = 25_000_000
# The peak memory for each pixel, while readings are scaled in floating point.
WORKING_BYTES = 26
# A few dead or hot pixels must not set the scale.
LOW, HIGH = 0.1, 99.9


@contextmanager
def values(content: bytes, role: str) -> Iterator[NDArray[Any]]:
    """The upright readings, in the file's own number type, with memory set aside to work on them in the block."""
    try:
        with photo.upright(content, photo.MAX_SIDE, FORMATS, MAX_PIXELS, WORKING_BYTES) as image:
            mode = image.mode
            if mode in ("L", "F") or mode.startswith("I"):
                readings = np.asarray(image)
                image.close()
                yield readings.astype(readings.dtype.newbyteorder("="), copy=False)
                return
    except PhotoError as error:
        raise type(error)(f"{role}: {error}") from error
    raise PhotoError(
        f"{role} is a colour picture ({mode}); export the camera's raw values, as a 16-bit grey PNG or TIFF"
    )


def decode(content: bytes, role: str, width: int, height: int) -> NDArray[np.float32]:
    """From -1 to 1, about the picture's own median. So units, the camera's distance and the weather do not matter."""
    with values(content, role) as readings:
        return _scaled(readings, role, (width, height))


def untagged(content: bytes, role: str) -> tuple[bytes, str]:
    """The same readings with none of the file's tags, and the new file's extension."""
    file = io.BytesIO()
    with values(content, role) as readings:
        if readings.dtype.kind == "u" and readings.itemsize <= 2:
            Image.fromarray(readings).save(file, "PNG", compress_level=3)
            return file.getvalue(), "png"
        Image.fromarray(readings).save(file, "TIFF", compression="tiff_adobe_deflate")
    return file.getvalue(), "tiff"


def preview(content: bytes, role: str, longest_side: int) -> bytes:
    """A JPEG in false colour, for a curator: what is near, or warm, is bright."""
    with values(content, role) as readings:
        share = min(longest_side / max(readings.shape), 1)
        height, width = (max(round(share * side), 1) for side in readings.shape)
        plane = _scaled(readings, role, (width, height)) * (-1 if role == "depth" else 1)
    grey = Image.fromarray(((plane - plane.min()) / (np.ptp(plane) or 1) * 255).astype(np.uint8))
    ImageOps.colorize(grey, "#10052e", "#fcf6b4", "#c23c52").save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _scaled(readings: NDArray[Any], role: str, size: tuple[int, int]) -> NDArray[np.float32]:
    plane = readings.astype(np.float32)
    # A depth camera writes 0 where it has no reading. The bound keeps out NaN, and the sentinels of GIS tools.
    is_read = (np.abs(plane) < 1e30) & ((plane != 0) | (role != "depth"))
    plane = np.where(is_read, plane - (np.median(plane[is_read]) if is_read.any() else 0), 0).astype(np.float32)
    plane = np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))
    low, high = np.percentile(plane, (LOW, HIGH)).tolist()
    return np.asarray(np.clip(plane / ((high - low) or 1), -1, 1), np.float32)
