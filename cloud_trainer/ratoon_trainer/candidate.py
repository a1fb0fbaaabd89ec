"""What a strategy returns: named parts in the object store. None of them is a pickle."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from ratoon.objects import Shelf
from ratoon.settings import Settings
from ratoon_trainer.pool import Sample, targets

Floats = NDArray[np.floating[Any]]
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Spec:
    """With the `weights` part, all that it takes to rebuild and export the encoder."""

    backbone: str
    image_size: int
    precision: str = "auto"
    # For counts: the inputs beside the photo, and how their features are joined.
    modalities: tuple[str, ...] = ()
    fusion: str | None = None

    @classmethod
    def wanted(cls, settings: Settings, backbone: str, image_size: int) -> Self:
        """`backbone` and `image_size` hold where the settings leave them unset."""
        return cls(settings.backbone or backbone, settings.image_size or image_size, settings.precision)


@dataclass(frozen=True)
class Head:
    weight: Floats
    bias: Floats
    scale: float = 1.0
    # The grid that the weights lie on; 0 leaves it to the exporter.
    step: float = 0.0
    # The range within which an int8 model resolves outputs.
    low: float = 0.0
    high: float = 0.0
    # Where there is a projection, it narrows the features first, and its outputs stay within `reach` of zero.
    projection: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    centre: Floats = field(default_factory=lambda: np.zeros(0))
    reach: float = 0.0
    # How far each class leads its rivals on its own average photo, where a strategy knows that.
    leads: Floats = field(default_factory=lambda: np.zeros(0))
    # Where there are gates, the rows are alternatives, and the features pass one of them as the only output.
    gates: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    def narrowed(self, features: Floats) -> Floats:
        return (features - self.centre) @ self.projection.T if len(self.projection) else features

    def outputs(self, features: Floats) -> Floats:
        rows = self.scale * (self.narrowed(features) @ self.weight.T + self.bias)
        return (rows * (features @ self.gates.T)).sum(axis=-1, keepdims=True) if len(self.gates) else rows

    def flattened(self) -> tuple[Floats, Floats]:
        """The weight and bias of the one linear layer that it amounts to."""
        weight = self.weight @ self.projection if len(self.projection) else self.weight
        return self.scale * weight, self.outputs(np.zeros(weight.shape[1]))


@dataclass(frozen=True)
class Candidate:
    """Always has `spec`, `weights`, `encoder` (a .tflite) and `head`. Other parts are a strategy's own."""

    shelf: Shelf
    parts: Mapping[str, str] = field(default_factory=dict)

    @property
    def spec(self) -> Spec:
        stored = json.loads(self.read("spec"))
        return Spec(**stored | {"modalities": tuple(stored["modalities"])})

    @property
    def head(self) -> Head:
        fields: dict[str, Any] = {
            name: array if array.ndim else array.item() for name, array in self.arrays("head").items()
        }
        return Head(**fields)

    def read(self, name: str) -> bytes:
        return self.shelf.get(self.parts[name])

    def arrays(self, name: str) -> Arrays:
        return safetensors.numpy.load(self.read(name))

    def with_parts(self, **parts: bytes | Spec | Head | Arrays) -> Self:
        stored = {name: self.shelf.put(_serialise(part)) for name, part in parts.items()}
        return replace(self, parts={**self.parts, **stored})


def pack_samples(samples: Sequence[Sample]) -> Arrays:
    hashes = np.frombuffer(bytes.fromhex("".join(sample.photo for sample in samples)), np.uint8)
    return {"photos": hashes.reshape(-1, 32), "targets": targets(samples)}


def unpack_samples(arrays: Arrays) -> list[Sample]:
    rows = zip(arrays["photos"], arrays["targets"].tolist(), strict=True)
    return [Sample(photo.tobytes().hex(), target) for photo, target in rows]


def _serialise(part: bytes | Spec | Head | Arrays) -> bytes:
    if isinstance(part, bytes):
        return part
    if isinstance(part, Spec):
        return json.dumps(asdict(part)).encode()
    arrays = vars(part) if isinstance(part, Head) else part
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
