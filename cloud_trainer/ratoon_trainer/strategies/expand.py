"""Paper 2's method: new classes get a new extractor beside the frozen old ones, and it is pruned once trained.

docs/learning.md says what was chosen where the paper is unclear.
"""

from dataclasses import replace

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ratoon_trainer import network as networks
from ratoon_trainer import pruning
from ratoon_trainer.batches import Batch
from ratoon_trainer.fit import fit
from ratoon_trainer.hardware import accelerated, device
from ratoon_trainer.pool import spread, targets
from ratoon_trainer.pruning import Masks
from ratoon_trainer.strategies import refit
from ratoon_trainer.strategies.ewc import consolidated, inherited, penalised
from ratoon_trainer.strategies.naive import Loss, Parts, Training
from ratoon_trainer.strategies.replay import Replay

SPARSITY_WEIGHT = 5.0
SETTLING_PHOTOS = 256


class Expand(Replay):
    backbone = refit.BACKBONE

    def train(self, run: Training) -> Parts:
        network, previous, settings = run.network, run.previous, self.settings
        known = len(previous.head.bias) if previous else 0
        grows, is_ours = run.pool.classes > known, bool(previous and "extractor" in previous.parts)
        with accelerated(network, run.pool.photos.threads):
            penalty = inherited(run, "penalty")
        if previous and grows:
            network.expand()
        if previous and is_ours:
            pruning.load(network.encoder.backbone, safetensors.torch.load(previous.read("extractor")))
        masks = Masks(network.encoder.backbone, run.spec.image_size)
        if previous and is_ours and not grows:
            masks.load_state_dict(safetensors.torch.load(previous.read("masks")))
        auxiliary = nn.Linear(network.encoder.backbone_width, 1 + run.pool.classes - known)
        trained = nn.ModuleList([network, auxiliary])

        with (
            accelerated(whole := nn.ModuleList([trained, masks]), run.pool.photos.threads),
            masks.applied(network.encoder.backbone),
        ):
            loss = penalised(self._loss(run, masks, auxiliary, known), penalty, settings.ewc_weight, run)
            # An early epoch's masks have not closed yet, so there is no stopping early.
            lesson = replace(self.lesson(run, loss), early_stop=None)
            optimisers = [self.optimiser(run, trained)]
            if grows and masks.channels:
                lesson = replace(lesson, before_step=masks.anneal)
                optimisers.append(masks.optimiser)
            fit(whole, optimisers, lesson, run.loader, run.pool)
            networks.settle(network.encoder, run.loader.plain(spread(run.samples, SETTLING_PHOTOS), 32))
            penalty = consolidated(penalty, run, run.samples)

        state: Parts = {"extractor": networks.serialise(network.encoder.backbone), "masks": networks.serialise(masks)}
        pruning.load(network.encoder.backbone, masks.pruned(network.encoder.backbone))
        return state | {"penalty": penalty.pack()} | self.memory(run)

    def _loss(self, run: Training, masks: Masks, auxiliary: nn.Linear, known: int) -> Loss:
        """Equations 7 and 11. The first run has no old classes, and so no auxiliary loss."""
        network, task = run.network, run.task
        weight = self.settings.expand_auxiliary if 0 < known < run.pool.classes else 0.0
        # The memory holds few photos of each old class; with these priors in the loss, the head does not learn that.
        counts = np.bincount(targets(run.samples), minlength=run.pool.classes)
        priors = torch.tensor(counts + 1.0, dtype=torch.float32, device=device()).log()

        def loss(batch: Batch) -> Tensor:
            features = network.encoder(batch.images)
            total = task.loss(network.head(features) + priors, batch.targets)
            if weight:
                logits = auxiliary(features[:, -auxiliary.in_features :])
                total = total + weight * task.loss(logits, (batch.targets - known + 1).clamp(min=0))
            return total + SPARSITY_WEIGHT * (masks.share() - self.settings.expand_keep).abs()

        return loss
