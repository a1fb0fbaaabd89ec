"""Augmentations. Each takes and returns `[batch, side, side, 3]` uint8 images."""

import math
import random
from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional

# Paper 1 says "minor colour jitter", and gives no strength.
JITTER = 0.1


def flip_and_jitter(_: float, rng: random.Random, images: Tensor) -> Tensor:
    def one(image: Tensor) -> Tensor:
        for adjust in (functional.adjust_brightness, functional.adjust_contrast, functional.adjust_saturation):
            image = adjust(image, rng.uniform(1 - JITTER, 1 + JITTER))
        return _maybe_flip(image, rng)

    return _each(images, one)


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
