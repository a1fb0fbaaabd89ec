"""Paper 3's method: replay of features and of inputs, distillation, and a buffer of uncertain and diverse photos.

docs/counting.md says what was chosen where the paper is silent.
"""

import copy
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ratoon_trainer.batches import Batch
from ratoon_trainer.candidate import pack_samples
from ratoon_trainer.hardware import accelerated, device, mixed_precision
from ratoon_trainer.network import Multimodal, Network
from ratoon_trainer.pool import Sample, spread
from ratoon_trainer.strategies.naive import Loss, Parts, Training
from ratoon_trainer.strategies.rehearsal import Rehearsal, recalled

FEATURE_REPLAY, INPUT_REPLAY, DISTILLATION = 0.3, 0.7, 0.05
DROPOUT_PASSES = 5
MAX_CANDIDATES = 10_000

# Each photo that is kept, and its fused feature as it was when the photo was chosen.
Buffer = dict[Sample, Tensor]


class Mclc(Rehearsal):
    def train(self, run: Training) -> Parts:
        stored = recalled(run.previous, "fused")
        earlier = [sample for sample in run.pool.train if run.previous and not sample.fresh]
        buffer = {one: torch.tensor(stored[one.photo], device=device()) for one in earlier if one.photo in stored}
        with accelerated(run.network, run.pool.photos.threads):
            # A release that another strategy made has left no buffer.
            buffer = buffer or self._choose(run, earlier, {})
            loss = self._loss(run, buffer) if buffer else self.loss(run)
            self.learn(run, self.with_draws(self.lesson(run, loss), [list(buffer)]))
            kept = self._choose(run, run.samples, buffer)
        return {"notes": pack_samples(list(kept)) | {"fused": torch.stack(list(kept.values())).cpu().numpy()}}

    def _loss(self, run: Training, buffer: Buffer) -> Loss:
        network, task, drawn = run.network, run.task, self.draw_size(list(buffer))
        # The network has not been trained yet, so this copy is the previous release.
        teacher = copy.deepcopy(network).eval()

        def loss(batch: Batch) -> Tensor:
            with torch.no_grad():
                old_counts = _regressed(teacher, old_fused := _fused(teacher, batch.images))
            fused = _fused(network, batch.images)
            counts, truth = _regressed(network, fused), batch.targets
            stored = torch.stack([buffer[sample] for sample in batch.samples[-drawn:]])
            replay = FEATURE_REPLAY * task.loss(_regressed(network, stored), truth[-drawn:])
            replay = replay + INPUT_REPLAY * task.loss(counts[-drawn:], truth[-drawn:])
            drift = (fused - old_fused).square().sum(dim=1).mean() + functional.mse_loss(counts, old_counts)
            return task.loss(counts[:-drawn], truth[:-drawn]) + replay + DISTILLATION * drift

        return loss

    @torch.no_grad()
    def _choose(self, run: Training, learnt: Sequence[Sample], buffer: Buffer) -> Buffer:
        if not (samples := list(dict.fromkeys([*buffer, *spread(learnt, MAX_CANDIDATES)]))):
            return {}
        encoder = cast(Multimodal, run.network.eval().encoder)
        with mixed_precision():
            each = [encoder.apart(batch.images) for batch in run.loader.plain(samples, 32)]
        features, present = (torch.cat(part).float() for part in zip(*each, strict=True))
        fused = encoder.fusion(features, present)
        # All the dropout comes after the backbones, which therefore run only once.
        for layer in (one for one in encoder.fusion.modules() if isinstance(one, nn.Dropout)):
            layer.train()
        passes = [_regressed(run.network, encoder.fusion(features, present))[:, 0] for _ in range(DROPOUT_PASSES)]
        run.network.eval()
        rows = choose(torch.stack(passes).var(dim=0), fused, self.settings.buffer_size or 1)
        return {samples[row]: fused[row] for row in rows}


def choose(uncertainty: Tensor, fused: Tensor, size: int) -> list[int]:
    """The rows to keep, each in turn the one with the highest sum of uncertainty and diversity.

    A photo's diversity is its distance from the nearest that has been chosen. Measured from the old buffer, as the
    paper has it, that buffer's own photos would score nothing, and every run would drive out all earlier ones.
    """
    uncertainty = uncertainty / uncertainty.max().clamp(min=1e-12)
    rows, distance = list[int](), torch.full_like(uncertainty, torch.inf)
    for _ in range(min(size, len(fused))):
        score = uncertainty + (distance / distance.max().clamp(min=1e-12) if rows else 0)
        score[rows] = -1
        rows.append(int(score.argmax()))
        distance = torch.minimum(distance, (fused - fused[rows[-1]]).norm(dim=1))
    return rows


def _fused(network: Network, frames: Tensor) -> Tensor:
    encoder = cast(Multimodal, network.encoder)
    return cast(Tensor, encoder.fusion(*encoder.apart(frames))).float()


def _regressed(network: Network, fused: Tensor) -> Tensor:
    return cast(Tensor, network.head(cast(Multimodal, network.encoder).fusion.regressor(fused))).float()
