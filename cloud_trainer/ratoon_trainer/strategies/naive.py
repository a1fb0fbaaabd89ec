"""Paper 1's naive fine-tuning (section 3.3.1, table 4): the whole network, on the new photos alone."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import v2

from ratoon.settings import Settings
from ratoon_trainer import network as networks
from ratoon_trainer.batches import Batch, Loader
from ratoon_trainer.candidate import Candidate, Spec
from ratoon_trainer.embeddings import Embeddings
from ratoon_trainer.export.convert import export_encoder
from ratoon_trainer.fit import EarlyStop, Epoch, fit, prepare
from ratoon_trainer.network import Network
from ratoon_trainer.pool import Pool, Sample, chunks
from ratoon_trainer.task import Task

BACKBONE = "mobilenetv2_100.ra_in1k"

# "Random horizontal flips and minor colour jitter"; the paper gives no strengths.
_augment = v2.Compose([v2.RandomHorizontalFlip(), v2.ColorJitter(brightness=0.1, contrast=0.1, saturation=0.1)])


class Naive:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        settings = self.settings
        spec = Spec.wanted(settings, BACKBONE)
        if not networks.continues(previous, spec):
            previous = None
        torch.manual_seed(settings.seed + len(pool.train))
        network = Network(networks.starting_point(previous, spec, settings), pool.classes)
        if previous:
            network.inherit(previous.head)
        samples = [sample for sample in pool.train if sample.fresh or previous is None]
        rng = random.Random(settings.seed + len(pool.train))
        epochs = settings.update_epochs if previous else settings.base_epochs

        prepare(network, pool.photos.threads)
        fit(
            network,
            torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True),
            Loader(pool.photos, spec.image_size),
            [_shuffled(samples, settings.batch_size, rng) for _ in range(epochs)],
            lambda batch: task.loss(network(_augmented(batch)), batch.targets),
            EarlyStop(
                list(chunks(pool.calibration, settings.batch_size)),
                lambda batch: task.loss(network(batch.images), batch.targets),
                settings.patience,
            ),
        )

        candidate = export_encoder(network.encoder, spec, pool)
        weight, bias = (np.asarray(part.detach().cpu()) for part in (network.head.weight, network.head.bias))
        features = Embeddings(candidate, pool.photos).of(pool.typical())
        return candidate.with_parts(head=task.head(weight, bias, features, pool.trained()))


def _shuffled(samples: Sequence[Sample], size: int, rng: random.Random) -> Epoch:
    # Batch normalisation cannot train on one photo, so a lone last one is shown twice.
    return [group * 2 if len(group) == 1 else group for group in chunks(rng.sample(samples, len(samples)), size)]


def _augmented(batch: Batch) -> Tensor:
    return torch.stack([_augment(image.permute(2, 0, 1)).permute(1, 2, 0) for image in batch.images])
