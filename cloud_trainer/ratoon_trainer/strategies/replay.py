"""Paper 1's experience replay (section 3.3.2, equation 3): the new photos, and a reservoir of earlier ones."""

import hashlib
import itertools
from collections.abc import Sequence

from ratoon_trainer.candidate import Candidate, pack_samples, unpack_samples
from ratoon_trainer.pool import Pool, Sample
from ratoon_trainer.strategies.naive import Naive, Parts, Training


class Replay(Naive):
    def lesson_photos(self, previous: Candidate, pool: Pool) -> list[Sample]:
        # Drawing from the pool leaves out photos that have since been rejected or relabelled.
        earlier = [sample for sample in pool.train if not sample.fresh]
        # Algorithm 1 never saw the increments that it discarded. Otherwise the reservoir refills itself.
        if "buffer" in previous.parts and self.settings.data_policy == "kth_increment":
            kept = {sample.photo for sample in unpack_samples(previous.arrays("buffer"))}
            earlier = [sample for sample in earlier if sample.photo in kept]
        buffer = reservoir(earlier, self.settings.replay_per_class, self.settings.seed)
        return super().lesson_photos(previous, pool) + buffer

    def train(self, run: Training) -> Parts:
        return super().train(run) | self.memory(run)

    def memory(self, run: Training) -> Parts:
        return {"buffer": pack_samples(reservoir(run.samples, self.settings.replay_per_class, self.settings.seed))}


def reservoir(samples: Sequence[Sample], per_class: int, seed: int) -> list[Sample]:
    """Each photo draws a fixed random priority, and each class keeps its lowest.

    So the reservoir of an earlier reservoir and some new photos is a uniform sample of all that was ever seen.
    """

    def rank(sample: Sample) -> tuple[int, bytes]:
        return sample.target, hashlib.sha256(f"{seed}/{sample.photo}".encode()).digest()

    classes = itertools.groupby(sorted(samples, key=rank), key=lambda sample: sample.target)
    return [sample for _, group in classes for sample in itertools.islice(group, per_class)]
