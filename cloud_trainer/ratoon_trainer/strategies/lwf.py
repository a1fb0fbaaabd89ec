"""Paper 1's Learning without Forgetting (section 3.3.3, equations 4 to 6)."""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from ratoon_trainer.batches import Batch
from ratoon_trainer.strategies.naive import Loss, Naive, Training


class Lwf(Naive):
    def loss(self, run: Training) -> Loss:
        network, previous, task = run.network, run.previous, run.task
        if previous is None:
            return super().loss(run)
        # The network has not been trained yet, so this copy is the previous release.
        teacher, known = copy.deepcopy(network).eval(), len(previous.head.bias)
        alpha, temperature = self.settings.lwf_alpha, self.settings.lwf_temperature

        def blended(batch: Batch) -> Tensor:
            with torch.no_grad():
                old = teacher(batch.images)[:, :known]
            logits = network(batch.images)
            return lwf_loss(task.loss(logits, batch.targets), logits[:, :known], old, alpha, temperature)

        return blended


def lwf_loss(task_loss: Tensor, logits: Tensor, old_logits: Tensor, alpha: float, temperature: float) -> Tensor:
    student, teacher = (functional.log_softmax(z.float() / temperature, dim=1) for z in (logits, old_logits))
    divergence = functional.kl_div(student, teacher, reduction="batchmean", log_target=True)
    return (1 - alpha) * task_loss + alpha * temperature**2 * divergence
