"""The one path from a photo's bytes to pixels, for devices, training, calibration and the gate alike."""

import contextlib
import io
import warnings

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ratoon_edge.errors import PhotoError, PhotoTooLarge

Pixels = NDArray[np.uint8]

MAX_BYTES = 25 * 1024 * 1024
# Below this, compressing a photo again would cost more in quality than it saves.
SMALL_BYTES = 300_000
MAX_PIXELS = 120_000_000
# Pillow's JPEG opener also takes a camera's multi-picture MPO files, and gives their first frame.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")

pillow_heif.register_heif_opener()
# Pillow warns from 89 megapixels; MAX_PIXELS is the limit that holds here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(photo: bytes, width: int, height: int) -> Pixels:
    """The whole upright photo in sRGB, stretched to `[height, width, 3]`."""
    image = _upright(photo, max(width, height))
    return np.asarray(_srgb(image.resize((width, height), Image.Resampling.BILINEAR)))


def preview(photo: bytes, longest_side: int) -> bytes:
    """An upright sRGB JPEG that carries none of the photo's tags."""
    return _jpeg(_upright(photo, longest_side), longest_side)


def in_srgb(photo: bytes) -> Image.Image:
    """Upright, at full size, and with none of the photo's tags."""
    return _bare(_upright(photo, MAX_PIXELS))


def shrunk(photo: bytes, longest_side: int) -> bytes:
    """For sending: the photo itself if it is small, or else a preview."""
    image = _upright(photo, longest_side)
    return min(photo, _jpeg(image, longest_side), key=len) if len(photo) > SMALL_BYTES else photo


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise PhotoTooLarge(f"the photo is too large: {size / 2**20:.1f} MB, and the limit is 25 MB")


def _jpeg(image: Image.Image, longest_side: int) -> bytes:
    image.thumbnail((longest_side, longest_side))
    output = io.BytesIO()
    _bare(image).save(output, "JPEG", quality=88)
    return output.getvalue()


def _bare(image: Image.Image) -> Image.Image:
    return Image.fromarray(np.asarray(_srgb(image)))


def _upright(photo: bytes, at_least: int) -> Image.Image:
    return _eight_bit(upright(photo, at_least))


def upright(
    photo: bytes, at_least: int, formats: tuple[str, ...] = FORMATS, most_pixels: int = MAX_PIXELS
) -> Image.Image:
    """In the file's own mode. Where a format can, it is decoded only as finely as sides of `at_least` need."""
    if not photo:
        raise PhotoError("the image file is empty")
    limit = f"the limit is {most_pixels // 10**6} megapixels"
    try:
        image = Image.open(io.BytesIO(photo), formats=formats)
        if image.width * image.height > most_pixels:
            raise PhotoTooLarge(f"the photo is too large: {image.width} x {image.height} pixels, and {limit}")
        image.draft(None, (at_least, at_least))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoTooLarge(f"the photo is too large: {limit}") from error
    except UnidentifiedImageError as error:
        raise PhotoError(
            f"the file is not an image, or its start is cut off; use one of {', '.join(formats)}"
        ) from error
    except Exception as error:  # Decoders raise many types for damaged input.
        raise PhotoError(f"the image is cut off or damaged: {' '.join(str(error).split())}") from error


def _eight_bit(image: Image.Image) -> Image.Image:
    """In a mode that resamples correctly, with anything transparent laid on white."""
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        flat = Image.new("RGB", image.size, "white")
        layer = image.convert("RGBA")
        flat.paste(layer, mask=layer)
        flat.info = image.info
        return flat
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def _srgb(image: Image.Image) -> Image.Image:
    if profile := image.info.get("icc_profile"):
        # A broken or mismatched profile is ignored, as viewers do.
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")
