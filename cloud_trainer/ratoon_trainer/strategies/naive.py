"""Paper 1's naive fine-tuning (section 3.3.1, table 4): the whole network, on the new photos alone.

The paper's other strategies change only `lesson_photos` or `loss`.
"""

import random
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ratoon_trainer import meter
from ratoon_trainer import network as networks
from ratoon_trainer.augment import flip_and_jitter
from ratoon_trainer.batches import Batch, Loader
from ratoon_trainer.candidate import Candidate, Head, Spec
from ratoon_trainer.embeddings import exported_embeddings
from ratoon_trainer.export.convert import CONVERSION_COST, export_encoder
from ratoon_trainer.fit import EarlyStop, Lesson, fit
from ratoon_trainer.hardware import accelerated
from ratoon_trainer.network import Network
from ratoon_trainer.pool import Pool, Sample, chunks, targets
from ratoon_trainer.strategies import Strategy
from ratoon_trainer.task import MAX_SCALING_PHOTOS, MIN_SCALING_PHOTOS, Task

BACKBONE = "mobilenetv2_100.ra_in1k"
IMAGE_SIZE = 224


class Naive(Strategy):
    def lesson_photos(self, previous: Candidate, pool: Pool) -> list[Sample]:
        """Algorithm 1 trains on the K-th increment only; section 5.5, on all since the last release."""
        discards = self.settings.data_policy == "kth_increment"
        return [sample for sample in pool.train if sample.fresh and (sample.latest or not discards)]

    def loss(self, network: Network, previous: Candidate | None, task: Task) -> Callable[[Batch], Tensor]:
        return lambda batch: task.loss(network(batch.images), batch.targets)

    def remember(self, candidate: Candidate, learnt: Sequence[Sample]) -> Candidate:
        """Adds the strategy's state to the candidate, given the photos that it has just trained on."""
        return candidate

    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        settings, seed = self.settings, self.settings.seed + len(pool.train)
        spec = Spec.wanted(settings, BACKBONE, IMAGE_SIZE)
        torch.manual_seed(seed)
        network = Network(networks.starting_point(previous, spec, settings), pool.classes)
        if not networks.continues(previous, spec):
            previous = None
        if previous:
            network.inherit(previous.head)
        samples = self.lesson_photos(previous, pool) if previous else pool.train
        epochs = settings.update_epochs if previous else settings.base_epochs
        training, exporting = pool.phases(epochs * len(samples), CONVERSION_COST)

        rng, loader = random.Random(seed), Loader(pool.photos, spec.image_size)
        with accelerated(network, pool.photos.threads):
            lesson = Lesson(
                [list(chunks(rng.sample(samples, len(samples)), settings.batch_size)) for _ in range(epochs)],
                flip_and_jitter,
                self.loss(network, previous, task),
                seed,
                early_stop=self._early_stop(network, loader, pool, task, is_base=previous is None),
            )
            optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
            fit(network, optimiser, lesson, loader, training)

        candidate = export_encoder(network.encoder, spec, exporting)
        weight, bias = (np.asarray(part.detach()) for part in (network.head.weight, network.head.bias))
        with meter.timed("export"):
            head, embeddings = Head(weight, bias), exported_embeddings(candidate, pool.photos)
            if len(scaling := pool.scaling(MAX_SCALING_PHOTOS)) >= MIN_SCALING_PHOTOS:
                head = task.calibrate(head, embeddings.of(scaling), targets(scaling))
            head = task.finish(head, embeddings.of(pool.typical()), pool.trained())
        return self.remember(candidate.with_parts(head=head), samples)

    def _early_stop(self, network: Network, loader: Loader, pool: Pool, task: Task, is_base: bool) -> EarlyStop | None:
        def calibration_loss(_: float) -> float:
            batches = loader.plain(pool.calibration, self.settings.batch_size)
            return sum(float(task.loss(network(one.images), one.targets)) * len(one.samples) for one in batches)

        if is_base and self.settings.base_stops_on == "training":
            return EarlyStop(lambda training_loss: training_loss, self.settings.patience)
        return EarlyStop(calibration_loss, self.settings.patience) if pool.calibration else None
