"""The one training loop. It owns precision, schedule, checkpoints and DDP; a strategy gives photos and a loss."""

import copy
import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ratoon.errors import Unavailable
from ratoon_trainer import checkpoint, team
from ratoon_trainer.batches import Batch, Loader, Transform
from ratoon_trainer.checkpoint import Standing
from ratoon_trainer.hardware import device, mixed_precision
from ratoon_trainer.pool import Pool, Sample

Epoch = Sequence[Sequence[Sample]]
# Takes how far the run is, from 0 to 1, a generator of its own, and a batch's images.
Augment = Callable[[float, random.Random, Tensor], Tensor]

log = logging.getLogger(__name__)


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
    # Whether every process of a team is taking this lesson.
    is_shared: bool = False


class _Pace:
    """How far the run is: by steps, or by time where that runs out first. So a short budget still anneals."""

    def __init__(self, steps: int, deadline: float, progress: float, is_shared: bool) -> None:
        self._steps, self._first, self._is_shared = max(steps, 1), progress, is_shared
        self._start = time.monotonic()
        self._seconds = max(deadline - self._start, 1e-9)
        self.done = round(progress * steps) - 1
        self.step()

    def step(self) -> None:
        self.done += 1
        by_time = self._first + (1 - self._first) * (time.monotonic() - self._start) / self._seconds
        progress = min(max(self.done / self._steps, by_time), 1.0)
        # A team goes by one clock, or its processes would not stop at the same step.
        self.progress = team.of_leader(progress) if self._is_shared else progress


class _Loss(nn.Module):
    """DDP only averages the gradients of what went through its `forward`."""

    def __init__(self, module: nn.Module, lesson: Lesson) -> None:
        super().__init__()
        self.module, self.loss = module, lesson.loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(batch)


def fit(
    module: nn.Module, optimisers: Sequence[torch.optim.Optimizer], lesson: Lesson, loader: Loader, pool: Pool
) -> None:
    """Call within `hardware.accelerated`."""
    scaler, saving = torch.amp.GradScaler(enabled=device().type == "cuda"), pool.checkpoints
    standing = checkpoint.restore(saving.load() if saving else None, module, optimisers)
    rates = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    pace = _Pace(sum(len(epoch) for epoch in lesson.epochs), pool.deadline, standing.progress, lesson.is_shared)
    loss_of = DistributedDataParallel(_Loss(module, lesson)) if lesson.is_shared and team.size() > 1 else lesson.loss
    began = saved = time.monotonic()

    def save(progress: float) -> None:
        if saving and team.rank() == 0:
            # An outage of the store is no reason to stop training.
            with suppress(Unavailable):
                saving.objects.put(
                    saving.key, checkpoint.pack(module, optimisers, replace(standing, progress=progress))
                )

    if standing.progress:
        log.info("training goes on from a checkpoint", extra={"progress": round(standing.progress, 3)})
        lesson.before_step(standing.progress, 0)
    skipped = pace.done
    for number, epoch in enumerate(lesson.epochs):
        first, skipped = min(skipped, len(epoch)), max(skipped - len(epoch), 0)
        if first == len(epoch) or pace.progress >= 1:
            continue
        module.train()
        total = torch.zeros((), device=device())
        for step, batch in enumerate(loader.batches(_orders(lesson, number, first, pace)), first):
            if saving and time.monotonic() - saved > saving.seconds:
                save(pace.progress)
                saved = time.monotonic()
            pool.photos.progress("training", round(1000 * pace.progress), 1000)
            for group, rate in rates:
                group["lr"] = rate * lesson.schedule(pace.progress)
            lesson.before_step(pace.progress, step / (len(epoch) - 1) if len(epoch) > 1 else 1.0)
            with mixed_precision():
                loss = loss_of(batch)
            scaler.scale(loss).backward()
            lesson.after_backward(batch, scaler.scale)
            _step(optimisers, scaler)
            total += loss.detach()
            pace.step()
            if pace.progress >= 1:
                break
        module.eval()
        if lesson.early_stop and _has_stalled(lesson.early_stop, float(total) / (len(epoch) - first), module, standing):
            break
    if standing.best:
        module.load_state_dict(standing.best)
    # So that a failure in the export that follows costs no training.
    if saved > began or standing.progress:
        save(1.0)


def _step(optimisers: Sequence[torch.optim.Optimizer], scaler: torch.amp.GradScaler) -> None:
    for optimiser in optimisers:
        # The scaler refuses an optimiser none of whose weights took part.
        if any(one.grad is not None for group in optimiser.param_groups for one in group["params"]):
            scaler.step(optimiser)
        optimiser.zero_grad()
    scaler.update()


def _has_stalled(stop: EarlyStop, training_loss: float, module: nn.Module, standing: Standing) -> bool:
    with torch.no_grad(), mixed_precision():
        current = stop.loss(training_loss)
    standing.waited += 1
    if current < standing.lowest:
        standing.lowest, standing.best, standing.waited = current, copy.deepcopy(module.state_dict()), 0
    return standing.waited >= stop.patience


def _orders(lesson: Lesson, epoch: int, first: int, pace: _Pace) -> Iterator[tuple[Sequence[Sample], Transform]]:
    for step, whole in enumerate(lesson.epochs[epoch][first:], first):
        samples, seed = team.part(whole) if lesson.is_shared else whole, f"{lesson.seed + team.rank()}/{epoch}/{step}"
        # Batch normalisation cannot train on one photo, so a lone one is shown twice.
        shown = [*samples, *samples] if len(samples) == 1 else samples
        yield shown, partial(lesson.augment, pace.progress, random.Random(seed))
