"""Each photo is embedded once for each exported encoder, and kept in shards under that encoder's hash.

A shard is two objects: its rows, and the list of its photos. The list is written last and read first, so
a half-written shard is never seen, and only the shards that are needed are fetched.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratoon.objects import sha256
from ratoon_edge.runtime import Graph
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos, Sample, chunks

SHARD_ROWS = 4096


class Embeddings:
    def __init__(self, candidate: Candidate, photos: Photos) -> None:
        self._encoder = candidate.read("encoder")
        self._graph = Graph(self._encoder)
        self._photos = photos
        self._objects = candidate.shelf.objects
        self._folder = f"{candidate.shelf.prefix}/embeddings/{candidate.parts['encoder']}"
        self._places: dict[str, tuple[str, int]] = {}
        self.width = self._graph.outputs
        for key in self._objects.keys(self._folder):
            if key.endswith(".photos"):
                self._index(key.removesuffix(".photos"), self._objects.get(key).decode().split())

    def of(self, samples: Sequence[Sample]) -> NDArray[np.float32]:
        self.ensure(samples)
        wanted = defaultdict(list)
        for position, sample in enumerate(samples):
            shard, row = self._places[sample.photo]
            wanted[shard].append((position, row))
        features = np.empty((len(samples), self.width), np.float32)
        for shard, pairs in wanted.items():
            positions, rows = np.array(pairs).T
            features[positions] = self._graph.dequantise(np.load(io.BytesIO(self._objects.get(shard)))[rows])
        return features

    def ensure(self, samples: Sequence[Sample]) -> None:
        missing = list(dict.fromkeys(sample.photo for sample in samples if sample.photo not in self._places))
        rows = (row for (row,) in outputs("embedding", [self._encoder], self._photos, missing))
        for names, shard in zip(chunks(missing, SHARD_ROWS), chunks(rows, SHARD_ROWS), strict=True):
            self._store(names, np.stack(shard))

    def _store(self, names: list[str], rows: NDArray[Any]) -> None:
        listing = "\n".join(names).encode()
        shard = f"{self._folder}/{sha256(listing)}"
        content = io.BytesIO()
        np.save(content, rows)
        self._objects.put(shard, content.getvalue())
        self._objects.put(f"{shard}.photos", listing)
        self._index(shard, names)

    def _index(self, shard: str, names: list[str]) -> None:
        self._places.update((name, (shard, row)) for row, name in enumerate(names))
