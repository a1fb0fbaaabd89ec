"""Has the task adapt the backbone, under a fixed budget of steps, and then refits."""

from ratoon_trainer import network
from ratoon_trainer.adaptation import BATCH
from ratoon_trainer.candidate import Candidate, pack_samples
from ratoon_trainer.export.convert import CONVERSION_COST, export_encoder
from ratoon_trainer.pool import Pool, spread
from ratoon_trainer.strategies.refit import Refit, refit
from ratoon_trainer.task import Task

# A small project needs more passes than a large one.
MIN_STEPS = 375
# For the estimated finish: what a photo costs before training and after it, if training on it costs 1.
PREPARING_COST, EMBEDDING_COST = 4.0, 0.6


class Deep(Refit):
    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        settings, spec = self.settings, self.spec(previous, pool, task)
        chosen = spread(pool.train, settings.teacher_photos)
        steps = min(settings.deep_steps, max(settings.deep_epochs * len(chosen) // BATCH, MIN_STEPS))
        training, exporting, embedding = pool.phases(
            PREPARING_COST * len(chosen) + steps * BATCH, CONVERSION_COST, EMBEDDING_COST * len(pool.train)
        )
        encoder = network.starting_point(previous, spec, settings)
        samples = task.adapt(encoder, spec, chosen, steps, training, settings)
        candidate = export_encoder(encoder, spec, exporting).with_parts(adapted_on=pack_samples(samples))
        return refit(candidate, embedding, task, settings)
