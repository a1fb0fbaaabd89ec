"""Paper 1's naive fine-tuning (section 3.3.1, table 4): the whole network, on the new photos alone.

The other gradient strategies change the photos, the loss or the network.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from ratoon.batching import chunks
from ratoon_trainer import meter
from ratoon_trainer import network as networks
from ratoon_trainer.augment import flip_and_jitter
from ratoon_trainer.batches import Batch, Loader
from ratoon_trainer.candidate import Arrays, Candidate, Head, Spec
from ratoon_trainer.embeddings import exported_embeddings
from ratoon_trainer.export.convert import CONVERSION_COST, export_encoder
from ratoon_trainer.fit import EarlyStop, Lesson, fit
from ratoon_trainer.hardware import accelerated
from ratoon_trainer.network import Network
from ratoon_trainer.pool import Pool, Sample
from ratoon_trainer.strategies import Strategy
from ratoon_trainer.task import Task

BACKBONE = "mobilenetv2_100.ra_in1k"
IMAGE_SIZE = 224
# Paper 2, table 3.
MOMENTUM, WEIGHT_DECAY = 0.5, 5e-4

Loss = Callable[[Batch], Tensor]
Parts = dict[str, bytes | Arrays]


@dataclass(frozen=True)
class Training:
    """One run's network and photos. There is no `previous` in a first run."""

    network: Network
    spec: Spec
    previous: Candidate | None
    samples: list[Sample]
    pool: Pool
    task: Task
    loader: Loader


class Naive(Strategy):
    backbone = BACKBONE

    def lesson_photos(self, previous: Candidate, pool: Pool) -> list[Sample]:
        """Algorithm 1 trains on the K-th increment only; section 5.5, on all since the last release."""
        discards = self.settings.data_policy == "kth_increment"
        return [sample for sample in pool.train if sample.fresh and (sample.latest or not discards)]

    def loss(self, run: Training) -> Loss:
        return lambda batch: run.task.loss(run.network(batch.images), batch.targets)

    def train(self, run: Training) -> Parts:
        """Leaves the network as it is to be exported, and returns the strategy's state for the next run."""
        with accelerated(run.network, run.pool.photos.threads):
            self.learn(run, self.lesson(run, self.loss(run)))
        return {}

    def learn(self, run: Training, lesson: Lesson) -> None:
        fit(run.network, [self.optimiser(run, run.network)], lesson, run.loader, run.pool)

    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        settings = self.settings
        spec = task.spec(
            Spec.wanted(settings, task.backbone or self.backbone, IMAGE_SIZE), pool, settings, settings.fusion
        )
        torch.manual_seed(settings.seed + len(pool.train))
        network = Network(networks.starting_point(previous, spec, settings), pool.classes)
        network.head.bias.data += task.neutral(pool)
        if not networks.continues(previous, spec):
            previous = None
        if previous:
            # A trained head was only scaled afterwards, and a penalty holds it to where it was. A solved one has leads.
            head = previous.head
            network.inherit(head if len(head.leads) else replace(head, scale=1.0))
        samples = self.lesson_photos(previous, pool) if previous else list(pool.train)
        training, exporting = pool.phases(self.epochs(previous) * len(samples), CONVERSION_COST)
        loader = Loader(pool.photos, spec.image_size, modalities=spec.modalities)
        state = self.train(Training(network, spec, previous, samples, training, task, loader))

        candidate = export_encoder(network.encoder, spec, exporting)
        weight, bias = (np.asarray(part.detach()) for part in (network.head.weight, network.head.bias))
        with meter.timed("export"):
            head = task.trained_head(Head(weight, bias), exported_embeddings(candidate, pool.photos), pool)
        return candidate.with_parts(head=head, **state)

    def epochs(self, previous: Candidate | None) -> int:
        return self.settings.update_epochs if previous else self.settings.base_epochs

    def lesson(self, run: Training, loss: Loss) -> Lesson:
        settings, seed = self.settings, self.settings.seed + len(run.pool.train)
        rng, size = random.Random(seed), (run.previous and settings.update_batch_size) or settings.batch_size
        epochs = [
            list(chunks(rng.sample(run.samples, len(run.samples)), size)) for _ in range(self.epochs(run.previous))
        ]
        schedule = _stepped if settings.base_schedule == "steps" and not run.previous else lambda _: 1.0
        return Lesson(epochs, flip_and_jitter, loss, seed, schedule, self._early_stop(run))

    def optimiser(self, run: Training, module: nn.Module) -> torch.optim.Optimizer:
        rate = (run.previous and self.settings.update_learning_rate) or self.settings.learning_rate
        trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if self.settings.optimiser == "sgd":
            return torch.optim.SGD(trained, rate, MOMENTUM, weight_decay=WEIGHT_DECAY)
        return torch.optim.Adam(trained, rate, fused=True)

    def _early_stop(self, run: Training) -> EarlyStop | None:
        def calibration_loss(_: float) -> float:
            batches = run.loader.plain(run.pool.calibration, self.settings.batch_size)
            return sum(float(run.task.loss(run.network(one.images), one.targets)) * len(one.samples) for one in batches)

        if run.previous is None and self.settings.base_stops_on == "training":
            return EarlyStop(lambda training_loss: training_loss, self.settings.patience)
        return EarlyStop(calibration_loss, self.settings.patience) if run.pool.calibration else None


def _stepped(progress: float) -> float:
    """Paper 2, section 3.1: of 60 epochs, a tenth of the rate from the 30th, the 40th and the 50th."""
    return 0.1 ** sum(progress >= epoch / 60 for epoch in (30, 40, 50))
