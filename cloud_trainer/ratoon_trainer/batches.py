"""Batches of decoded and augmented photos, prepared ahead on other threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ratoon.batching import ahead, chunks
from ratoon_edge.media import Frame
from ratoon_trainer.hardware import device
from ratoon_trainer.pool import Photos, Sample

# Photos beyond this are decoded again each time they are needed.
CACHE_BYTES = 2 * 2**30

Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    samples: Sequence[Sample]
    # `[batch, side, side, 3]` uint8, which is a quarter of the bytes to move to a GPU; with modalities, float frames.
    images: Tensor
    targets: Tensor


class Loader:
    def __init__(
        self, photos: Photos, size: int, cache_bytes: int = CACHE_BYTES, modalities: Sequence[str] = ()
    ) -> None:
        self._photos = photos
        self._size = size
        self._modalities = modalities
        self._cache_bytes = cache_bytes
        self._cache: dict[str, Frame] = {}

    def plain(self, samples: Sequence[Sample], batch_size: int) -> Iterator[Batch]:
        return self.batches((group, torch.as_tensor) for group in chunks(samples, batch_size))

    def batches(self, orders: Iterable[tuple[Sequence[Sample], Transform]]) -> Iterator[Batch]:
        # Threads, not processes: decoding and resampling release the GIL, and the cache is shared.
        with ThreadPoolExecutor(self._photos.threads) as threads:
            yield from ahead(threads, lambda order: self._load(*order), orders, self._photos.threads)

    def _load(self, samples: Sequence[Sample], transform: Transform) -> Batch:
        images = transform(torch.from_numpy(np.stack([self._pixels(sample.photo) for sample in samples])))
        targets = torch.tensor([sample.target for sample in samples])
        return Batch(samples, images.to(device()), targets.to(device()))

    def _pixels(self, photo: str) -> Frame:
        pixels = self._cache.get(photo)
        if pixels is None:
            pixels = self._photos.pixels(photo, self._size, self._modalities)
            if len(self._cache) * pixels.nbytes < self._cache_bytes:
                self._cache[photo] = pixels
        return pixels
