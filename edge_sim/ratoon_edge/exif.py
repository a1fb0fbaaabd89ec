"""Where and when a photo was taken, by its own tags. A tag that makes no sense is as good as absent."""

from datetime import datetime
from typing import Any

from PIL import ExifTags

from ratoon_edge.errors import PhotoError
from ratoon_edge.photo import opened

GPS, Tag = ExifTags.GPS, ExifTags.Base


def place_and_time(photo: bytes) -> tuple[tuple[float, float] | None, datetime | None]:
    try:
        # A PNG's tags may follow its pixels, which Pillow then decodes to reach them.
        with opened(photo, 1) as image:
            exif = image.getexif()
            position, details = exif.get_ifd(ExifTags.IFD.GPSInfo), exif.get_ifd(ExifTags.IFD.Exif)
    except PhotoError:
        return None, None
    return _place(position), _time(details)


def _place(tags: dict[int, Any]) -> tuple[float, float] | None:
    def degrees(value: int, side: int, negative: str) -> float:
        size = sum(float(part) / 60**power for power, part in enumerate(tags[value]))
        return round(-size if tags[side].upper().startswith(negative) else size, 7)

    try:
        latitude = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef, "S")
        longitude = degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef, "W")
    except (KeyError, TypeError, ValueError, ZeroDivisionError, AttributeError):
        return None
    return (latitude, longitude) if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude) else None


def _time(tags: dict[int, Any]) -> datetime | None:
    """Without a zone, where the camera recorded none."""
    taken, offset = (str(tags.get(tag, "")).strip("\0 ") for tag in (Tag.DateTimeOriginal, Tag.OffsetTimeOriginal))
    try:
        return datetime.fromisoformat(taken.replace(":", "-", 2) + (offset if offset[:1] in "+-" else ""))
    except ValueError:
        return None
