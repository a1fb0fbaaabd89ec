"""A crowded project with its photos, their embeddings and a release, on the default network.

The photos are hard links to a few thousand drawings. Each drawing is embedded once, and its copies get that
embedding with a little noise, so that no time goes on embedding the pool.
"""

import os

import numpy as np

from benchmarks.production import crowded
from ratoon import jobs
from ratoon.objects import Folder, Shelf
from ratoon_sim import synthetic
from ratoon_trainer import network
from ratoon_trainer.candidate import Spec
from ratoon_trainer.embeddings import Embeddings
from ratoon_trainer.execution import do_now
from ratoon_trainer.export.convert import export_encoder
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos, Pool, Sample
from ratoon_trainer.strategies.refit import BACKBONE, IMAGE_SIZE


class Drawings:
    def __init__(self, folder, seed):
        self.shelf = shelf = Shelf(Folder(folder), "drawings")
        pictures = list(np.ndindex(crowded.SPECIES, crowded.DRAWINGS))
        self.digests = {(kind, n): shelf.put(synthetic.draw(kind, seed + n)) for kind, n in pictures}
        self.paths = {picture: folder / shelf.key(digest) for picture, digest in self.digests.items()}
        self.photos, spec = Photos(shelf.get, os.cpu_count()), Spec(BACKBONE, IMAGE_SIZE, "int8")
        pool = Pool([Sample(digest, 0) for digest in self.digests.values()], [], 1, self.photos, shelf)
        self.encoder = export_encoder(network.pretrained(spec, None), spec, pool)
        found = outputs("embedding", [self.encoder.read("encoder")], self.photos, list(self.digests.values()))
        self.rows = {picture: row for picture, (row,) in zip(pictures, found, strict=True)}


def create(stores, size, seed, drawings):
    crowded.create(stores, size, seed, pending_share=0.02, strategy="refit", precision="int8", gate_tolerance=1)
    shelf, photos, rng = stores.models("plants"), stores.photos("plants"), np.random.default_rng(seed)
    pictures = {crowded.digest(number): crowded.picture(number) for number in range(1, size + 1)}
    for start in range(256):
        (stores.config.home / "objects" / photos.key(f"{start:02x}")).parent.mkdir(parents=True)
    for digest, picture in pictures.items():
        os.link(drawings.paths[picture], f"{stores.config.home}/objects/{photos.key(digest)}")
    parts = {name: shelf.put(drawings.encoder.read(name)) for name in drawings.encoder.parts}
    noise = rng.integers(-2, 3, (1009, len(drawings.rows[0, 0])), np.int16)

    def copied(names):
        return (
            (drawings.rows[pictures[name]] + noise[n % len(noise)]).clip(-128, 127).astype(np.int8)
            for n, name in enumerate(names)
        )

    Embeddings(shelf, parts["encoder"], noise.shape[1], copied).ensure([Sample(digest, 0) for digest in pictures])
    # As a deep run hands over its encoder. With a small gate, since this run is not timed.
    request = {"parts": parts, "settings": {"gate_photos": 500}}
    result = do_now(
        stores,
        "plants",
        lambda session, project: jobs.queue(session, project, "run", stores.clock(), "manual", **request),
    )
    assert result["released"], result
