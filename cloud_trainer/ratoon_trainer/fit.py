"""The one training loop. It owns the device and the precision; a strategy gives it batches and a loss."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ratoon_trainer.batches import Batch, Loader
from ratoon_trainer.pool import Sample

Loss = Callable[[Batch], Tensor]
Epoch = Sequence[Sequence[Sample]]


@dataclass(frozen=True)
class EarlyStop:
    """Keeps the weights of the epoch with the lowest loss on these batches."""

    batches: Epoch
    loss: Loss
    patience: int


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision() -> torch.autocast:
    """FP16 on CUDA, as in paper 1. A CPU uses bfloat16 only if it has instructions for it."""
    if device().type == "cuda":
        return torch.autocast("cuda", torch.float16)
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


def prepare(module: nn.Module, threads: int) -> None:
    """Call before making the optimiser."""
    torch.set_num_threads(threads)
    module.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


def fit(
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
    loader: Loader,
    epochs: Sequence[Epoch],
    loss: Loss,
    early_stop: EarlyStop | None = None,
) -> None:
    scaler = torch.amp.GradScaler(enabled=device().type == "cuda")
    done, steps = 0, sum(len(epoch) for epoch in epochs)
    lowest, best, waited = math.inf, None, 0
    for epoch in epochs:
        module.train()
        for batch in loader.batches(epoch, device()):
            loader.photos.progress("training", done, steps)
            with mixed_precision():
                value = loss(batch)
            optimiser.zero_grad()
            scaler.scale(value).backward()
            scaler.step(optimiser)
            scaler.update()
            done += 1
        if early_stop and early_stop.batches:
            module.eval()
            if (current := _mean_loss(loader, early_stop)) < lowest:
                lowest, best, waited = current, copy.deepcopy(module.state_dict()), 0
            elif (waited := waited + 1) >= early_stop.patience:
                break
    if best:
        module.load_state_dict(best)
    module.eval()


def _mean_loss(loader: Loader, early_stop: EarlyStop) -> float:
    with torch.no_grad(), mixed_precision():
        batches = loader.batches(early_stop.batches, device())
        total = sum(float(early_stop.loss(batch)) * len(batch.samples) for batch in batches)
    return total / sum(len(group) for group in early_stop.batches)
