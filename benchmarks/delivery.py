"""Bytes and latency at paper 1's 2,719 classes, beside the paper's artifact, in one run.

    python benchmarks/delivery.py PHOTOS

No real set of that size is at hand. A class here is a real class under one fixed recolouring: an order of the
three channels, and a choice of which to invert. Each has 5 scored, 2 calibration and 20 base photos, then
increments of 10 while its photos last; K is 2.
"""

import io
import itertools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import bsdiff4
import numpy as np
from PIL import Image

from ratoon import survey
from ratoon.artifacts.patch import diff
from ratoon.config import load_config
from ratoon.objects import Folder, Shelf, sha256
from ratoon.settings import Settings
from ratoon.taxa import Class
from ratoon_cli.terminal import print_table, progress
from ratoon_edge.measure import latency_ms
from ratoon_edge.model import Model
from ratoon_edge.photo import decode
from ratoon_trainer import export, network
from ratoon_trainer.candidate import Candidate, Head, Spec
from ratoon_trainer.classifying import lda
from ratoon_trainer.classifying.task import Classify
from ratoon_trainer.embeddings import exported_embeddings
from ratoon_trainer.experiment import protocol
from ratoon_trainer.export.convert import export_encoder
from ratoon_trainer.pool import Photos, Pool, Sample, targets
from ratoon_trainer.scoring import ask
from ratoon_trainer.strategies import naive, refit, strategy_for

CLASSES, CALIBRATION, SMALL_RELEASES = 2719, 2, 50
# The teacher sees two photos of each class, to keep the benchmark short; the student still moves every weight.
TEACHER_PHOTOS = 2 * CLASSES
RECOLOURINGS = [
    (order, np.array(inverted, np.uint8))
    for inverted in itertools.product((0, 255), repeat=3)
    for order in itertools.permutations(range(3))
]
TAXA = [Class(number, f"Genus{number // 4:04d} species{number:04d}") for number in range(CLASSES)]


class Recoloured:
    def __init__(self, folder, show):
        found = survey.survey(folder, show)
        real = protocol.divide(found, protocol.Protocol(base_photos=20 + CALIBRATION), seed=42)
        side, species = refit.IMAGE_SIZE, len(real.labels)
        self._pixels = {
            one.sha256: decode(Path(one.path).read_bytes(), side, side) for one in real.train + real.evaluation
        }
        self._sources, self.increments = {}, {}
        self.scored, self.calibration, self.train = [], [], []
        for target in range(CLASSES):
            own = [one for one in real.train if one.target == target % species and one.increment <= 8]
            scored = [one for one in real.evaluation if one.target == target % species]
            for samples, photos in (
                (self.scored, scored),
                (self.calibration, own[:CALIBRATION]),
                (self.train, own[CALIBRATION:]),
            ):
                for photo in photos:
                    name = sha256(f"{photo.sha256}/{target}".encode())
                    self._sources[name], self.increments[name] = (photo.sha256, target // species), photo.increment
                    samples.append(Sample(name, target))

    def read(self, name):
        source, recolouring = self._sources[name]
        order, inverted = RECOLOURINGS[recolouring]
        planes = [
            Image.fromarray(self._pixels[source][..., channel] ^ flip)
            for channel, flip in zip(order, inverted, strict=True)
        ]
        output = io.BytesIO()
        Image.merge("RGB", planes).save(output, "BMP")
        return output.getvalue()

    def through(self, increment):
        return [sample for sample in self.train if self.increments[sample.photo] <= increment]


def patch_size(old, new):
    patch = diff(old, new)
    assert bsdiff4.patch(old, patch) == new
    return min(len(patch), len(new))


def papers_artifact(pool):
    """Its size and speed do not depend on what it has learnt."""
    spec = Spec(naive.BACKBONE, naive.IMAGE_SIZE, "fp16")
    encoder = network.pretrained(spec, None)
    head = Head(np.random.default_rng(0).normal(0, 0.03, (CLASSES, encoder.width)), np.zeros(CLASSES))
    return export.classifier(export_encoder(encoder, spec, pool).with_parts(head=head), TAXA, pool)


def main(folder):
    with tempfile.TemporaryDirectory() as scratch, progress() as show:
        data = Recoloured(folder, show)
        photos = Photos(data.read, load_config().threads, show)
        pool = Pool(data.through(0), data.calibration, CLASSES, photos, Shelf(Folder(Path(scratch)), "benchmark"))

        def update(strategy, previous, samples):
            settings = Settings(strategy=strategy, teacher_photos=TEACHER_PHOTOS)
            candidate = strategy_for(settings).update(previous, replace(pool, train=samples), Classify())
            return candidate, export.classifier(candidate, TAXA, pool)

        paper = papers_artifact(pool)
        candidate, first = update("refit", None, pool.train)
        candidate, refitted = update("refit", candidate, data.through(2))
        candidate, artifact = update("deep", candidate, data.through(2))
        refits, files = [patch_size(first, refitted)], [first, artifact]
        # `auto` releases the refit and then the deep run, and a device may fetch both.
        deep = refits[0] + patch_size(refitted, artifact)
        for increment in (4, 6, 8):
            candidate, later = update("refit", candidate, data.through(increment))
            refits.append(patch_size(artifact, later))
            files.append(artifact := later)

        # The same photos again on the adapted encoder, as many small releases.
        small = Candidate(pool.shelf, {name: candidate.parts[name] for name in ("spec", "weights", "encoder")})
        stream = sorted(data.train, key=lambda sample: (data.increments[sample.photo], sample.photo))
        small, held = update("refit", small, pool.train)
        small_patches = []
        for end in np.linspace(len(pool.train), len(stream), SMALL_RELEASES + 1)[1:]:
            small, later = update("refit", small, stream[: int(end)])
            small_patches.append(patch_size(held, later))
            held = later
        truth = targets(data.scored)
        exact = lda.solve(lda.Statistics.unpack(small.arrays("imported"))).weight
        exact_top1 = ((exported_embeddings(small, photos).of(data.scored) @ exact.T).argmax(axis=1) == truth).mean()
        four, fifty = (one.best == truth for one in ask([artifact, held], photos, [one.photo for one in data.scored]))
        widths = [len(one.head.weight[0]) for one in (candidate, small)]

    theirs, ours = Model(paper), Model(artifact)
    pictures = [decode(data.read(data.scored[0].photo), one.width, one.height) for one in (theirs, ours)]
    # Taking turns, so that both meet the same load.
    rounds = [[latency_ms(*pair) for pair in zip((theirs, ours), pictures, strict=True)] for _ in range(9)]
    rows = [
        ("mean bytes for a refit update", len(paper), np.mean(refits)),
        ("mean bytes over four updates, one deep", len(paper), np.mean([deep, *refits[1:]])),
        ("first download, bytes (the largest release)", len(paper), max(map(len, [refitted, *files]))),
        ("one-thread latency, microseconds", *(1000 * np.median(rounds, axis=0))),
    ]
    print_table(["", "paper", "Ratoon", "ratio"], [(name, round(a), round(b), f"{a / b:.1f}x") for name, a, b in rows])
    print(f"{len(data.train)} training photos; refit patches {refits}; the deep update {deep}; head widths {widths}")
    print(
        f"{SMALL_RELEASES} small releases: mean patch {np.mean(small_patches):.0f} bytes, largest {max(small_patches)}"
    )
    print(
        f"top-1 on {len(truth)} photos: exact full-width head {exact_top1:.2%}, file after 4 updates {four.mean():.2%},"
    )
    print(f"file after {SMALL_RELEASES} patched releases {fifty.mean():.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
