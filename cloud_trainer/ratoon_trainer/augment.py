"""Augmentations. Each takes and returns `[batch, side, side, channels]` frames."""

import math
import random
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torchvision.transforms.v2 import functional

# Paper 1 says "minor colour jitter", and gives no strength.
JITTER = 0.1


def flip_and_jitter(_: float, rng: random.Random, images: Tensor) -> Tensor:
    def one(image: Tensor) -> Tensor:
        colours = image[:3].to(torch.uint8)
        for adjust in (functional.adjust_brightness, functional.adjust_contrast, functional.adjust_saturation):
            colours = adjust(colours, rng.uniform(1 - JITTER, 1 + JITTER))
        return _maybe_flip(torch.cat([colours, image[3:]]), rng)

    return _each(images, one)


def shift_and_flip(rng: random.Random, images: Tensor) -> Tensor:
    """Moves a plant about without cropping it, which would change its count."""

    def pose() -> list[list[float]]:
        angle, zoom = rng.uniform(-0.15, 0.15), rng.uniform(0.95, 1.15)
        across, along = zoom * math.sin(angle), zoom * math.cos(angle)
        return [[along, -across, rng.uniform(-0.05, 0.05)], [across, along, rng.uniform(-0.05, 0.05)]]

    frames = flip_and_jitter(0, rng, images).permute(0, 3, 1, 2).float()
    grid = affine_grid(torch.tensor([pose() for _ in frames]), list(frames.shape), align_corners=False)
    return grid_sample(frames, grid, padding_mode="border", align_corners=False).permute(0, 2, 3, 1)


def crop_and_flip(side: int, smallest: float, turns: bool, rng: random.Random, images: Tensor) -> Tensor:
    def one(image: Tensor) -> Tensor:
        full = image.shape[-1]
        area, stretch = rng.uniform(smallest, 1), (4 / 3) ** rng.uniform(-1, 1)
        height, width = (min(full, round(full * math.sqrt(area * ratio))) for ratio in (1 / stretch, stretch))
        top, left = rng.randint(0, full - height), rng.randint(0, full - width)
        crop = _maybe_flip(functional.resized_crop(image, top, left, height, width, [side, side]), rng)
        return crop.rot90(rng.randrange(4), (-2, -1)) if turns else crop

    return _each(images, one)


def _maybe_flip(image: Tensor, rng: random.Random) -> Tensor:
    return image.flip(-1) if rng.random() < 0.5 else image


def _each(images: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    return torch.stack([change(image.permute(2, 0, 1)).permute(1, 2, 0) for image in images])
