"""The default: every run is a refit, so that it is quick, and a deep run follows only when it pays."""

from ratoon_trainer import proposal
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.embeddings import exported_embeddings
from ratoon_trainer.pool import Pool, targets
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.strategies.refit import Refit


class Auto(Refit):
    def propose(self, previous: Candidate | None, pool: Pool, last: Proposal | None) -> Proposal | None:
        if previous and not self.keeps(previous):
            last = None
        certain = proposal.by_growth(last, len(pool.train), int(pool.trained().sum()))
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
