"""Keeps the encoder, embeds only the photos that are new to it, and has the task solve the head in closed form."""

from dataclasses import replace

from ratoon.settings import Settings
from ratoon_trainer.candidate import Candidate, Spec
from ratoon_trainer.embeddings import exported_embeddings
from ratoon_trainer.pool import Pool
from ratoon_trainer.strategies import Strategy
from ratoon_trainer.task import Task

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
IMAGE_SIZE = 256
PARTS = ("spec", "weights", "encoder", "head", "imported", "field", "adapted_on")


class Refit(Strategy):
    def spec(self, previous: Candidate | None, pool: Pool, task: Task) -> Spec:
        """What the settings leave open stays as it was released."""
        released = previous.spec if previous else Spec(BACKBONE, IMAGE_SIZE)
        wanted = Spec.wanted(self.settings, released.backbone, released.image_size)
        spec = task.spec(wanted, pool, self.settings, released.fusion)
        # A trained fusion is of use only behind the encoders that it was trained with.
        is_same = (spec.backbone, spec.modalities) == (released.backbone, released.modalities)
        return spec if is_same else task.spec(wanted, pool, self.settings, None)

    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        spec = self.spec(previous, pool, task)
        if previous is None or previous.spec != spec:
            from ratoon_trainer import network
            from ratoon_trainer.export.convert import export_encoder

            previous = export_encoder(network.starting_point(previous, spec, self.settings), spec, pool)
        # What a gradient strategy kept is stale once the head has been solved anew.
        parts = {name: part for name, part in previous.parts.items() if name in PARTS}
        return refit(replace(previous, parts=parts), pool, task, self.settings)


def refit(candidate: Candidate, pool: Pool, task: Task, settings: Settings) -> Candidate:
    return task.solve(candidate, exported_embeddings(candidate, pool.photos), pool, settings)
