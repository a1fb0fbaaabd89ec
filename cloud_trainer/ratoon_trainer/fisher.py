"""The Fisher-weighted penalty on moving the weights that earlier runs relied on (paper 2, equations 1 and 2).

Equation 2 has a term for each earlier task. A sum of quadratics is one quadratic plus a constant, so only the summed
importances and their weighted mean anchor are kept, however many runs there have been.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor, nn

from ratoon_trainer.batches import Batch
from ratoon_trainer.candidate import Arrays
from ratoon_trainer.hardware import device
from ratoon_trainer.task import Task

PHOTOS = 200
# A few weights have importances so large, alone or summed over many runs, that SGD would diverge.
MOST_IMPORTANCE = 0.1


@dataclass(frozen=True)
class Penalty:
    importance: dict[str, Tensor] = field(default_factory=dict)
    anchor: dict[str, Tensor] = field(default_factory=dict)

    def __call__(self, network: nn.Module) -> Tensor:
        """Half the weighted sum of squares. Rows and columns that were added since are free."""
        weights = dict(network.named_parameters())
        terms = [
            (self.importance[name] * (weights[name][_corner(anchor)] - anchor).square()).sum()
            for name, anchor in self.anchor.items()
        ]
        return sum(terms, torch.zeros((), device=device())) / 2

    def after(self, network: nn.Module, photos: Iterable[Batch], task: Task) -> "Penalty":
        """With a term for the network as it now is. Each batch is one photo: a batch's gradients would cancel out."""
        weights = {name: one for name, one in network.eval().named_parameters() if one.requires_grad}
        squares, count = {name: torch.zeros_like(one) for name, one in weights.items()}, 0
        for batch in photos:
            loss = task.loss(network(batch.images), batch.targets)
            gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
            for total, gradient in zip(squares.values(), gradients, strict=True):
                total.addcmul_(gradient, gradient)
            count += 1
        importance = {name: (total / max(count, 1)).clamp(max=MOST_IMPORTANCE) for name, total in squares.items()}
        anchor = {name: one.detach().clone() for name, one in weights.items()}
        for name, earlier in self.importance.items():
            total, place = importance[name][_corner(earlier)], anchor[name][_corner(earlier)]
            total += earlier
            place.lerp_(self.anchor[name], earlier / total.clamp(min=torch.finfo().tiny))
            total.clamp_(max=MOST_IMPORTANCE)
        return Penalty(importance, anchor)

    def pack(self) -> Arrays:
        return {name: torch.stack([one, self.anchor[name]]).cpu().numpy() for name, one in self.importance.items()}

    @classmethod
    def unpack(cls, arrays: Arrays) -> Self:
        pairs = {name: torch.tensor(pair, device=device()) for name, pair in arrays.items()}
        return cls({name: pair[0] for name, pair in pairs.items()}, {name: pair[1] for name, pair in pairs.items()})


def _corner(earlier: Tensor) -> tuple[slice, ...]:
    return tuple(slice(length) for length in earlier.shape)
