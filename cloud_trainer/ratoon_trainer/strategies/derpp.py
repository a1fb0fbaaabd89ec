"""Dark experience replay++ (Buzzega et al., 2020): remembered photos keep their labels, and their old outputs."""

import numpy as np
import torch
from torch import Tensor

from ratoon_trainer.batches import Batch
from ratoon_trainer.hardware import accelerated, device, mixed_precision
from ratoon_trainer.pool import Sample
from ratoon_trainer.strategies.naive import Parts, Training
from ratoon_trainer.strategies.rehearsal import Rehearsal, recalled

OUTPUT_WEIGHT, LABEL_WEIGHT = 0.5, 0.5


class Derpp(Rehearsal):
    def train(self, run: Training) -> Parts:
        if not (buffer := self.remembered(run.previous, run.pool)):
            return super().train(run)
        with accelerated(run.network, run.pool.photos.threads):
            outputs = _stored_outputs(run, buffer)
        stored, rows = torch.tensor(outputs, device=device()), {sample: row for row, sample in enumerate(buffer)}
        drawn = self.draw_size(buffer)

        def loss(batch: Batch) -> Tensor:
            sizes = [len(batch.samples) - 2 * drawn, drawn, drawn]
            (new, dark, labelled), truth = run.network(batch.images).split(sizes), batch.targets.split(sizes)
            old = stored[[rows[sample] for sample in batch.samples[sizes[0] : -drawn]]]
            drift: Tensor = (dark.float() - old.nan_to_num())[old.isfinite()].square().mean()
            return (
                run.task.loss(new, truth[0]) + OUTPUT_WEIGHT * drift + LABEL_WEIGHT * run.task.loss(labelled, truth[2])
            )

        with accelerated(run.network, run.pool.photos.threads):
            self.learn(run, self.with_draws(self.lesson(run, loss), [buffer, buffer]))
        return self.memory(run, buffer, outputs=outputs)


@torch.no_grad()
def _stored_outputs(run: Training, buffer: list[Sample]) -> np.ndarray:
    """Each photo's outputs just after it was learnt. A class that came later has NaN."""
    assert run.previous
    with mixed_precision():
        batches = run.loader.plain(buffer, 32)
        outputs = torch.cat([run.network.eval()(batch.images) for batch in batches]).float().cpu().numpy()
    outputs[:, len(run.previous.head.bias) :] = np.nan
    earlier = recalled(run.previous, "outputs")
    for row, sample in zip(outputs, buffer, strict=True):
        if (old := earlier.get(sample.photo)) is not None:
            row[: len(old)], row[len(old) :] = old, np.nan
    return outputs
