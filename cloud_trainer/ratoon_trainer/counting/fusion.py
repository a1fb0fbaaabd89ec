"""Ways to join the modalities' features. Each takes `[batch, modality, width]`, and a 1 for each that is present."""

import itertools

import torch
from torch import Tensor, nn

WIDTH, HIDDEN, HEADS, DROPOUT = 512, 256, 4, 0.3
# While training, a modality is hidden this often, so that an observation may lack it.
HIDDEN_SHARE = 0.1
# Added to a logit, this takes it out of a softmax, and still fits FP16.
NEVER = -1e4


class Stages(nn.Module):
    """For a solved head: the features as they are, and then a 1 for the set of modalities that is present."""

    def __init__(self, modalities: int, width: int) -> None:
        super().__init__()
        self.width = modalities * width + (2 ** (modalities - 1) if modalities > 1 else 0)
        self.regressor = nn.Identity()

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        flags = [(1 - flag, flag) for flag in present.unbind(1)[1:]]
        sets = [
            choice[0] * choice[1] if len(choice) > 1 else choice[0] for choice in itertools.product(*flags) if flags
        ]
        return torch.cat([(features * present[..., None]).flatten(1), *(one[:, None] for one in sets)], dim=1)


class Projected(nn.Module):
    """Paper 3's projections and its regressor, up to the last layer, which is the head."""

    width = HIDDEN

    def __init__(self, modalities: int, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(_layer(width, WIDTH) for _ in range(modalities))
        self.regressor = _layer(WIDTH, HIDDEN)

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        if self.training:
            is_shown = torch.rand_like(present) >= HIDDEN_SHARE
            is_shown[:, 0] = True
            present = present * is_shown
        projected = [project(features[:, n]) for n, project in enumerate(self.projections)]
        each = torch.stack(projected, dim=1).mul(present[..., None])
        return self.join(each, present) if len(projected) > 1 else each[:, 0]

    def join(self, each: Tensor, present: Tensor) -> Tensor:
        raise NotImplementedError


class Attention(Projected):
    """Modality attention, and then cross-attention from the photo to the others."""

    def __init__(self, modalities: int, width: int) -> None:
        super().__init__(modalities, width)
        if modalities > 1:
            self.weigh = nn.Sequential(nn.Linear(modalities * WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, modalities))
            self.attend = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)

    def join(self, each: Tensor, present: Tensor) -> Tensor:
        absent = NEVER * (1 - present)
        weights: Tensor = (self.weigh(each.flatten(1)) + absent).softmax(dim=1)
        each = each * weights[..., None]
        query, others = each[:, :1], each[:, 1:]
        attended: Tensor = self.attend(query, others, others, key_padding_mask=absent[:, 1:])[0]
        # As the paper has it, the photo would only steer the attention; the residual lets it count alone.
        return query[:, 0] + attended[:, 0] * present[:, 1:].amax(dim=1, keepdim=True)


class Concatenation(Projected):
    def __init__(self, modalities: int, width: int) -> None:
        super().__init__(modalities, width)
        self.narrow = nn.Linear(modalities * WIDTH, WIDTH) if modalities > 1 else nn.Identity()

    def join(self, each: Tensor, present: Tensor) -> Tensor:
        joined: Tensor = self.narrow(each.flatten(1))
        return joined


class MeanVariance(Projected):
    def __init__(self, modalities: int, width: int) -> None:
        super().__init__(modalities, width)
        self.narrow = nn.Linear(2 * WIDTH, WIDTH) if modalities > 1 else nn.Identity()

    def join(self, each: Tensor, present: Tensor) -> Tensor:
        shares = (present / present.sum(dim=1, keepdim=True))[..., None]
        mean = (shares * each).sum(dim=1)
        variance = (shares * (each - mean[:, None]).square()).sum(dim=1)
        joined: Tensor = self.narrow(torch.cat([mean, variance], dim=1))
        return joined


FUSIONS: dict[str, type[Stages | Projected]] = {
    "stages": Stages,
    "attention": Attention,
    "concatenation": Concatenation,
    "mean_variance": MeanVariance,
}


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(DROPOUT))
