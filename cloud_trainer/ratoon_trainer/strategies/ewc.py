"""Elastic weight consolidation (paper 2, equations 1 and 2): the new photos alone, with a Fisher-weighted penalty."""

from collections.abc import Sequence

from ratoon_trainer import fisher
from ratoon_trainer.fisher import Penalty
from ratoon_trainer.hardware import accelerated
from ratoon_trainer.pool import Sample, spread
from ratoon_trainer.strategies.naive import Loss, Naive, Parts, Training


class Ewc(Naive):
    def train(self, run: Training) -> Parts:
        with accelerated(run.network, run.pool.photos.threads):
            penalty = inherited(run, "ewc")
            lesson = self.lesson(run, penalised(self.loss(run), penalty, self.settings.ewc_weight, run))
            self.learn(run, lesson)
            return {"ewc": consolidated(penalty, run, run.samples).pack()}


def inherited(run: Training, part: str) -> Penalty:
    """Call before the network has moved from the release."""
    if run.previous is None:
        return Penalty()
    if part in run.previous.parts:
        return Penalty.unpack(run.previous.arrays(part))
    return consolidated(Penalty(), run, [sample for sample in run.pool.train if not sample.fresh])


def penalised(loss: Loss, penalty: Penalty, weight: float, run: Training) -> Loss:
    return lambda batch: loss(batch) + weight * penalty(run.network)


def consolidated(penalty: Penalty, run: Training, learnt: Sequence[Sample]) -> Penalty:
    return penalty.after(run.network, run.loader.plain(spread(learnt, fisher.PHOTOS), 1), run.task)
