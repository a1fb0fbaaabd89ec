"""An upper bound: every run goes on from the release, on all the training photos."""

from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Pool, Sample
from ratoon_trainer.strategies.naive import Naive


class Cumulative(Naive):
    def lesson_photos(self, previous: Candidate, pool: Pool) -> list[Sample]:
        return list(pool.train)
