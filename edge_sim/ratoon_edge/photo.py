"""The one path from a photo's bytes to pixels, for devices, training, calibration and the gate alike.

Every picture is opened here. One that is over a limit is refused from its header, and any other is decoded only while
it holds its share of the process's memory budget.
"""

import contextlib
import io
import warnings
from collections.abc import Iterator

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ratoon_edge import containers, memory
from ratoon_edge.errors import PhotoError, PhotoTooLarge

Pixels = NDArray[np.uint8]

MAX_BYTES = 25 * 1024 * 1024
# Below this, compressing a photo again would cost more in quality than it saves.
SMALL_BYTES = 300_000
MAX_PIXELS = 120_000_000
# The longest side that a JPEG can have. Resizing takes memory and time by the side, however few pixels there are.
MAX_SIDE = 65_535
# How many times the shorter side the longer may be. A full circle from a phone is about 10 to 1.
MAX_ASPECT = 100
# Pillow's JPEG opener also takes a camera's multi-picture MPO files, and gives their first frame.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")

pillow_heif.register_heif_opener()
# glibc keeps freed blocks of up to 32 MiB for the thread that used them, which would add up to more than the budget.
Image.core.set_block_size(64 * 1024 * 1024)  # type: ignore[attr-defined]
# Pillow warns from 89 megapixels; MAX_PIXELS is the limit that holds here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(photo: bytes, width: int, height: int) -> Pixels:
    """The whole upright photo in sRGB, stretched to `[height, width, 3]`."""
    with upright(photo, max(width, height)) as image:
        return np.asarray(_srgb(_eight_bit(image).resize((width, height), Image.Resampling.BILINEAR)))


def preview(photo: bytes, longest_side: int) -> bytes:
    """An upright sRGB JPEG that carries none of the photo's tags."""
    output = io.BytesIO()
    with upright(photo, longest_side) as image:
        small = _eight_bit(image)
        small.thumbnail((longest_side, longest_side))
        _bare(small).save(output, "JPEG", quality=88)
    return output.getvalue()


@contextlib.contextmanager
def in_srgb(photo: bytes) -> Iterator[Image.Image]:
    """The picture upright, at full size, and with none of the photo's tags, for the length of a block."""
    with upright(photo, MAX_SIDE) as image, contextlib.closing(_bare(_eight_bit(image))) as bare:
        yield bare


def shrunk(photo: bytes, longest_side: int) -> bytes:
    """For sending: the photo itself if it is small, or else a preview. Raises PhotoError if it does not decode."""
    if len(photo) > SMALL_BYTES:
        return min(photo, preview(photo, longest_side), key=len)
    with upright(photo, longest_side):
        return photo


def check_whole(photo: bytes) -> None:
    """Raises PhotoError unless the photo decodes at every size. At a small one, a HEIC gives only its thumbnail."""
    with upright(photo, 1 if photo.startswith(containers.JPEG) else MAX_SIDE):
        pass


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise PhotoTooLarge(f"the photo is too large: {size / 2**20:.1f} MB, and the limit is 25 MB")


def check_dimensions(width: int, height: int, most_pixels: int = MAX_PIXELS) -> None:
    """Raises PhotoTooLarge for a picture that is over the limit on pixels, side or shape."""
    size = f"{width} x {height} pixels"
    if width * height > most_pixels:
        raise PhotoTooLarge(f"the photo is too large: {size}, and the limit is {most_pixels // 10**6} megapixels")
    if max(width, height) > MAX_SIDE:
        raise PhotoTooLarge(f"the photo is too long: {size}, and the limit is {MAX_SIDE:,} pixels a side")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise PhotoTooLarge(f"the photo is too narrow: {size}, and the limit is {MAX_ASPECT} to 1; crop it")


@contextlib.contextmanager
def opened(
    photo: bytes,
    at_least: int,
    formats: tuple[str, ...] = FORMATS,
    most_pixels: int = MAX_PIXELS,
    working_bytes: int = 0,
) -> Iterator[Image.Image]:
    """The picture, not yet decoded, with memory set aside for that. Blocks of this kind must not be nested.

    Where a format can, it will be decoded only as finely as sides of `at_least` need. `working_bytes` is the memory
    for each pixel that the block needs in all, if it makes more than one copy of the picture.
    """
    if not photo:
        raise PhotoError("the image file is empty")
    with _as_photo_errors(formats, most_pixels):
        container = containers.inspect(photo)
        # The file is closed again before the wait for memory, since even an open header can hold much.
        with memory.reserved(container.opening_bytes):
            needed = _admit(container, at_least, formats, most_pixels, working_bytes)
        with memory.reserved(needed), _open(container, formats) as image:
            image.draft(None, (at_least, at_least))
            yield image


@contextlib.contextmanager
def upright(
    photo: bytes,
    at_least: int,
    formats: tuple[str, ...] = FORMATS,
    most_pixels: int = MAX_PIXELS,
    working_bytes: int = 0,
) -> Iterator[Image.Image]:
    """As `opened`, but decoded and turned upright, in the file's own mode."""
    with opened(photo, at_least, formats, most_pixels, working_bytes) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def _open(container: containers.Container, formats: tuple[str, ...]) -> contextlib.closing[Image.Image]:
    return contextlib.closing(Image.open(io.BytesIO(container.content), formats=formats))


def _admit(
    container: containers.Container, at_least: int, formats: tuple[str, ...], most_pixels: int, working_bytes: int
) -> int:
    """Checks the header against the limits, and returns the bytes of memory that decoding will take."""
    with _open(container, formats) as image:
        check_dimensions(image.width, image.height, most_pixels)
        pixels = image.width * image.height
        # Judged at full size, so that a photo which was let in can later be decoded at any.
        most = containers.decoding_bytes(container, image, pixels, working_bytes)
        if most > memory.LARGE_BUDGET_BYTES:
            raise PhotoTooLarge(
                f"the photo is too large: this {image.format} of {image.width} x {image.height} pixels takes"
                f" {most // memory.MB:,} MB to decode, and the limit is {memory.LARGE_BUDGET_BYTES // memory.MB:,} MB;"
                " make it smaller, or save it as a JPEG"
            )
        image.draft(None, (at_least, at_least))
        return containers.decoding_bytes(container, image, pixels, working_bytes)


@contextlib.contextmanager
def _as_photo_errors(formats: tuple[str, ...], most_pixels: int) -> Iterator[None]:
    try:
        yield
    except PhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise PhotoTooLarge(f"the photo is too large: the limit is {most_pixels // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise PhotoError(
            f"the file is not an image, or its start is cut off; use one of {', '.join(formats)}"
        ) from error
    except Exception as error:  # Decoders raise many types for damaged input.
        raise PhotoError(f"the image is cut off or damaged: {' '.join(str(error).split())}") from error


def _bare(image: Image.Image) -> Image.Image:
    """In sRGB and with no tags. The picture that was given is closed."""
    bare = _replace(image, _srgb(image))
    bare.info = {}
    return bare


def _eight_bit(image: Image.Image) -> Image.Image:
    """In a mode that resamples correctly, with anything transparent laid on white. A replaced picture is closed."""
    if image.mode.startswith("I"):
        return _replace(image, Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8)))
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else _replace(image, image.convert("RGBA"))
        flat = Image.new("RGB", layer.size, "white")
        flat.paste(layer, mask=layer)
        flat.info = image.info
        return _replace(layer, flat)
    return image if image.mode in ("RGB", "L", "CMYK") else _replace(image, image.convert("RGB"))


def _replace(old: Image.Image, new: Image.Image) -> Image.Image:
    """Frees the old picture's pixels, so that no more than two copies are ever held."""
    old.close()
    return new


def _srgb(image: Image.Image) -> Image.Image:
    if profile := image.info.get("icc_profile"):
        # A broken or mismatched profile is ignored, as viewers do.
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")
