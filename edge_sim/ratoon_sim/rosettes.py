"""Draws synthetic rosettes in colour, depth and temperature. They say nothing about real accuracy.

Some leaves lie on a larger one of the very same green, and show only as a step in depth. Others have the colour of
the soil and lie flat on it, and show only by being cooler. So colour alone cannot give the count.
"""

import cmath
import csv
import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 128
# Each crop's green, and how wide its leaves are for their length.
CROPS = {"cress": ((70, 140, 50), 0.42), "kale": ((60, 110, 95), 0.5)}
# Each light's tint, and the soil's temperature in hundredths of a kelvin.
LIGHTS = {"morning": ((0.95, 1.0, 1.1), 28_900), "evening": ((0.85, 0.65, 0.5), 29_900)}


@dataclass(frozen=True)
class Rosette:
    count: int
    # A JPEG and two 16-bit PNGs, by role.
    parts: dict[str, bytes]


def draw(plant: int, crop: str = "cress", light: str = "morning") -> Rosette:
    """Depends only on the arguments. A plant has the same leaves in every light."""
    (green, width), (tint, warmth) = CROPS[crop], LIGHTS[light]
    shape = np.random.default_rng([plant, list(CROPS).index(crop)])
    camera = np.random.default_rng([plant, list(CROPS).index(crop), 1 + list(LIGHTS).index(light)])
    plain, on_top, on_soil = shape.integers(4, 9), shape.integers(5), shape.integers(5)
    row, column = np.mgrid[:SIDE, :SIDE] / SIDE - 0.5
    place = (column + 1j * row - complex(*camera.uniform(-0.03, 0.03, 2))) * cmath.rect(1, camera.uniform(0, math.tau))
    colour = np.multiply.outer(1 + _mottle(camera, 12, 0.15), (105, 80, 60))
    depth = 6000 + _mottle(camera, 4, 15)
    heat = warmth + _mottle(camera, 4, 25)

    def leaf(angle: float, distance: float, length: float) -> NDArray[Any]:
        """Below 1 within the leaf."""
        along = (place - cmath.rect(distance, angle)) * cmath.rect(1 / length, -angle)
        return np.asarray(np.hypot(along.real, along.imag / width))

    step = math.tau / plain
    for gap in shape.permutation(plain)[:on_soil]:
        heat[leaf((gap + 0.5) * step, 0.39, 0.085) < 1] -= 350
    covered = shape.permutation(plain)[:on_top]
    for number in range(plain):
        angle, length = (number + shape.uniform(-0.12, 0.12)) * step, shape.uniform(0.13, 0.16)
        outline, height = leaf(angle, 0.06 + length, length), shape.uniform(150, 250)
        colour[outline < 1] = np.multiply(green, 0.6)
        colour[outline < 0.88] = np.multiply(green, shape.uniform(0.85, 1.2))
        depth[outline < 1], heat[outline < 1] = 6000 - height, warmth - 180
        if number in covered:
            depth[leaf(angle, 0.06 + length, 0.6 * length) < 1] -= 260

    depth = (depth + camera.normal(0, 6, depth.shape)) * (camera.random(depth.shape) > 0.003)
    pixels = (colour * tint + camera.normal(0, 3, colour.shape)).clip(0, 255).astype(np.uint8)
    readings = {"depth": depth, "thermal": heat + camera.normal(0, 10, heat.shape)}
    parts = {role: _encoded(values.astype(np.uint16), "PNG") for role, values in readings.items()}
    return Rosette(int(plain + on_top + on_soil), {"image": _encoded(pixels, "JPEG"), **parts})


def write_folder(folder: Path, plants: int, crop: str = "cress") -> Path:
    """Each plant in each light, and a `counts.csv` whose domains are the lights."""
    folder.mkdir(parents=True)
    with (folder / "counts.csv").open("w", newline="") as file:
        (table := csv.writer(file)).writerow(["rgb", "depth", "thermal", "count", "plant", "domain"])
        for light, plant in ((light, plant) for light in LIGHTS for plant in range(plants)):
            rosette = draw(plant, crop, light)
            names = [f"{plant}-{light}-{role}.{'jpg' if role == 'image' else 'png'}" for role in rosette.parts]
            for name, content in zip(names, rosette.parts.values(), strict=True):
                (folder / name).write_bytes(content)
            table.writerow([*names, rosette.count, f"{crop} {plant}", light])
    return folder


def _mottle(rng: np.random.Generator, cells: int, size: float) -> NDArray[np.float64]:
    coarse = Image.fromarray(rng.normal(0, size, (cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC), float)


def _encoded(values: NDArray[Any], form: str) -> bytes:
    Image.fromarray(values).save(file := io.BytesIO(), form, quality=90, compress_level=1)
    return file.getvalue()
