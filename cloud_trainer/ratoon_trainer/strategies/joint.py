"""An upper bound: every run starts from the pretrained backbone, on all the training photos."""

from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Pool
from ratoon_trainer.strategies.naive import Naive
from ratoon_trainer.task import Task


class Joint(Naive):
    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        return super().update(None, pool, task)
