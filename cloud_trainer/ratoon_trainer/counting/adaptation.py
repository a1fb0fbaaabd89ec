"""A deep run for counts. No teacher counts better than the labels do, so the encoder learns from those alone."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ratoon.batching import chunks
from ratoon_trainer import adaptation, network
from ratoon_trainer.adaptation import BATCH, SETTLING_PHOTOS
from ratoon_trainer.augment import shift_and_flip
from ratoon_trainer.batches import Loader
from ratoon_trainer.candidate import Spec
from ratoon_trainer.counting import ridge
from ratoon_trainer.fit import Lesson, fit
from ratoon_trainer.hardware import accelerated, mixed_precision
from ratoon_trainer.network import Encoder
from ratoon_trainer.pool import Pool, Sample, targets
from ratoon_trainer.task import Task

LEARNING_RATE = 1e-3
AIMING_PHOTOS = 512


class _Counter(nn.Module):
    """Its head starts at the ridge solution; a random one would first wreck the pretrained features."""

    def __init__(self, encoder: Encoder, features: Tensor, counts: Sequence[Sample]) -> None:
        super().__init__()
        self.encoder = encoder
        seen = features.cpu().numpy()
        self.centre = nn.Buffer(features.mean(dim=0))
        self.spread = nn.Buffer(torch.tensor(ridge.spread_of(seen)).to(features))
        head = ridge.solve(seen, targets(counts).astype(float), np.ones(len(counts)))
        weight = torch.tensor(head.weight).to(features)
        self.weight = nn.Parameter(weight * self.spread)
        self.bias = nn.Parameter(torch.tensor(head.bias).to(features) + weight @ self.centre)

    def forward(self, frames: Tensor) -> Tensor:
        scaled: Tensor = (self.encoder(frames).float() - self.centre) / self.spread
        return (scaled * self.weight).sum(dim=1, keepdim=True) + self.bias


def adapt(encoder: Encoder, spec: Spec, order: list[Sample], pool: Pool, task: Task, seed: int) -> None:
    loader = Loader(pool.photos, spec.image_size, modalities=spec.modalities)
    aiming = list(dict.fromkeys(order))[:AIMING_PHOTOS]
    with accelerated(encoder, pool.photos.threads):
        # Batch statistics from photographs do not suit depth or temperature, and training will use the batch's own.
        network.settle(encoder, loader.plain(aiming, 2 * BATCH))
        with torch.no_grad(), mixed_precision():
            features = torch.cat([encoder(batch.images) for batch in loader.plain(aiming, BATCH)]).float()
        counter = _Counter(encoder, features, aiming)
        lesson = Lesson(
            [list(chunks(order, BATCH))],
            _augment,
            lambda batch: task.loss(counter(batch.images), batch.targets),
            seed,
            adaptation.rate,
            is_shared=True,
        )
        fit(counter, [adaptation.optimiser(counter, LEARNING_RATE)], lesson, loader, pool)
        network.settle(encoder, loader.plain(order[:SETTLING_PHOTOS], 2 * BATCH))


def _augment(_: float, rng: random.Random, frames: Tensor) -> Tensor:
    return shift_and_flip(rng, frames)
