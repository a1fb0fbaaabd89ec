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
    precision: str = "int8"
    # Whether the exported encoder scales features to length 1, which closed-form heads fit much better.
    unit_length: bool = False

    @classmethod
    def wanted(cls, settings: Settings, backbone: str, image_size: int, *, unit_length: bool) -> Self:
        """`backbone` and `image_size` hold where the settings leave them unset."""
        return cls(settings.backbone or backbone, settings.image_size or image_size, settings.precision, unit_length)


@dataclass(frozen=True)
class Head:
    """`logits = features @ weight.T + bias`. An int8 model resolves logits only within `span`."""

    weight: Floats
    bias: Floats
    span: Floats


@dataclass(frozen=True)
class Candidate:
    """Always has `spec`, `weights`, `encoder` (a .tflite) and `head`. Other parts are a strategy's own."""

    shelf: Shelf
    parts: Mapping[str, str] = field(default_factory=dict)

    @property
    def spec(self) -> Spec:
        return Spec(**json.loads(self.read("spec")))

    @property
    def head(self) -> Head:
        return Head(**self.arrays("head"))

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
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
