"""Each photo is embedded once for each encoder, and kept in shards under that encoder's hash.

A shard is two objects: its rows, and the list of its photos. The list is written last and read first, so
a half-written shard is never seen, and only the shards that are needed are fetched.
"""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratoon.batching import chunks
from ratoon.errors import NotFound
from ratoon.objects import Objects, Shelf, sha256
from ratoon_edge.runtime import Graph
from ratoon_trainer import meter
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos, Sample

SHARD_ROWS, MERGED_FROM = 4096, 8

Rows = NDArray[Any]


class Embeddings:
    """`compute` gives a row for each photo, in the form that is stored; `restore` turns such rows into floats."""

    def __init__(
        self,
        shelf: Shelf,
        encoder_hash: str,
        width: int,
        compute: Callable[[list[str]], Iterator[Rows]],
        restore: Callable[[Rows], Rows] = np.asarray,
    ) -> None:
        self.width = width
        self._compute = compute
        self._restore = restore
        self._objects = shelf.objects
        self._folder = f"{shelf.prefix}/embeddings/{encoder_hash}"
        self.read_index()

    def read_index(self) -> None:
        self._places: dict[str, tuple[str, int]] = {}
        keys = set(self._objects.keys(self._folder))
        for shard in sorted(key for key in keys if f"{key}.photos" in keys):
            # One that was merged away since the listing only costs embedding its photos again.
            with suppress(NotFound):
                self._index(shard, self._objects.get(f"{shard}.photos").decode().split())

    def __contains__(self, sample: Sample) -> bool:
        return sample.photo in self._places

    def of(self, samples: Sequence[Sample]) -> NDArray[np.float32]:
        try:
            return self._gather(samples)
        except NotFound:
            # An erasure or a merge has rewritten a shard since the index was read.
            self.read_index()
            return self._gather(samples)

    def _gather(self, samples: Sequence[Sample]) -> NDArray[np.float32]:
        self.ensure(samples)
        wanted = defaultdict(list)
        for position, sample in enumerate(samples):
            shard, row = self._places[sample.photo]
            wanted[shard].append((position, row))
        features = np.empty((len(samples), self.width), np.float32)
        for shard, pairs in wanted.items():
            positions, rows = np.array(pairs).T
            features[positions] = self._restore(np.load(io.BytesIO(self._objects.get(shard)))[rows])
        return features

    def ensure(self, samples: Sequence[Sample]) -> None:
        missing = list(dict.fromkeys(sample.photo for sample in samples if sample not in self))
        shards = chunks(self._compute(missing), SHARD_ROWS)
        for names, rows in zip(chunks(missing, SHARD_ROWS), shards, strict=True):
            self._index(_store(self._objects, self._folder, names, np.stack(rows)), names)

    def _index(self, shard: str, names: list[str]) -> None:
        self._places.update((name, (shard, row)) for row, name in enumerate(names))


def erase(shelf: Shelf, photos: set[str]) -> None:
    """Rewrites every shard that holds any of these photos."""
    objects = shelf.objects
    keys = set(objects.keys(f"{shelf.prefix}/embeddings"))
    for key in (key for key in keys if key.endswith(".photos")):
        names, shard = objects.get(key).decode().split(), key.removesuffix(".photos")
        kept = [row for row, name in enumerate(names) if name not in photos]
        if len(kept) == len(names):
            continue
        if kept and shard in keys:
            rows = np.load(io.BytesIO(objects.get(shard)))[kept]
            _store(objects, shard.rpartition("/")[0], [names[row] for row in kept], rows)
        # The list goes last, so that a second try finds what the first left.
        objects.delete(shard)
        objects.delete(key)


def merge(shelf: Shelf, erased: set[str]) -> None:
    """Each scoring of uploads adds a small shard, and every later job has to fetch its list."""
    objects, small = shelf.objects, defaultdict(list)
    keys = set(objects.keys(f"{shelf.prefix}/embeddings"))
    for shard in sorted(key for key in keys if f"{key}.photos" in keys):
        with suppress(NotFound):
            if len(names := objects.get(f"{shard}.photos").decode().split()) < SHARD_ROWS // 2:
                small[shard.rpartition("/")[0]].append((shard, names))
    for folder, shards in ((folder, shards) for folder, shards in small.items() if len(shards) >= MERGED_FROM):
        rows: dict[str, Rows] = {}
        # An erasure may have rewritten one meanwhile; the next clean-up then tries again.
        with suppress(NotFound):
            for shard, names in shards:
                rows |= dict(zip(names, np.load(io.BytesIO(objects.get(shard))), strict=True))
            kept = chunks((name for name in rows if name not in erased), SHARD_ROWS)
            made = {_store(objects, folder, names, np.stack([rows[name] for name in names])) for names in kept}
            for shard in (shard for shard, _ in shards if shard not in made):
                objects.delete(f"{shard}.photos")
                objects.delete(shard)


def _store(objects: Objects, folder: str, names: list[str], rows: Rows) -> str:
    listing = "\n".join(names).encode()
    shard = f"{folder}/{sha256(listing)}"
    content = io.BytesIO()
    np.save(content, rows)
    objects.put(shard, content.getvalue())
    objects.put(f"{shard}.photos", listing)
    return shard


def exported_embeddings(candidate: Candidate, photos: Photos) -> Embeddings:
    """From the candidate's own .tflite encoder, so that a head is fitted to the very features that devices compute."""
    encoder, spec = candidate.read("encoder"), candidate.spec
    graph = Graph(encoder)

    def compute(names: list[str]) -> Iterator[Rows]:
        meter.passes[spec.backbone, spec.image_size] += len(names) * (1 + len(spec.modalities))
        return (row for (row,) in outputs("embedding", [encoder], photos, names))

    return Embeddings(candidate.shelf, candidate.parts["encoder"], graph.outputs, compute, graph.dequantise)
