"""Gradient episodic memory (Lopez-Paz and Ranzato, 2017): no step may raise the loss on any earlier run's photos."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from ratoon_trainer.batches import Batch
from ratoon_trainer.hardware import accelerated, mixed_precision
from ratoon_trainer.strategies.naive import Parts, Training
from ratoon_trainer.strategies.rehearsal import Rehearsal, recalled


class Gem(Rehearsal):
    # Each constraint costs a backward pass, so runs further back than this share the oldest.
    constraints = 8

    def train(self, run: Training) -> Parts:
        if not (buffer := self.remembered(run.previous, run.pool)):
            return super().train(run)
        earlier = recalled(run.previous, "ages")
        ages = np.array([min(earlier.get(sample.photo, -1) + 1, self.constraints - 1) for sample in buffer])
        episodes = [[buffer[row] for row in np.flatnonzero(ages == age)] for age in np.unique(ages)]
        sizes = [self.draw_size(episode) for episode in episodes]
        weights = [one for one in run.network.parameters() if one.requires_grad]

        def part(batch: Batch, number: int) -> Tensor:
            """The loss on the new photos, which are part 0, or on an episode's."""
            parts = [len(batch.samples) - sum(sizes), *sizes]
            images, truth = batch.images.split(parts)[number], batch.targets.split(parts)[number]
            # Batch normalisation cannot train on one photo.
            twice = [0, 0] if len(truth) == 1 else slice(None)
            return run.task.loss(run.network(images[twice]), truth[twice])

        def project(batch: Batch, scaled: Callable[[Tensor], Tensor]) -> None:
            with mixed_precision():
                losses = [part(batch, 1 + number) for number in range(len(sizes))]
            gradients = [torch.autograd.grad(scaled(loss), weights, materialize_grads=True) for loss in losses]
            ours = [torch.zeros_like(one) if one.grad is None else one.grad for one in weights]
            for share, gradient in zip(multipliers(_products([ours, *gradients])), gradients, strict=True):
                if share:
                    torch._foreach_add_(ours, list(gradient), alpha=float(share))

        lesson = self.with_draws(self.lesson(run, lambda batch: part(batch, 0)), episodes)
        with accelerated(run.network, run.pool.photos.threads):
            self.learn(run, replace(lesson, after_backward=project))
        return self.memory(run, buffer, ages=ages)


def multipliers(products: np.ndarray) -> np.ndarray:
    """How much of each memory's gradient to add, for the nearest gradient that opposes none: the paper's equation 11.

    `products` has the inner products of the gradient, in row 0, and the memories' gradients.
    """
    # An overflow in FP16 has the step skipped anyway.
    if not np.isfinite(products).all() or (products[0, 1:] >= 0).all():
        return np.zeros(len(products) - 1)
    values, vectors = np.linalg.eigh(products)
    # Vectors of a few numbers that have the same products stand in for those of millions.
    small = (vectors * np.sqrt(values.clip(0))).T
    return np.asarray(scipy.optimize.nnls(small[:, 1:], -small[:, 0])[0])


def _products(gradients: Sequence[Sequence[Tensor]]) -> np.ndarray:
    flat = torch.stack([torch.cat([part.flatten() for part in gradient]) for gradient in gradients])
    return (flat @ flat.T).double().cpu().numpy()
