"""A deep run for a classifier: the teacher embeds the photos, and the encoder learns to give those embeddings."""

import random
import time
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ratoon.batching import chunks
from ratoon.settings import Settings
from ratoon_trainer import adaptation, network, proposal, team
from ratoon_trainer.adaptation import BATCH, SETTLING_PHOTOS
from ratoon_trainer.augment import crop_and_flip
from ratoon_trainer.batches import Batch, Loader
from ratoon_trainer.candidate import Spec
from ratoon_trainer.classifying import lda
from ratoon_trainer.classifying.student import Student
from ratoon_trainer.classifying.teacher import Teacher
from ratoon_trainer.fit import Lesson, fit
from ratoon_trainer.hardware import accelerated, device
from ratoon_trainer.network import Encoder
from ratoon_trainer.pool import Pool, Sample, spread, targets
from ratoon_trainer.proposal import Proposal

LEARNING_RATE = 5e-4
# Below this the last feature maps are single pixels, where bfloat16 kernels have given NaN gradients.
MIN_CROP = 64
AIMING_PHOTOS, COMPARING_PHOTOS = 2048, 4096
# For the estimated finish: what a photo costs the teacher, if training on it costs 1.
TEACHER_COST = 4.5
TEACHER_TIME_SHARE = 0.4


def confirms(asked: Proposal, pool: Pool, settings: Settings) -> tuple[bool, str]:
    """Whether the proposed run should go ahead, and why."""
    wanted = set(asked.recent)
    if not (recent := [sample for sample in pool.train if sample.photo in wanted]):
        return True, asked.reason
    teacher = Teacher(settings, pool)
    others = spread([sample for sample in pool.train if sample.photo not in wanted], COMPARING_PHOTOS)
    others = teacher.see(others[: settings.teacher_photos], _teacher_deadline(pool))
    statistics = lda.Statistics.empty(teacher.embeddings.width).with_classes(pool.classes)
    statistics.add(teacher.embeddings.of(others), targets(others))
    answers = (teacher.embeddings.of(recent) @ lda.solve(statistics).weight.T).argmax(axis=1)
    return proposal.by_teacher(asked, float((answers == targets(recent)).mean()))


def adapt(
    encoder: Encoder, spec: Spec, chosen: list[Sample], steps: int, pool: Pool, settings: Settings
) -> list[Sample]:
    teaching, training = pool.phases(TEACHER_COST * len(chosen), steps * BATCH)
    teacher = Teacher(settings, teaching)
    teacher.see(team.part(chosen), _teacher_deadline(pool))
    team.wait()
    teacher.embeddings.read_index()
    samples = team.of_leader([sample for sample in chosen if sample in teacher.embeddings])
    _distil(encoder, spec, samples, torch.from_numpy(teacher.embeddings.of(samples)), steps, training, settings)
    return samples


def _distil(
    encoder: Encoder, spec: Spec, samples: list[Sample], embeddings: Tensor, steps: int, pool: Pool, settings: Settings
) -> None:
    seed = settings.seed + len(pool.train)
    torch.manual_seed(seed)
    rng, loader = random.Random(seed), Loader(pool.photos, spec.image_size)
    # What all of a project's photos share tells none of them apart, so it is taken out of the target.
    wanted = functional.normalize(embeddings - embeddings.mean(dim=0))
    student = Student(encoder, wanted, torch.from_numpy(targets(samples)), pool.classes, steps * BATCH / len(samples))
    recipe = student.recipe
    wanted, rows = wanted.to(device()), {sample.photo: row for row, sample in enumerate(samples)}

    def loss(batch: Batch) -> Tensor:
        return student.loss(batch, wanted[[rows[sample.photo] for sample in batch.samples]])

    def augment(progress: float, rng: random.Random, images: Tensor) -> Tensor:
        share = 1 if encoder.fixed_size else next(share for until, share in recipe.sides if progress <= until)
        side = max(round(share * spec.image_size), min(MIN_CROP, spec.image_size))
        return crop_and_flip(side, recipe.smallest_crop, recipe.turns, rng, images)

    order = adaptation.balanced(samples, steps * BATCH, pool.field_weight(settings), rng)
    with accelerated(student, pool.photos.threads):
        groups = chunks(samples[:AIMING_PHOTOS], BATCH)
        student.aim(
            loader.batches((g, partial(augment, 0, random.Random(n))) for n, g in enumerate(groups)),
            wanted[:AIMING_PHOTOS],
        )
        fit(
            student,
            [adaptation.optimiser(student, LEARNING_RATE)],
            Lesson([list(chunks(order, BATCH))], augment, loss, seed, adaptation.rate, is_shared=True),
            loader,
            pool,
        )
        # Training saw only small crops.
        network.settle(student, loader.plain(order[:SETTLING_PHOTOS], 2 * BATCH))


def _teacher_deadline(pool: Pool) -> float:
    now = time.monotonic()
    return now + TEACHER_TIME_SHARE * (pool.deadline - now)
