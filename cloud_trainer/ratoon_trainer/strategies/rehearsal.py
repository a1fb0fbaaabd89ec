"""What strategies with a buffer of earlier photos share: the reservoir, and drawing from it at each step."""

import hashlib
import itertools
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from ratoon_trainer.candidate import Candidate, pack_samples, unpack_samples
from ratoon_trainer.fit import Lesson
from ratoon_trainer.pool import Pool, Sample
from ratoon_trainer.strategies.naive import Naive, Parts, Training


class Rehearsal(Naive):
    def train(self, run: Training) -> Parts:
        return super().train(run) | self.memory(run)

    def remembered(self, previous: Candidate | None, pool: Pool) -> list[Sample]:
        # Drawing from the pool leaves out photos that have since been rejected or relabelled.
        earlier = [sample for sample in pool.train if previous and not sample.fresh]
        # Algorithm 1 never saw the increments that it discarded. Otherwise the reservoir refills itself.
        if previous and "buffer" in previous.parts and self.settings.data_policy == "kth_increment":
            kept = {sample.photo for sample in unpack_samples(previous.arrays("buffer"))}
            earlier = [sample for sample in earlier if sample.photo in kept]
        return self._reservoir(earlier)

    def memory(self, run: Training, buffer: Sequence[Sample] = (), **notes: NDArray[Any]) -> Parts:
        """`notes` have a row for each photo of `buffer`, which the next run finds with `recalled`."""
        kept = pack_samples(self._reservoir([*run.samples, *buffer]))
        return {"buffer": kept, "notes": pack_samples(buffer) | notes} if notes else {"buffer": kept}

    def draw_size(self, buffer: Sequence[Sample]) -> int:
        return min(len(buffer), self.settings.update_batch_size or self.settings.batch_size)

    def with_draws(self, lesson: Lesson, buffers: Sequence[Sequence[Sample]]) -> Lesson:
        """Each step's photos are followed by a draw from each of these."""
        rng = random.Random(lesson.seed)

        def drawn() -> list[Sample]:
            return [sample for buffer in buffers for sample in rng.sample(buffer, self.draw_size(buffer))]

        return replace(lesson, epochs=[[[*step, *drawn()] for step in epoch] for epoch in lesson.epochs])

    def _reservoir(self, samples: Sequence[Sample]) -> list[Sample]:
        size, seed = self.settings.buffer_size, self.settings.seed
        if size is None:
            return reservoir(samples, self.settings.replay_per_class, seed)
        return sorted(samples, key=lambda sample: _priority(sample, seed))[:size]


def recalled(previous: Candidate | None, note: str) -> dict[str, Any]:
    """By photo."""
    notes = previous.arrays("notes") if previous and "notes" in previous.parts else {}
    return dict(zip((one.photo for one in unpack_samples(notes)), notes[note], strict=True)) if note in notes else {}


def reservoir(samples: Sequence[Sample], per_class: int, seed: int) -> list[Sample]:
    """Each photo draws a fixed random priority, and each class keeps its lowest.

    So the reservoir of an earlier reservoir and some new photos is a uniform sample of all that was ever seen.
    """
    ranked = sorted(samples, key=lambda sample: (sample.target, _priority(sample, seed)))
    classes = itertools.groupby(ranked, key=lambda sample: sample.target)
    return [sample for _, group in classes for sample in itertools.islice(group, per_class)]


def _priority(sample: Sample, seed: int) -> bytes:
    return hashlib.sha256(f"{seed}/{sample.photo}".encode()).digest()
