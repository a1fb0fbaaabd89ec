"""What deep runs share, whatever their task: the order of the photos, the optimiser and its schedule."""

import random
from collections import Counter
from collections.abc import Sequence

import torch
from torch import nn

from ratoon_trainer.pool import Sample

BATCH, WEIGHT_DECAY, WARM_UP = 32, 0.05, 0.05
SETTLING_PHOTOS = 768


def balanced(samples: Sequence[Sample], count: int, field_weight: float, rng: random.Random) -> list[Sample]:
    """Shuffled passes over the samples, in which a class's share, or a domain's, goes with the root of its size."""
    sizes = Counter(sample.kind for sample in samples)
    weights = [sizes[sample.kind] ** -0.5 * (field_weight if sample.field else 1) for sample in samples]
    heaviest = max(weights)
    order: list[Sample] = []
    while len(order) < count:
        drawn = [sample for sample, weight in zip(samples, weights, strict=True) if rng.random() * heaviest < weight]
        order += rng.sample(drawn, len(drawn))
    return order[:count]


def optimiser(module: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in trained if parameter.ndim > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.99), fused=True)


def rate(progress: float) -> float:
    return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
