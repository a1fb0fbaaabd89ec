"""Looks over the structure of a picture's file before Pillow opens it, and works out what decoding it will take.

A small file can ask for any amount of memory or time, and some of that Pillow spends while it only reads the header.
The figures are peaks measured with `benchmarks/decoding.py`, rounded up.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from ratoon_edge import heif, memory
from ratoon_edge.errors import PhotoError

JPEG, PNG, GIF = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n", b"GIF8"
# Any JPEG marker but a stuffed zero, a restart or padding, so also the end of a scan's data.
MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
START_OF_IMAGE, END_OF_IMAGE, START_OF_SCAN = 0xD8, 0xD9, 0xDA
START_OF_FRAME = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# The markers that Pillow reads as having no length after them: those two, and the ones reserved for extensions.
BARE = frozenset({START_OF_IMAGE, END_OF_IMAGE, 0xC8, *range(0xF0, 0xFE)})
SEQUENTIAL = (0xC0, 0xC1, 0xC9)
# Encoders write about ten scans in a progressive JPEG, and each is a pass over the whole picture.
MAX_SCANS = 100
# Pillow keeps objects for each segment, chunk or strip, however small it is.
MAX_PARTS = 100_000

# What a byte of tags can grow to once it is parsed, and a byte of compressed text once it is inflated.
TAG_GROWTH, DEFLATE_GROWTH = 24, 1032
# That growth for the largest file that the server takes. A device's own files may be larger, but are not all tags.
MOST_TAG_BYTES = 630 * memory.MB
# Pillow clears a GIF's first frame as it opens the file, at up to the size that it takes for a bomb.
GIF_OPENING_BYTES = 180 * memory.MB
# Bytes for each pixel. Pillow holds colour in four, and turning or converting a picture makes one copy at a time.
PIXEL, PIXEL_AND_COPY = 4, 8
BY_FORMAT = {"WEBP": 22, "AVIF": 22}
BY_MODE = {"I": 14, "P": 10}
HEIF_SAMPLES = {420: 1.5, 422: 2.0}

Tag = ExifTags.Base


@dataclass(frozen=True)
class Container:
    # What to hand to Pillow.
    content: bytes
    # The memory that it takes to open the file and hold it open.
    opening_bytes: int
    # What a JPEG of several scans holds for each of its pixels, however coarsely it is decoded.
    coefficient_bytes: float = 0.0
    # The pixels that a HEIC or an AVIF is decoded at, whatever size it declares.
    coded_pixels: int = 0


def inspect(content: bytes) -> Container:
    """Raises PhotoError for a file of more parts than any camera or editor writes."""
    if content.startswith(JPEG):
        return _jpeg(content)
    if content.startswith(PNG):
        return _png(content)
    if content.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return _tiff(content)
    if heif.is_heif(content):
        file = heif.File(content)
        return Container(file.still(), 3 * len(content), coded_pixels=file.coded_pixels())
    return Container(content, 2 * len(content) + (GIF_OPENING_BYTES if content.startswith(GIF) else 0))


def decoding_bytes(container: Container, image: Image.Image, stored_pixels: int, working_bytes: int) -> int:
    """The peak memory of decoding an opened picture at its present size, which a draft may have made smaller.

    `working_bytes` is the least to allow for each pixel, for a caller that makes copies of its own.
    """
    pixels = max(image.width * image.height, container.coded_pixels)
    per_pixel = _heif_bytes(image) if image.format == "HEIF" else BY_FORMAT.get(image.format or "", PIXEL_AND_COPY)
    peak = max(
        pixels * max(per_pixel, BY_MODE.get(image.mode, 0), working_bytes),
        pixels * PIXEL + stored_pixels * container.coefficient_bytes,
    )
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        peak += _tiff_block_bytes(image)
    return round(peak + container.opening_bytes + TAG_GROWTH * len(image.info.get("exif") or b""))


def _jpeg(content: bytes) -> Container:
    frame, is_sequential = b"", True
    scans = header_bytes = stray_bytes = 0
    for count, (marker, start, end) in enumerate(_segments(content), 1):
        _check_count(count, MAX_PARTS, "segments")
        if not scans:
            # Pillow steps over what lies between a header's segments one byte at a time.
            stray_bytes += max(start - 4 - header_bytes, 0)
            _check_count(stray_bytes, MAX_PARTS, "stray bytes")
            header_bytes = min(end, len(content))
        if marker in START_OF_FRAME and not scans:
            frame, is_sequential = content[start:end], marker in SEQUENTIAL
        elif marker == START_OF_SCAN:
            has_every_component = content[start : start + 1] == frame[5:6]
            if not scans and is_sequential and has_every_component:
                return Container(content, 4 * header_bytes)
            scans += 1
            _check_count(scans, MAX_SCANS, "scans")
        elif marker == END_OF_IMAGE and scans:
            break
    if not scans:
        raise PhotoError("the image is cut off or damaged: the JPEG has no picture data")
    # Each component has a byte that gives how densely it is sampled, across and down. A coefficient takes two bytes.
    densities = [(sampling >> 4) * (sampling & 15) for sampling in frame[7::3]]
    return Container(content, 4 * header_bytes, 2 * sum(densities) / max([*densities, 1]))


def _segments(jpeg: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker, with the start and the end of its content. Other bytes are passed over, as decoders do."""
    end = 2
    while found := MARKER.search(jpeg, end):
        marker, end = found[0][1], found.end()
        start = end + 2
        if marker >= 0xC0 and marker not in BARE:
            end += int.from_bytes(jpeg[end:start])
        yield marker, start, end


def _png(content: bytes) -> Container:
    """Leaves out the chunk that makes it an animation, whose canvas Pillow would fill before its size is checked."""
    kept, kept_from, compressed_text = [], 0, 0
    for count, (kind, start, end) in enumerate(_chunks(content), 1):
        _check_count(count, MAX_PARTS, "chunks")
        if kind == b"acTL":
            kept.append(content[kept_from:start])
            kept_from = end
        elif kind in (b"zTXt", b"iTXt", b"iCCP"):
            compressed_text += end - start
    text_bytes = min(DEFLATE_GROWTH * compressed_text, PngImagePlugin.MAX_TEXT_MEMORY)
    return Container(b"".join([*kept, content[kept_from:]]), 2 * len(content) + text_bytes)


def _chunks(png: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's type, start and end."""
    start = len(PNG)
    while (kind := png[start + 4 : start + 8]) not in (b"", b"IEND"):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        yield kind, start, end
        start = end


def _tiff(content: bytes) -> Container:
    tag_bytes = min(TAG_GROWTH * len(content), MOST_TAG_BYTES)
    with memory.reserved(tag_bytes):
        # A BigTIFF's header is twice as long as a TIFF's.
        file = io.BytesIO(content)
        tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(16 if content[2:3] == b"+" else 8))
        file.seek(tags.next)
        tags.load(file)
        for offsets in (tags.get(Tag.StripOffsets), tags.get(Tag.TileOffsets)):
            _check_count(len(offsets) if isinstance(offsets, tuple | bytes) else 1, MAX_PARTS, "strips or tiles")
    return Container(content, tag_bytes)


def _tiff_block_bytes(image: TiffImagePlugin.TiffImageFile) -> int:
    """libtiff holds one whole strip or tile, and a tile may be far larger than the picture."""
    tags = image.tag_v2
    width, height = int(tags[Tag.ImageWidth]), int(tags[Tag.ImageLength])
    strip = width * min(int(tags.get(Tag.RowsPerStrip, height)), height)
    tile = int(tags.get(Tag.TileWidth, width)) * int(tags.get(Tag.TileLength, 0))
    bits = int(max(tags.get(Tag.BitsPerSample, (1,)))) * int(tags.get(Tag.SamplesPerPixel, 1))
    return max(strip, tile) * max(bits // 8, PIXEL)


def _heif_bytes(image: Image.Image) -> float:
    """libheif holds the decoded planes twice while it converts them, beside its RGB copy and Pillow's."""
    samples = HEIF_SAMPLES.get(image.info.get("chroma", 444), 3.0) + (1 if image.has_transparency_data else 0)
    sample_bytes = 2 if image.info.get("bit_depth", 8) > 8 else 1
    return 2 * samples * sample_bytes + 3 + PIXEL


def _check_count(count: int, most: int, parts: str) -> None:
    if count > most:
        raise PhotoError(f"the image file has over {most:,} {parts}; save it again as an ordinary JPEG or PNG")
