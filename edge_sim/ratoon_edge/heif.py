"""Finds how many pixels a HEIC or AVIF file really makes a decoder produce.

The size that such a file declares is that of its result. The decoder first works at the size of the coded frames and
of the canvas that they are laid on, and only then crops, scales or complains. The layouts read here are those of
ISO/IEC 14496-12 and 23008-12, and of section 5 of the AV1 specification.
"""

from collections.abc import Iterator

from ratoon_edge.errors import PhotoError

# Boxes, extents and AV1 units in all. A 200-megapixel picture in tiles of 512 has a few thousand.
MAX_STEPS = 100_000
SEQUENCE_HEADER = 1
# A picture's colours, its transparency and its gain map are each coded at up to its full size.
LAYERS = 3


class _Bits:
    """Reads big-endian fields one after another."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._position = 0

    def read(self, bits: int) -> int:
        start, self._position = self._position, self._position + bits
        if self._position > 8 * len(self._content):
            raise PhotoError("the image is cut off or damaged: its header ends early")
        field = int.from_bytes(self._content[start // 8 : (self._position + 7) // 8])
        return (field >> (-self._position % 8)) & ((1 << bits) - 1)

    def rest(self) -> memoryview:
        return self._content[self._position // 8 :]


def is_heif(content: bytes) -> bool:
    return content[4:8] == b"ftyp"


class File:
    """The boxes of a HEIC or AVIF file."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._steps = self._copied = 0

    def still(self) -> bytes:
        """The file with an AVIF's animation hidden, so that what is decoded is one of the items measured here."""
        brands = self._content[: int.from_bytes(self._content[:4])]
        if b"avif" not in brands and b"avis" not in brands:
            return self._content
        still = bytearray(brands.replace(b"avis", b"avif") + self._content[len(brands) :])
        for kind, start, _ in self._boxes(memoryview(self._content)):
            if kind == b"moov":
                still[start + 4 : start + 8] = b"free"
        return bytes(still)

    def coded_pixels(self) -> int:
        """The pixels of the largest item, canvas or set of frames in the file."""
        sizes, frames = [0], [0]
        for meta in self._find(memoryview(self._content), b"meta"):
            boxes = meta[4:]
            for extents in self._find(boxes, b"iprp", b"ipco", b"ispe"):
                sizes.append(int.from_bytes(extents[4:8]) * int.from_bytes(extents[8:12]))
            kinds = dict(self._kinds(boxes))
            for item, pieces in self._locations(boxes):
                if kinds.get(item) in (b"grid", b"iovl"):
                    sizes.append(_canvas_pixels(kinds[item], self._joined(pieces)))
                elif kinds.get(item) == b"av01":
                    frames.extend(self._frame_pixels(self._joined(pieces)))
        return max(*sizes, *frames, sum(frames) // LAYERS)

    def _boxes(self, content: memoryview) -> Iterator[tuple[bytes, int, memoryview]]:
        """Each box's type, start and content."""
        start = 0
        while start + 8 <= len(content):
            self._step()
            size, header = int.from_bytes(content[start : start + 4]), 8
            if size == 1:
                size, header = int.from_bytes(content[start + 8 : start + 16]), 16
            end = start + size if size >= header else len(content)
            yield bytes(content[start + 4 : start + 8]), start, content[start + header : end]
            start = end

    def _find(self, content: memoryview, *path: bytes) -> Iterator[memoryview]:
        for kind, _, inner in self._boxes(content):
            if kind == path[0]:
                yield from self._find(inner, *path[1:]) if path[1:] else [inner]

    def _kinds(self, meta: memoryview) -> Iterator[tuple[int, bytes]]:
        """Each item's id and type."""
        for listing in self._find(meta, b"iinf"):
            for entry in self._find(listing[8 if listing[0] else 6 :], b"infe"):
                id_end = 8 if entry[0] > 2 else 6
                yield int.from_bytes(entry[4:id_end]), bytes(entry[id_end + 2 : id_end + 6])

    def _locations(self, meta: memoryview) -> Iterator[tuple[int, list[memoryview]]]:
        """Each item's id, and the pieces of its data."""
        inline = next(self._find(meta, b"idat"), memoryview(b""))
        for listing in self._find(meta, b"iloc"):
            version, fields = listing[0], _Bits(listing[4:])
            offset_bits, length_bits, base_bits, index_bits = (8 * fields.read(4) for _ in range(4))
            id_bits = 32 if version >= 2 else 16
            for _ in range(fields.read(id_bits)):
                self._step()
                item = fields.read(id_bits)
                is_inline = version > 0 and fields.read(16) & 15 == 1
                source = inline if is_inline else memoryview(self._content)
                fields.read(16)  # The data reference.
                base, pieces = fields.read(base_bits), []
                for _ in range(fields.read(16)):
                    self._step()
                    fields.read(index_bits if version else 0)
                    start, length = base + fields.read(offset_bits), fields.read(length_bits)
                    pieces.append(source[start : start + length] if length else source[start:])
                yield item, pieces

    def _joined(self, pieces: list[memoryview]) -> memoryview:
        if len(pieces) == 1:
            return pieces[0]
        self._copied += sum(map(len, pieces))
        if self._copied > len(self._content):
            raise PhotoError("the image is cut off or damaged: its items hold more than the file does")
        return memoryview(b"".join(pieces))

    def _frame_pixels(self, units: memoryview) -> Iterator[int]:
        """The size of frame that each sequence header of an AV1 item allows."""
        while len(units) > 1:
            self._step()
            fields = _Bits(units)
            _, kind, has_extension, has_size, _ = (fields.read(bits) for bits in (1, 4, 1, 1, 1))
            fields.read(8 if has_extension else 0)
            size = _leb128(fields) if has_size else len(units)
            if kind == SEQUENCE_HEADER:
                yield _sequence_pixels(_Bits(fields.rest()))
            units = fields.rest()[size:]

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise PhotoError(f"the image file has over {MAX_STEPS:,} parts; save it again as an ordinary JPEG or PNG")


def _canvas_pixels(kind: bytes, description: memoryview) -> int:
    """The size of a grid or an overlay, which follows its numbers of rows and columns, or its four fill values."""
    side_bits = 32 if description[1] & 1 else 16
    fields = _Bits(description[4 if kind == b"grid" else 10 :])
    return fields.read(side_bits) * fields.read(side_bits)


def _leb128(fields: _Bits) -> int:
    value = 0
    for shift in range(0, 56, 7):
        has_more = fields.read(1)
        value |= fields.read(7) << shift
        if not has_more:
            break
    return value


def _skip_timing(fields: _Bits) -> int:
    """Reads past a sequence's timing. Returns the bits in a buffer delay, or 0 if it has no decoder model."""
    fields.read(64)
    if fields.read(1):  # The ticks of each picture, as some zeros, a one, and as many bits again.
        zeros = next((count for count in range(32) if fields.read(1)), 0)
        fields.read(zeros)
    if not fields.read(1):
        return 0
    delay_bits = fields.read(5) + 1
    fields.read(42)
    return delay_bits


def _sequence_pixels(fields: _Bits) -> int:
    fields.read(4)  # The profile, and whether it is a still picture.
    if fields.read(1):  # A reduced header has only a level.
        fields.read(5)
    else:
        delay_bits = _skip_timing(fields) if fields.read(1) else 0
        has_display_delays = fields.read(1)
        for _ in range(fields.read(5) + 1):
            fields.read(12)  # The layers of this operating point.
            if fields.read(5) > 7:  # A high level has a tier.
                fields.read(1)
            if delay_bits and fields.read(1):  # Two buffer delays, and a flag.
                fields.read(2 * delay_bits + 1)
            if has_display_delays and fields.read(1):
                fields.read(4)
    width_bits, height_bits = fields.read(4) + 1, fields.read(4) + 1
    return (fields.read(width_bits) + 1) * (fields.read(height_bits) + 1)
