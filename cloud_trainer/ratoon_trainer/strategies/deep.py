"""Has the task adapt the backbone, under a fixed budget of steps, and then refits."""

from ratoon_trainer import network
from ratoon_trainer.adaptation import BATCH
from ratoon_trainer.candidate import Candidate, pack_samples
from ratoon_trainer.export.convert import CONVERSION_COST, export_encoder
from ratoon_trainer.network import Encoder
from ratoon_trainer.pool import Pool, Sample, spread
from ratoon_trainer.strategies.refit import Refit, refit
from ratoon_trainer.task import Task

# A small project needs more passes than a large one.
MIN_STEPS = 375
# For the estimated finish: what a photo costs before training and after it, if training on it costs 1.
PREPARING_COST, EMBEDDING_COST = 4.0, 0.6


class Deep(Refit):
    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        photos = min(len(pool.train), self.settings.teacher_photos)
        costs = (
            PREPARING_COST * photos + self._steps(photos) * BATCH,
            CONVERSION_COST,
            EMBEDDING_COST * len(pool.train),
        )
        training, exporting, embedding = pool.phases(*costs)
        encoder, samples = self.adapt(previous, training, task)
        candidate = export_encoder(encoder, self.spec(previous, pool, task), exporting)
        return refit(candidate.with_parts(adapted_on=pack_samples(samples)), embedding, task, self.settings)

    def adapt(self, previous: Candidate | None, pool: Pool, task: Task) -> tuple[Encoder, list[Sample]]:
        spec, chosen = self.spec(previous, pool, task), spread(pool.train, self.settings.teacher_photos)
        encoder = network.starting_point(previous, spec, self.settings)
        return encoder, task.adapt(encoder, spec, chosen, self._steps(len(chosen)), pool, self.settings)

    def _steps(self, photos: int) -> int:
        return min(self.settings.deep_steps, max(self.settings.deep_epochs * photos // BATCH, MIN_STEPS))
