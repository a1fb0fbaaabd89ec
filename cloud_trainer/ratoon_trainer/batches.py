"""Batches of decoded photos for training, prepared ahead on other threads."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ratoon_edge.photo import Pixels
from ratoon_trainer.pool import Photos, Sample

# Photos beyond this are decoded again in each epoch.
CACHE_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Batch:
    samples: Sequence[Sample]
    images: Tensor
    targets: Tensor


class Loader:
    def __init__(self, photos: Photos, size: int) -> None:
        self.photos = photos
        self._size = size
        self._cache: dict[str, Pixels] = {}

    def batches(self, groups: Iterable[Sequence[Sample]], device: torch.device) -> Iterator[Batch]:
        """One batch for each group, with `[batch, size, size, 3]` uint8 images."""
        with ThreadPoolExecutor(self.photos.threads) as threads:
            ahead: deque[Future[Batch]] = deque()
            for group in groups:
                ahead.append(threads.submit(self._load, group, device))
                if len(ahead) > self.photos.threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def _load(self, samples: Sequence[Sample], device: torch.device) -> Batch:
        images = torch.from_numpy(np.stack([self._pixels(sample.photo) for sample in samples]))
        targets = torch.tensor([sample.target for sample in samples])
        return Batch(samples, images.to(device), targets.to(device))

    def _pixels(self, photo: str) -> Pixels:
        pixels = self._cache.get(photo)
        if pixels is None:
            pixels = self.photos.pixels(photo, self._size)
            if len(self._cache) * pixels.nbytes < CACHE_BYTES:
                self._cache[photo] = pixels
        return pixels
