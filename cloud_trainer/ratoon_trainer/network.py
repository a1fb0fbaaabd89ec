"""A network is a timm encoder from pixels to features, plus a linear head.

After `expand`, an encoder also has earlier, frozen backbones, and any of them may be pruned. Its weights tell which.
One that counts has a backbone for each modality.
"""

import copy
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeGuard, cast

import safetensors.torch
import timm
import torch
from torch import Tensor, nn

from ratoon.errors import Invalid, Unavailable
from ratoon.settings import Settings
from ratoon_edge.runtime import FLOAT_CENTRE
from ratoon_trainer import meter, pruning
from ratoon_trainer.batches import Batch
from ratoon_trainer.candidate import Candidate, Head, Spec
from ratoon_trainer.counting.fusion import FUSIONS
from ratoon_trainer.hardware import mixed_precision

# It warns of the classifier's weights whenever a backbone is loaded without them.
logging.getLogger("timm").setLevel(logging.ERROR)


class Encoder(nn.Module):
    """Takes `[batch, height, width, 3]` pixels in 0..255, and normalises them as its weights expect."""

    mean: Tensor
    gain: Tensor

    def __init__(self, spec: Spec, *, pretrained: bool = False, file: str | None = None) -> None:
        super().__init__()
        options: dict[str, Any] = {"pretrained": pretrained, "num_classes": 0}
        if spec.fusion == "stages":
            options |= {"features_only": True, "out_indices": (-3, -2, -1)}
        if file:
            options["pretrained_cfg_overlay"] = {"file": file, "custom_load": False}
        self.name = spec.backbone
        self.fixed_size = bool(_config(spec.backbone).fixed_input_size)
        if self.fixed_size:
            options["img_size"] = spec.image_size
        backbone: Any = timm.create_model(spec.backbone, **options)
        self.backbone = backbone
        self.earlier = nn.ModuleList()
        self.backbone_width = int(
            sum(backbone.feature_info.channels()) if spec.fusion == "stages" else backbone.head_hidden_size
        )
        config = backbone.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("gain", 1 / (255 * torch.tensor(config["std"])))

    @property
    def width(self) -> int:
        return self.backbone_width * (1 + len(self.earlier))

    def expand(self) -> None:
        """Freezes a copy of the backbone, batch statistics included. Its features come before the backbone's own."""
        self.earlier.append(copy.deepcopy(self.backbone).requires_grad_(False).eval())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.earlier.eval()
        return self

    def forward(self, image: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            meter.passes[self.name, image.shape[1]] += len(image) * (
                len(self.earlier) + (3 if torch.is_grad_enabled() else 1)
            )
        # A row at a time: broadcast over three channels, these two steps take a third of a whole inference.
        mean, gain = (value.repeat(image.shape[2], 1) for value in (self.mean, self.gain))
        # The permuted tensor is already channels-last in memory, which is what convolutions run fastest on.
        pixels = ((image - mean) * gain).permute(0, 3, 1, 2)
        features: list[Any] = [backbone(pixels) for backbone in (*self.earlier, self.backbone)]
        if isinstance(features[0], list):
            # A mean over places is a count of what a channel detects, and middle stages still detect parts.
            features = [stage.mean(dim=(2, 3)) for stage in features[0]]
        return torch.cat(features, dim=1) if len(features) > 1 else cast(Tensor, features[0])


class Multimodal(Encoder):
    """Takes frames. It is itself the photo's encoder, and holds one more for each modality."""

    def __init__(self, spec: Spec, *, pretrained: bool = False, file: str | None = None) -> None:
        super().__init__(spec, pretrained=pretrained, file=file)
        self.others = nn.ModuleDict({role: Encoder(spec, pretrained=pretrained, file=file) for role in spec.modalities})
        self.fusion = FUSIONS[spec.fusion or "stages"](1 + len(self.others), self.backbone_width)

    @property
    def width(self) -> int:
        return self.fusion.width

    def apart(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each modality's features, and a 1 for each that is present: that is, not all zeros."""
        features, planes = [super().forward(frames[..., :3])], frames[..., 3:]
        present = [torch.ones_like(frames[:, 0, 0, :1], dtype=torch.float32)]
        for channel, encoder in enumerate(self.others.values()):
            plane = planes[..., channel : channel + 1]
            features.append(encoder(torch.cat([plane * FLOAT_CENTRE + FLOAT_CENTRE] * 3, dim=3)))
            present.append((1000 * plane.abs().amax(dim=(1, 2))).clamp(max=1))
        return torch.stack(features, dim=1), torch.cat(present, dim=1)

    def forward(self, image: Tensor) -> Tensor:
        features: Tensor = self.fusion.regressor(self.fusion(*self.apart(image)))
        return features


class Network(nn.Module):
    def __init__(self, encoder: Encoder, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(encoder.width, outputs)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(image))
        return logits

    def expand(self) -> None:
        """Paper 2, equations 5 and 6: the head keeps its weights on the old features, and is random on the new."""
        self.encoder.expand()
        old, self.head = self.head, nn.Linear(self.encoder.width, self.head.out_features)
        with torch.no_grad():
            self.head.weight[:, : old.in_features] = old.weight
            self.head.bias.copy_(old.bias)

    def inherit(self, head: Head) -> None:
        """Takes over an earlier head. Classes that are new keep their random start."""
        with torch.no_grad():
            for ours, theirs in zip((self.head.weight, self.head.bias), head.flattened(), strict=True):
                ours[: len(theirs)] = torch.tensor(theirs)


def continues(previous: Candidate | None, spec: Spec) -> TypeGuard[Candidate]:
    """Whether the previous release's weights fit `spec`."""
    if previous is None or replace(previous.spec, image_size=spec.image_size, precision=spec.precision) != spec:
        return False
    return previous.spec.image_size == spec.image_size or not _config(spec.backbone).fixed_input_size


def starting_point(previous: Candidate | None, spec: Spec, settings: Settings) -> Encoder:
    if continues(previous, spec):
        return restore(spec, previous.read("weights"))
    encoder = pretrained(spec, settings.backbone_weights)
    if previous and continues(previous, replace(spec, modalities=previous.spec.modalities)):
        # Only the modalities have changed, so the backbones of those that stay keep what they have learnt.
        learnt = safetensors.torch.load(previous.read("weights"))
        encoder.load_state_dict({name: one for name, one in learnt.items() if not name.startswith("fusion.")}, False)
    return encoder


def pretrained(spec: Spec, file: str | None, setting: str = "backbone_weights") -> Encoder:
    """Never falls back to random weights."""
    _config(spec.backbone)
    if file and not Path(file).is_file():
        raise Invalid(f"{setting} is {file}, and the worker has no such file")
    try:
        encoder = _kind(spec)(spec, pretrained=True, file=file)
        # timm loads some architectures leniently; whatever differs between two loads was left random.
        if file and serialise(encoder.backbone) != serialise(Encoder(spec, pretrained=True, file=file).backbone):
            raise ValueError("some of its layers are missing")
        return encoder
    except Exception as error:  # timm, the hub client and safetensors each raise their own.
        cause = " ".join(str(error).split())[:200]
        if file:
            raise Invalid(f"{setting} ({file}) does not hold weights for {spec.backbone}: {cause}") from error
        raise Unavailable(
            f"the weights of {spec.backbone} could not be downloaded; put its model.safetensors on the worker"
            f" and name that file in the project setting {setting} ({cause})"
        ) from error


def restore(spec: Spec, weights: bytes) -> Encoder:
    encoder, state = _kind(spec)(spec), safetensors.torch.load(weights)
    for _ in {name.split(".")[1] for name in state if name.startswith("earlier.")}:
        encoder.expand()
    pruning.load(encoder, state)
    return encoder


def serialise(module: nn.Module) -> bytes:
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in module.state_dict().items()})


@torch.no_grad()
def settle(module: nn.Module, batches: Iterable[Batch]) -> None:
    """Takes the batch statistics of the layers that train again, on these photos and the final weights."""
    for layer in module.train().modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.training:
            layer.reset_running_stats()
            layer.momentum = None
    with mixed_precision():
        for batch in batches:
            if len(batch.samples) > 1:
                module(batch.images)
    module.eval()


def _kind(spec: Spec) -> type[Encoder]:
    return Multimodal if spec.fusion else Encoder


def _config(name: str) -> Any:
    # Only timm's own registry is consulted, so a setting cannot make the worker fetch from anywhere else.
    try:
        if timm.is_model(name) and (config := timm.models.get_pretrained_cfg(name)):
            return config
    except RuntimeError:
        pass
    raise Invalid(f"timm has no pretrained model named {name!r}; `timm.list_pretrained()` gives the names")
