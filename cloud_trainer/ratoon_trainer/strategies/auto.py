"""The default: every run is a refit, so that it is quick, and a deep run follows only when it pays."""

from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Pool
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.strategies.refit import Refit
from ratoon_trainer.task import Task


class Auto(Refit):
    def propose(self, previous: Candidate | None, pool: Pool, task: Task, last: Proposal | None) -> Proposal | None:
        is_new_encoder = previous and previous.spec != self.spec(previous, pool, task)
        return task.propose(previous, pool, None if is_new_encoder else last)
