"""The one training loop. It owns precision, the schedule and the deadline; a strategy gives it photos and a loss."""

import copy
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ratoon_trainer.batches import Batch, Loader, Transform
from ratoon_trainer.hardware import device, mixed_precision
from ratoon_trainer.pool import Pool, Sample

Epoch = Sequence[Sequence[Sample]]
# Takes how far the run is, from 0 to 1, a generator of its own, and a batch's images.
Augment = Callable[[float, random.Random, Tensor], Tensor]


@dataclass(frozen=True)
class EarlyStop:
    """Keeps the weights of the best epoch. `loss` takes that epoch's mean training loss, and may ignore it."""

    loss: Callable[[float], float]
    patience: int


@dataclass(frozen=True)
class Lesson:
    epochs: Sequence[Epoch]
    augment: Augment
    loss: Callable[[Batch], Tensor]
    seed: int
    # The share of each group's learning rate to use, by how far the run is.
    schedule: Callable[[float], float] = lambda _: 1.0
    early_stop: EarlyStop | None = None
    # Takes how far the run is, and how far its epoch.
    before_step: Callable[[float, float], None] = lambda run, epoch: None
    # May change the gradients. Takes the batch, and what a further loss has to go through before its backward pass.
    after_backward: Callable[[Batch, Callable[[Tensor], Tensor]], None] = lambda batch, scaled: None


class _Pace:
    """How far the run is: by steps, or by time where that runs out first. So a short budget still anneals."""

    def __init__(self, steps: int, deadline: float) -> None:
        self.done = 0
        self._steps = max(steps, 1)
        self._start = time.monotonic()
        self._seconds = max(deadline - self._start, 1e-9)

    def __call__(self) -> float:
        return min(max(self.done / self._steps, (time.monotonic() - self._start) / self._seconds), 1.0)


def fit(
    module: nn.Module, optimisers: Sequence[torch.optim.Optimizer], lesson: Lesson, loader: Loader, pool: Pool
) -> None:
    """Call within `hardware.accelerated`."""
    scaler = torch.amp.GradScaler(enabled=device().type == "cuda")
    rates = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    pace = _Pace(sum(len(epoch) for epoch in lesson.epochs), pool.deadline)
    lowest, best, waited = math.inf, None, 0
    for number, epoch in enumerate(lesson.epochs):
        module.train()
        total = torch.zeros((), device=device())
        for step, batch in enumerate(loader.batches(_orders(lesson, number, pace))):
            pool.photos.progress("training", round(1000 * pace()), 1000)
            for group, rate in rates:
                group["lr"] = rate * lesson.schedule(pace())
            lesson.before_step(pace(), step / (len(epoch) - 1) if len(epoch) > 1 else 1.0)
            with mixed_precision():
                loss = lesson.loss(batch)
            scaler.scale(loss).backward()
            lesson.after_backward(batch, scaler.scale)
            for optimiser in optimisers:
                # The scaler refuses an optimiser none of whose weights took part.
                if any(one.grad is not None for group in optimiser.param_groups for one in group["params"]):
                    scaler.step(optimiser)
                optimiser.zero_grad()
            scaler.update()
            total += loss.detach()
            pace.done += 1
        module.eval()
        if lesson.early_stop:
            with torch.no_grad(), mixed_precision():
                current = lesson.early_stop.loss(float(total) / max(len(epoch), 1))
            if current < lowest:
                lowest, best, waited = current, copy.deepcopy(module.state_dict()), 0
            elif (waited := waited + 1) >= lesson.early_stop.patience:
                break
        if pace() >= 1:
            break
    if best:
        module.load_state_dict(best)


def _orders(lesson: Lesson, epoch: int, pace: _Pace) -> Iterator[tuple[Sequence[Sample], Transform]]:
    for step, samples in enumerate(lesson.epochs[epoch]):
        if pace() >= 1:
            return
        # Batch normalisation cannot train on one photo, so a lone one is shown twice.
        shown = [*samples, *samples] if len(samples) == 1 else samples
        yield shown, partial(lesson.augment, pace(), random.Random(f"{lesson.seed}/{epoch}/{step}"))
