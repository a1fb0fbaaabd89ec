"""Draws synthetic leaves, for trying Ratoon with no photos at hand. They say nothing about real accuracy."""

import colorsys
import io
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw

SIDE = 160


def label(species: int) -> str:
    return f"synthetic leaf {species + 1}"


def draw(species: int, number: int) -> bytes:
    """A JPEG that depends only on the arguments. A species has its own colour, width and number of lobes."""
    rng = random.Random(f"{species}/{number}")
    image = Image.new("RGB", (SIDE, SIDE), _colour(rng.random(), 0.1, rng.uniform(0.7, 0.9)))
    pen = ImageDraw.Draw(image)
    for _ in range(12):
        x, y, radius = rng.uniform(0, SIDE), rng.uniform(0, SIDE), rng.uniform(5, 22)
        pen.circle((x, y), radius, fill=_colour(rng.random(), 0.12, rng.uniform(0.5, 1.0)))
    centre = complex(SIDE * rng.uniform(0.4, 0.6), SIDE * rng.uniform(0.4, 0.6))
    turn = rng.uniform(0, math.tau)
    pose = SIDE * rng.uniform(0.36, 0.46) * complex(math.cos(turn), math.sin(turn))
    lobes, width = 3 * (species % 4), 0.55 + 0.2 * (species % 3)
    outline = []
    for angle in (math.tau * step / 120 for step in range(120)):
        point = centre + pose * (1 + 0.2 * math.sin(lobes * angle)) * complex(math.cos(angle), width * math.sin(angle))
        outline.append((point.real, point.imag))
    hue = 0.3 + 0.382 * species + rng.gauss(0, 0.015)
    pen.polygon(outline, fill=_colour(hue, rng.uniform(0.65, 0.85), rng.uniform(0.55, 0.75)))
    pen.line([outline[0], outline[60]], fill=_colour(hue, 0.4, 0.9), width=2)
    output = io.BytesIO()
    image.save(output, "JPEG", quality=85)
    return output.getvalue()


def write_folder(folder: Path, species: int, photos: int) -> Path:
    """One folder for each species, with `photos` in each."""
    for kind in range(species):
        (folder / label(kind)).mkdir(parents=True)
        for number in range(photos):
            (folder / label(kind) / f"{number:04d}.jpg").write_bytes(draw(kind, number))
    return folder


def _colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))
