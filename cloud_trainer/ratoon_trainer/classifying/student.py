"""The phone's encoder while it learns from the teacher, with the layers that only training needs."""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ratoon_trainer.batches import Batch
from ratoon_trainer.classifying import recipe
from ratoon_trainer.hardware import mixed_precision
from ratoon_trainer.network import Encoder

LOGIT_SCALE, LABEL_SMOOTHING = 16.0, 0.1
RIDGE, PROJECTION_SPREAD = 0.5, 0.02


class Student(nn.Module):
    """Projects its features onto the teacher's embedding, and classifies there against class prototypes."""

    def __init__(self, encoder: Encoder, wanted: Tensor, targets: Tensor, classes: int, passes: float) -> None:
        """`wanted` is the teacher's embedding of each photo, of length 1."""
        super().__init__()
        sums = torch.zeros(classes, wanted.shape[1]).index_add(0, targets, wanted)
        prototypes = functional.normalize(sums + 1e-4 * torch.randn_like(sums))
        agreement = ((wanted[:4096] @ prototypes.T).argmax(dim=1) == targets[:4096]).float().mean()
        self.recipe = recipe.choose(float(agreement), passes)
        self.encoder = encoder
        self.projection = nn.Linear(encoder.width, prototypes.shape[1])
        self.prototypes = nn.Parameter(prototypes)
        self._frozen = _early_layers(encoder, self.recipe.frozen_stride)
        for layer in self._frozen:
            layer.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._frozen:
            layer.eval()
        return self

    def loss(self, batch: Batch, wanted: Tensor) -> Tensor:
        embedding: Tensor = self(batch.images)
        logits = LOGIT_SCALE * embedding @ functional.normalize(self.prototypes).T
        labels = functional.cross_entropy(logits, batch.targets, label_smoothing=LABEL_SMOOTHING)
        distance = (1 - (embedding * wanted).sum(dim=1)).mean()
        return self.recipe.distillation_weight * distance + self.recipe.label_weight * labels

    @torch.no_grad()
    def aim(self, batches: Iterable[Batch], wanted: Tensor) -> None:
        """Starts the projection at its ridge solution; a random one would first wreck the pretrained features."""
        self.eval()
        with mixed_precision():
            features = torch.cat([self.encoder(batch.images) for batch in batches]).float()
        centre = features.mean(dim=0)
        features -= centre
        moments = features.T @ features
        moments.diagonal().add_(RIDGE * moments.diagonal().mean() + 1e-6)
        weight = torch.linalg.solve(moments, features.T @ wanted).T
        self.projection.weight.copy_(weight * PROJECTION_SPREAD / (weight.std() + 1e-12))
        self.projection.bias.copy_(-self.projection.weight @ centre)

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.projection(self.encoder(images)).float())


def _early_layers(encoder: Encoder, stride: int) -> list[nn.Module]:
    stages = getattr(encoder.backbone, "feature_info", [])
    early = [stage["module"] for stage in stages if stage["reduction"] <= stride]
    if len(early) in (0, len(stages)):
        return []
    leaves = [(name, layer) for name, layer in encoder.backbone.named_modules() if list(layer.parameters(False))]
    ends = [index for index, (name, _) in enumerate(leaves) if f"{name}.".startswith(f"{early[-1]}.")]
    return [layer for _, layer in leaves[: max(ends, default=-1) + 1]]
