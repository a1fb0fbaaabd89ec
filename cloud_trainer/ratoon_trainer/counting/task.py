"""The task of counting leaves. A sample's target is its count, and a network has one output."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ratoon.settings import Settings
from ratoon.taxa import Class
from ratoon_trainer import export, proposal
from ratoon_trainer.candidate import Candidate, Head, Spec
from ratoon_trainer.counting import ridge
from ratoon_trainer.embeddings import Embeddings
from ratoon_trainer.pool import Pool, Sample, spread, targets
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.strategies.refit import BACKBONE

if TYPE_CHECKING:
    from torch import Tensor

    from ratoon_trainer.network import Encoder

# A modality gets an encoder once this many training photos have it.
MIN_MODALITY_PHOTOS = 10
MAX_SOLVED_PHOTOS = 20_000
# On fewer photos than this, fine-tuning did no better than the pretrained features.
MIN_DEEP_PHOTOS = 1000
# Features that were learnt on photographs suit depth and temperature less, so there it pays sooner.
MIN_DEEP_MEASURED = 100


class Count:
    backbone = BACKBONE

    def spec(self, spec: Spec, pool: Pool, settings: Settings, fusion: str | None) -> Spec:
        sizes = Counter(role for sample in pool.train for role in sample.modalities)
        modalities = tuple(sorted({role for role in settings.modalities if sizes[role] >= MIN_MODALITY_PHOTOS}))
        # A count is a small difference of large sums, which the steps of int8 would blur.
        return replace(spec, precision="fp16", modalities=modalities, fusion=fusion or "stages")

    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import smooth_l1_loss

        return smooth_l1_loss(outputs[:, 0].float(), targets.float())

    def neutral(self, pool: Pool) -> float:
        return float(targets(pool.train).mean())

    def solve(self, candidate: Candidate, embeddings: Embeddings, pool: Pool, settings: Settings) -> Candidate:
        samples, spec = spread(pool.train, MAX_SOLVED_PHOTOS), candidate.spec
        weights = np.where([sample.field for sample in samples], pool.field_weight(settings), 1.0)
        modalities = len(spec.modalities) if spec.fusion == "stages" else 0
        head = ridge.solve(embeddings.of(samples), targets(samples).astype(float), weights, modalities)
        return candidate.with_parts(head=head)

    def trained_head(self, head: Head, embeddings: Embeddings, pool: Pool) -> Head:
        return head

    def propose(self, previous: Candidate | None, pool: Pool, last: Proposal | None) -> Proposal | None:
        measured = sum(bool(sample.modalities) for sample in pool.train)
        if len(pool.train) < MIN_DEEP_PHOTOS and measured < MIN_DEEP_MEASURED:
            return None
        return proposal.by_growth(last, len(pool.train), pool.kinds(), "domains")

    def adapt(
        self, encoder: "Encoder", spec: Spec, samples: list[Sample], steps: int, pool: Pool, settings: Settings
    ) -> list[Sample]:
        from ratoon_trainer.adaptation import BATCH, balanced
        from ratoon_trainer.counting.adaptation import adapt

        seed = settings.seed + len(pool.train)
        order = balanced(samples, steps * BATCH, pool.field_weight(settings), random.Random(seed))
        adapt(encoder, spec, order, pool, self, seed)
        return samples

    def artifact(self, candidate: Candidate, classes: Sequence[Class], pool: Pool, taxa: Mapping[int, Class]) -> bytes:
        return export.counter(candidate)
