"""Paper 1's experience replay (section 3.3.2, equation 3): the new photos, and a reservoir of earlier ones."""

from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Pool, Sample
from ratoon_trainer.strategies.rehearsal import Rehearsal


class Replay(Rehearsal):
    def lesson_photos(self, previous: Candidate, pool: Pool) -> list[Sample]:
        return super().lesson_photos(previous, pool) + self.remembered(previous, pool)
