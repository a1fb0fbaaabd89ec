"""The task of naming a plant. A sample's target is the index of its class."""

from typing import TYPE_CHECKING

from ratoon.settings import Settings
from ratoon_trainer import export, proposal
from ratoon_trainer.candidate import Candidate, Head, Spec
from ratoon_trainer.classifying.head import solve
from ratoon_trainer.classifying.scaling import MAX_SCALING_PHOTOS, MIN_SCALING_PHOTOS, calibrate, finish
from ratoon_trainer.embeddings import Embeddings, exported_embeddings
from ratoon_trainer.pool import Pool, Sample, targets
from ratoon_trainer.proposal import Proposal

if TYPE_CHECKING:
    from torch import Tensor

    from ratoon_trainer.network import Encoder


class Classify:
    backbone = None
    solve = staticmethod(solve)
    artifact = staticmethod(export.classifier)

    def spec(self, spec: Spec, pool: Pool, settings: Settings, fusion: str | None) -> Spec:
        return spec

    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets)

    def neutral(self, pool: Pool) -> float:
        return 0.0

    def trained_head(self, head: Head, embeddings: Embeddings, pool: Pool) -> Head:
        if len(scaling := pool.scaling(MAX_SCALING_PHOTOS)) >= MIN_SCALING_PHOTOS:
            head = calibrate(head, embeddings.of(scaling), targets(scaling))
        return finish(head, embeddings.of(pool.typical()), pool.trained())

    def propose(self, previous: Candidate | None, pool: Pool, last: Proposal | None) -> Proposal | None:
        certain = proposal.by_growth(last, len(pool.train), pool.kinds())
        if certain or last is None or previous is None:
            return certain
        # The release never trained on these, and the refit has just embedded them, so this test is fair and free.
        head = previous.head
        fresh = [sample for sample in pool.train if sample.fresh and sample.target < len(head.bias)]
        recent = sorted(fresh, key=lambda sample: sample.photo)[: proposal.MAX_RECENT]
        features = exported_embeddings(previous, pool.photos).of(recent)
        right = head.outputs(features).argmax(axis=1) == targets(recent)
        accuracy = right.sum() / max(len(recent), 1)
        return proposal.by_errors(last, len(pool.train), [sample.photo for sample in recent], float(accuracy))

    def adapt(
        self, encoder: "Encoder", spec: Spec, samples: list[Sample], steps: int, pool: Pool, settings: Settings
    ) -> list[Sample]:
        from ratoon_trainer.classifying.distillation import adapt

        return adapt(encoder, spec, samples, steps, pool, settings)
