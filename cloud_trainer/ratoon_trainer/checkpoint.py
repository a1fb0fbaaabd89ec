"""A training loop's state, kept so that the next attempt at its job goes on from there. It is no pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn


@dataclass
class Standing:
    """How far the loop is, from 0 to 1, and what early stopping has seen."""

    progress: float = 0.0
    lowest: float = float("inf")
    waited: int = 0
    best: dict[str, Tensor] | None = None


def pack(module: nn.Module, optimisers: Sequence[torch.optim.Optimizer], standing: Standing) -> bytes:
    numbers = json.dumps([standing.progress, standing.lowest, standing.waited, _layout(module)]).encode()
    tensors = {"standing": torch.tensor(list(numbers), dtype=torch.uint8)}
    tensors |= {f"module/{name}": value for name, value in module.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in (standing.best or {}).items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser {number}/{index}/{name}": value for name, value in state.items()}
    return safetensors.torch.save({name: one.detach().cpu().contiguous().clone() for name, one in tensors.items()})


def restore(content: bytes | None, module: nn.Module, optimisers: Sequence[torch.optim.Optimizer]) -> Standing:
    """From the start where there is no sound one, or the network has changed since, as for a new class."""
    try:
        tensors = safetensors.torch.load(content or b"")
    except SafetensorError:
        return Standing()
    progress, lowest, waited, layout = json.loads(bytes(tensors["standing"].tolist()))

    def under(folder: str) -> dict[str, Tensor]:
        return {name.removeprefix(f"{folder}/"): one for name, one in tensors.items() if name.startswith(f"{folder}/")}

    weights = under("module")
    if layout != _layout(module) or not all(one.isfinite().all() for one in weights.values()):
        return Standing()
    module.load_state_dict(weights)
    for number, optimiser in enumerate(optimisers):
        trained = [one for group in optimiser.param_groups for one in group["params"]]
        state: dict[int, dict[str, Any]] = {}
        for name, value in under(f"optimiser {number}").items():
            index = int(name.partition("/")[0])
            # A fused optimiser takes its moments to lie in memory as their weights do.
            like = torch.empty_like(trained[index]).copy_(value) if value.shape == trained[index].shape else value
            state.setdefault(index, {})[name.partition("/")[2]] = like
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return Standing(progress, lowest, waited, under("best") or None)


def _layout(module: nn.Module) -> list[Any]:
    return [[name, list(one.shape), one.requires_grad] for name, one in module.state_dict(keep_vars=True).items()]
