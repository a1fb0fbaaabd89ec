"""The teacher: a frozen network too large for phones, whose embeddings a deep run distils."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ratoon.batching import chunks
from ratoon.objects import sha256
from ratoon.settings import Settings
from ratoon.upkeep.cleanup import TEACHER
from ratoon_trainer import network
from ratoon_trainer.batches import Loader
from ratoon_trainer.candidate import Spec
from ratoon_trainer.embeddings import Embeddings, Rows
from ratoon_trainer.hardware import accelerated, mixed_precision
from ratoon_trainer.pool import Pool, Sample

BATCH = 16
# How often the deadline is looked at.
CHUNK = 512


class Teacher:
    def __init__(self, settings: Settings, pool: Pool) -> None:
        self._spec = Spec(settings.teacher, settings.teacher_size)
        self._encoder = network.pretrained(self._spec, settings.teacher_weights, "teacher_weights").eval()
        self._photos = pool.photos
        self._done, self._total = 0, 1
        digest = sha256(network.serialise(self._encoder) + str(self._spec).encode())
        self.embeddings = Embeddings(pool.shelf, TEACHER + digest, self._encoder.width, self._compute)

    def see(self, samples: Sequence[Sample], deadline: float) -> list[Sample]:
        """Embeds the samples in order until the deadline, and returns those that have an embedding."""
        missing = [sample for sample in samples if sample not in self.embeddings]
        self._done, self._total = 0, len(missing)
        for chunk in chunks(missing, CHUNK):
            self.embeddings.ensure(chunk)
            if time.monotonic() > deadline:
                break
        return [sample for sample in samples if sample in self.embeddings]

    def _compute(self, names: list[str]) -> Iterator[Rows]:
        loader = Loader(self._photos, self._spec.image_size, cache_bytes=0)
        with accelerated(self._encoder, self._photos.threads):
            for batch in loader.plain([Sample(name, 0) for name in names], BATCH):
                self._photos.progress("teacher", min(self._done, self._total), self._total)
                with torch.no_grad(), mixed_precision():
                    features = self._encoder(batch.images)
                self._done += len(features)
                yield from features.float().cpu().numpy().astype(np.float16)
