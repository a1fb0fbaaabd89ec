"""A task supplies the inputs, the loss and the head. Strategies never ask which task they serve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from ratoon.settings import Settings
from ratoon.taxa import Class
from ratoon_trainer.candidate import Candidate, Head, Spec
from ratoon_trainer.embeddings import Embeddings
from ratoon_trainer.pool import Pool, Sample
from ratoon_trainer.proposal import Proposal

if TYPE_CHECKING:
    from torch import Tensor

    from ratoon_trainer.network import Encoder


class Task(Protocol):
    @property
    def backbone(self) -> str | None:
        """For gradient strategies, where it is not the one of the strategy's own paper."""

    def spec(self, spec: Spec, pool: Pool, settings: Settings, fusion: str | None) -> Spec:
        """With the inputs that the photos have. `fusion` is None for an encoder whose head will be solved."""

    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor": ...

    def neutral(self, pool: Pool) -> float:
        """What the outputs of a new head should start around."""

    def solve(self, candidate: Candidate, embeddings: Embeddings, pool: Pool, settings: Settings) -> Candidate:
        """The candidate, with a head in closed form."""

    def trained_head(self, head: Head, embeddings: Embeddings, pool: Pool) -> Head:
        """Makes a head that gradients have trained ready for export."""

    def propose(self, previous: Candidate | None, pool: Pool, last: Proposal | None) -> Proposal | None:
        """Whether a deep run would pay."""

    def adapt(
        self, encoder: "Encoder", spec: Spec, samples: list[Sample], steps: int, pool: Pool, settings: Settings
    ) -> list[Sample]:
        """A deep run's training. Returns the samples that it had the time for."""

    def artifact(
        self, candidate: Candidate, classes: Sequence[Class], pool: Pool, taxa: Mapping[int, Class]
    ) -> bytes: ...
