"""The gradient strategies that serve both tasks."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ratoon.objects import Folder, Shelf
from ratoon.settings import Settings
from ratoon_sim import synthetic
from ratoon_trainer import network as networks
from ratoon_trainer.batches import Loader
from ratoon_trainer.candidate import Candidate, Head, Spec
from ratoon_trainer.pool import Photos, Pool, Sample
from ratoon_trainer.strategies import naive, strategy_for
from ratoon_trainer.strategies.gem import multipliers
from ratoon_trainer.strategies.rehearsal import recalled
from ratoon_trainer.tasks import TASKS


@given(st.integers(0, 2**32 - 1), st.integers(1, 8), st.integers(2, 30))
def test_a_projected_gradient_is_the_nearest_that_opposes_no_memory(seed, memories, width):
    gradient, *others = vectors = np.random.default_rng(seed).normal(size=(1 + memories, width))
    projected = gradient + multipliers(vectors @ vectors.T) @ others
    assert (others @ projected >= -1e-6).all()
    # Any other solver's feasible answer is no nearer.
    constraint = scipy.optimize.LinearConstraint(others, 0)
    best = scipy.optimize.minimize(lambda x: ((x - gradient) ** 2).sum(), np.zeros(width), constraints=constraint)
    assert ((projected - gradient) ** 2).sum() <= best.fun + 1e-3


def test_one_constraint_is_the_closed_form_of_agem():
    gradient, memory = vectors = np.array([[1.0, 2.0], [-3.0, 1.0]])
    assert multipliers(vectors @ vectors.T) == pytest.approx([-(gradient @ memory) / (memory @ memory)])


class Runs:
    """Three runs of one strategy, each with a new class or count, and with no export between them."""

    def __init__(self, strategy, task, tiny, tmp_path):
        changes = {"task": task, "strategy": strategy, "learning_rate": 3e-3, "base_epochs": 6, "update_epochs": 6}
        self.settings, self.task = (
            Settings().changed(tiny | changes | {"buffer_size": 24, "batch_size": 8}),
            TASKS[task],
        )
        shelf = Shelf(Folder(tmp_path), "p")
        samples = [Sample(shelf.put(synthetic.draw(n // 16, n)), n // 16) for n in range(64)]
        self.pool = Pool(samples, [], 1 if self.settings.counts else 4, Photos(shelf.get), shelf)
        self.spec = self.task.spec(Spec(tiny["backbone"], 32), self.pool, self.settings, "attention")
        torch.manual_seed(0)
        self.network = networks.Network(networks.pretrained(self.spec, tiny["backbone_weights"]), self.pool.classes)
        self.loader, self.previous = Loader(self.pool.photos, 32), None

    def play(self):
        strategy = strategy_for(self.settings)
        for start, end in ((0, 32), (32, 48), (48, 64)):
            pool = replace(
                self.pool, train=[replace(one, fresh=n >= start) for n, one in enumerate(self.pool.train[:end])]
            )
            samples = strategy.lesson_photos(self.previous, pool) if self.previous else pool.train
            state = strategy.train(
                naive.Training(self.network, self.spec, self.previous, samples, pool, self.task, self.loader)
            )
            self.previous = Candidate(pool.shelf).with_parts(head=Head(np.zeros(0), np.zeros(pool.classes)), **state)
        return self

    def loss_on_the_first(self):
        (batch,) = self.loader.plain(self.pool.train[:32], 32)
        with torch.no_grad():
            return float(self.task.loss(self.network.eval()(batch.images), batch.targets))


@pytest.mark.parametrize("task", TASKS)
def test_every_strategy_with_a_memory_forgets_less_than_naive(task, tiny, tmp_path):
    names = ["naive", "replay", "derpp", "gem", "agem", "cumulative", *["mclc"] * (task == "count")]
    forgetful, *others = (Runs(name, task, tiny, tmp_path).play().loss_on_the_first() for name in names)
    assert [name for name, loss in zip(names[1:], others, strict=True) if loss >= forgetful] == []


@pytest.mark.parametrize(("strategy", "ages"), [("gem", {0, 1}), ("agem", {0})])
def test_the_gradients_that_the_optimiser_gets_meet_their_constraints(strategy, ages, tiny, tmp_path, monkeypatch):
    runs, memories, before, after = Runs(strategy, "classify", tiny, tmp_path), [], [], []
    weights, autograd = list(runs.network.parameters()), torch.autograd.grad

    def cosines():
        ours = torch.cat([one.grad.flatten() for one in weights])
        return [float(torch.cosine_similarity(ours, memory, dim=0)) for memory in memories]

    def watched(*arguments, **options):
        found = autograd(*arguments, **options)
        memories.append(torch.cat([one.flatten() for one in found]))
        before.append(cosines()[-1])
        return found

    def stepping(*_):
        after.extend(cosines())
        memories.clear()

    monkeypatch.setattr(torch.autograd, "grad", watched)
    with register_optimizer_step_pre_hook(stepping):
        runs.play()
    assert min(before) < -0.05
    assert len(after) == len(before) and min(after) > -1e-3
    assert set(recalled(runs.previous, "ages").values()) == ages
