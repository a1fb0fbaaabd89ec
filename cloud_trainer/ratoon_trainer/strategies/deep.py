"""Adapts the backbone by distilling the teacher into it, under a fixed budget of steps, and then refits."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ratoon_trainer import lda, network, proposal
from ratoon_trainer.augment import crop_and_flip
from ratoon_trainer.batches import Batch, Loader
from ratoon_trainer.candidate import Candidate, Spec, pack_samples
from ratoon_trainer.export.convert import CONVERSION_COST, export_encoder
from ratoon_trainer.fit import Lesson, fit
from ratoon_trainer.hardware import accelerated, device
from ratoon_trainer.network import Encoder
from ratoon_trainer.pool import Pool, Sample, chunks, spread, targets
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.strategies.refit import Refit, refit
from ratoon_trainer.student import Student
from ratoon_trainer.task import Task
from ratoon_trainer.teacher import Teacher

BATCH, LEARNING_RATE, WEIGHT_DECAY, WARM_UP = 32, 5e-4, 0.05, 0.05
# A small project needs more passes than a large one.
MIN_STEPS = 375
# Below this the last feature maps are single pixels, where bfloat16 kernels have given NaN gradients.
MIN_CROP = 64
AIMING_PHOTOS, SETTLING_PHOTOS, COMPARING_PHOTOS = 2048, 768, 4096
# For the estimated finish: what a photo costs the teacher and the exported encoder, if training on it costs 1.
TEACHER_COST, EMBEDDING_COST = 4.5, 0.6
TEACHER_TIME_SHARE = 0.4


class Deep(Refit):
    def confirms(self, asked: Proposal, pool: Pool) -> tuple[bool, str]:
        """Whether the proposed run should go ahead, and why."""
        wanted = set(asked.recent)
        if not (recent := [sample for sample in pool.train if sample.photo in wanted]):
            return True, asked.reason
        teacher = Teacher(self.settings, pool)
        others = spread([sample for sample in pool.train if sample.photo not in wanted], COMPARING_PHOTOS)
        others = teacher.see(others[: self.settings.teacher_photos], _teacher_deadline(pool))
        statistics = lda.Statistics.empty(teacher.embeddings.width).with_classes(pool.classes)
        statistics.add(teacher.embeddings.of(others), targets(others))
        answers = (teacher.embeddings.of(recent) @ lda.solve(statistics).weight.T).argmax(axis=1)
        return proposal.by_teacher(asked, float((answers == targets(recent)).mean()))

    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate:
        settings, spec = self.settings, self.spec(previous)
        chosen = spread(pool.train, settings.teacher_photos)
        steps = min(settings.deep_steps, max(settings.deep_epochs * len(chosen) // BATCH, MIN_STEPS))
        teaching, training, exporting, embedding = pool.phases(
            TEACHER_COST * len(chosen), steps * BATCH, CONVERSION_COST, EMBEDDING_COST * len(pool.train)
        )
        encoder = network.starting_point(previous, spec, settings)
        teacher = Teacher(settings, teaching)
        samples = teacher.see(chosen, _teacher_deadline(pool))
        self._distil(encoder, spec, samples, torch.from_numpy(teacher.embeddings.of(samples)), steps, training)
        candidate = export_encoder(encoder, spec, exporting).with_parts(adapted_on=pack_samples(samples))
        return refit(candidate, embedding, task, settings)

    def _distil(
        self, encoder: Encoder, spec: Spec, samples: list[Sample], embeddings: Tensor, steps: int, pool: Pool
    ) -> None:
        seed = self.settings.seed + len(pool.train)
        torch.manual_seed(seed)
        rng, loader = random.Random(seed), Loader(pool.photos, spec.image_size)
        # What all of a project's photos share tells none of them apart, so it is taken out of the target.
        wanted = functional.normalize(embeddings - embeddings.mean(dim=0))
        student = Student(
            encoder, wanted, torch.from_numpy(targets(samples)), pool.classes, steps * BATCH / len(samples)
        )
        recipe = student.recipe
        wanted, rows = wanted.to(device()), {sample.photo: row for row, sample in enumerate(samples)}

        def loss(batch: Batch) -> Tensor:
            return student.loss(batch, wanted[[rows[sample.photo] for sample in batch.samples]])

        def augment(progress: float, rng: random.Random, images: Tensor) -> Tensor:
            share = 1 if encoder.fixed_size else next(share for until, share in recipe.sides if progress <= until)
            side = max(round(share * spec.image_size), min(MIN_CROP, spec.image_size))
            return crop_and_flip(side, recipe.smallest_crop, recipe.turns, rng, images)

        order = _balanced(samples, steps * BATCH, pool.field_weight(self.settings), rng)
        with accelerated(student, pool.photos.threads):
            groups = chunks(samples[:AIMING_PHOTOS], BATCH)
            student.aim(
                loader.batches((g, partial(augment, 0, random.Random(n))) for n, g in enumerate(groups)),
                wanted[:AIMING_PHOTOS],
            )
            fit(
                student,
                [_optimiser(student)],
                Lesson([list(chunks(order, BATCH))], augment, loss, seed, _rate),
                loader,
                pool,
            )
            # Training saw only small crops.
            network.settle(student, loader.plain(order[:SETTLING_PHOTOS], 2 * BATCH))


def _teacher_deadline(pool: Pool) -> float:
    now = time.monotonic()
    return now + TEACHER_TIME_SHARE * (pool.deadline - now)


def _balanced(samples: Sequence[Sample], count: int, field_weight: float, rng: random.Random) -> list[Sample]:
    """Shuffled passes over the samples, in which a class's share goes with the square root of its size."""
    sizes = Counter(sample.target for sample in samples)
    weights = [sizes[sample.target] ** -0.5 * (field_weight if sample.field else 1) for sample in samples]
    heaviest = max(weights)
    order: list[Sample] = []
    while len(order) < count:
        drawn = [sample for sample, weight in zip(samples, weights, strict=True) if rng.random() * heaviest < weight]
        order += rng.sample(drawn, len(drawn))
    return order[:count]


def _optimiser(student: Student) -> torch.optim.Optimizer:
    trained = [parameter for parameter in student.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in trained if parameter.ndim > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, LEARNING_RATE, betas=(0.9, 0.99), fused=True)


def _rate(progress: float) -> float:
    return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))
