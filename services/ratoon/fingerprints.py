"""Recognises a photo that was resized, recompressed or shot twice, by the signs of its coarsest frequencies."""

import numpy as np

from ratoon_edge.photo import decode

SIDE = 64
# Of 256 bits. A resized and recompressed copy differs in about 10, and unrelated photos in about 128.
NEAR = 32
_COSINES = np.cos(np.pi * np.outer(np.arange(1, 17), np.arange(SIDE) + 0.5) / SIDE)


def fingerprint(photo: bytes) -> bytes | None:
    """None for a picture too plain to be told from others. Raises PhotoError for one that does not decode."""
    grey = decode(photo, SIDE, SIDE).mean(axis=2)
    # Above 1 and not 0, so that rounding noise in a flat or symmetric picture sets no bit.
    bits = _COSINES @ grey @ _COSINES.T > 1
    return np.packbits(bits).tobytes() if bits.sum() > NEAR else None


def are_near(first: bytes, second: bytes) -> bool:
    return (int.from_bytes(first) ^ int.from_bytes(second)).bit_count() <= NEAR


def bands(print_: bytes) -> list[int]:
    """Four index keys from the 64 steadiest bits; near-duplicates almost always share one."""
    bits = np.unpackbits(np.frombuffer(print_, np.uint8)).reshape(16, 16)
    quarters = [bits[row:8:2, column:8:2] for row in (0, 1) for column in (0, 1)]
    return [number << 16 | int.from_bytes(np.packbits(part).tobytes()) for number, part in enumerate(quarters)]
