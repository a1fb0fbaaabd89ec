import math
import time
from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch

from ratoon.objects import Folder, Shelf
from ratoon.settings import Settings, StrategyName
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_trainer import meter
from ratoon_trainer.candidate import Candidate, unpack_samples
from ratoon_trainer.classifying import lda
from ratoon_trainer.classifying.task import Classify
from ratoon_trainer.execution import train_now
from ratoon_trainer.pool import Photos, Pool, Sample
from ratoon_trainer.strategies import strategy_for
from ratoon_trainer.strategies.lwf import lwf_loss
from ratoon_trainer.strategies.rehearsal import reservoir
from tests.harness import latest

QUICK = {"learning_rate": 0.005, "base_epochs": 6, "patience": 6}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    shelf = Shelf(Folder(tmp_path_factory.mktemp("objects")), "test")
    samples = [Sample(shelf.put(synthetic.draw(n % 3, n)), n % 3, field=n % 4 == 0) for n in range(90)]
    return Pool(samples, [], 3, Photos(shelf.get), shelf)


@pytest.fixture(scope="module")
def refit(tiny):
    return lambda previous, pool: strategy_for(Settings(**tiny, strategy="refit")).update(previous, pool, Classify())


@pytest.fixture(scope="module")
def fitted(refit, pool):
    return refit(None, pool)


@pytest.mark.parametrize("strategy", [name for name in get_args(StrategyName) if name != "mclc"])
def test_every_strategy_trains_exports_passes_the_gate_and_takes_in_a_new_class(plants, tiny, photo_folder, strategy):
    plants.set(**tiny, **QUICK, strategy=strategy, k=100, lwf_alpha=0.3, update_epochs=8)
    plants.import_folder(photo_folder)
    first = train_now(plants.stores, "plants", {})
    assert (first["version"], first["gate"]["top1"] > 0.8) == (1, True)
    for species in range(5):
        plants.verify(species, range(100, 115))
    assert train_now(plants.stores, "plants", {})["version"] == 2
    model = Model(plants.artifact())
    assert model.labels == [synthetic.label(species) for species in range(5)]
    assert model.identify(synthetic.draw(4, 900)).candidates[0].label == synthetic.label(4)


def assert_same_head(first, second):
    """The exact heads, before each is rounded to its own grid."""
    for source in ("imported", "field"):
        ours, theirs = (lda.solve(lda.Statistics.unpack(one.arrays(source))).weight for one in (first, second))
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def without_statistics(candidate):
    return Candidate(candidate.shelf, {name: candidate.parts[name] for name in ("spec", "weights", "encoder")})


def test_refits_in_any_order_equal_one_fit_on_all(refit, pool, fitted):
    candidate, order = without_statistics(fitted), np.random.default_rng(0).permutation(90)
    for count in (30, 31, 70, 90):
        candidate = refit(candidate, replace(pool, train=[pool.train[index] for index in order[:count]]))
    assert_same_head(candidate, fitted)


def test_withdrawing_and_relabelling_equal_never_having_had_it_otherwise(refit, pool, fitted):
    kept = replace(pool, train=[replace(pool.train[0], target=2), *pool.train[40:]])
    assert_same_head(refit(fitted, kept), refit(without_statistics(fitted), kept))
    assert refit(fitted, kept).parts["head"] != fitted.parts["head"]


def test_one_fresh_photo_does_not_set_the_range_of_the_outputs(refit, pool, fitted):
    later = refit(fitted, replace(pool, train=[replace(one, fresh=n == 0) for n, one in enumerate(pool.train)]))
    assert (later.head.high, later.head.step) == (pytest.approx(fitted.head.high, rel=0.02), fitted.head.step)


@pytest.mark.parametrize(("field", "weight"), [(0, 4), (10, 4), (30, 2), (60, 1)])
def test_field_photos_weigh_more_only_while_they_are_few(pool, field, weight):
    samples = [replace(sample, field=n < field) for n, sample in enumerate(pool.train)]
    assert replace(pool, train=samples).field_weight(Settings()) == weight


def test_the_lwf_loss_by_hand():
    # At T = 2 the teacher gives (3/4, 1/4) and the student (1/2, 1/2).
    old, new = torch.tensor([[2 * math.log(3), 0.0]] * 2), torch.zeros(2, 2)
    divergence = 0.75 * math.log(1.5) + 0.25 * math.log(0.5)
    loss = lwf_loss(Classify().loss(new, torch.tensor([0, 1])), new, old, alpha=0.7, temperature=2)
    assert float(loss) == pytest.approx(0.3 * math.log(2) + 0.7 * 4 * divergence)
    assert float(loss) == pytest.approx(0.574218, abs=1e-6)


def test_the_reservoir_is_uniform_over_all_it_has_seen():
    stream, kept = [Sample(f"photo {n}", 0) for n in range(50)], Counter()
    for seed in range(1000):
        buffer = []
        for start, end in ((0, 20), (20, 23), (23, 50)):
            buffer = reservoir(buffer + stream[start:end], 10, seed)
        kept.update(buffer)
    # Each is expected 200 times; chi-squared with 49 degrees of freedom is under 75 in 99 runs of 100.
    assert (len(kept), kept.total()) == (50, 10_000)
    assert sum((times - 200) ** 2 / 160 for times in kept.values()) < 75


@pytest.mark.parametrize(("policy", "photos"), [("kth_increment", 5), ("since_release", 15)])
def test_the_data_policy_picks_the_new_photos(pool, policy, photos):
    samples = [replace(sample, fresh=n >= 75, latest=n >= 85) for n, sample in enumerate(pool.train)]
    chosen = {
        name: strategy_for(Settings(strategy=name, data_policy=policy)).lesson_photos(
            Candidate(pool.shelf), replace(pool, train=samples)
        )
        for name in ("naive", "replay")
    }
    assert chosen["naive"] == samples[-photos:]
    assert Counter(sample.target for sample in chosen["replay"] if not sample.fresh) == {0: 10, 1: 10, 2: 10}


def test_a_refused_candidate_does_not_advance_the_reservoir(plants, tiny, photo_folder):
    def buffer():
        return unpack_samples(Candidate(plants.stores.models("plants"), latest(plants).parts).arrays("buffer"))

    plants.set(**tiny, **QUICK, strategy="replay", k=100)
    plants.import_folder(photo_folder)
    train_now(plants.stores, "plants", {})
    before = buffer()
    for species in range(2):
        plants.verify(species, range(100, 140), label=synthetic.label(1 - species))
    assert not train_now(plants.stores, "plants", {"update_epochs": 10, "patience": 10})["released"]
    assert (buffer(), len(before)) == (before, 40)


def test_a_deep_run_caps_its_teacher_and_ends_with_its_budget(tiny, pool):
    settings = Settings(**tiny | {"teacher_size": 24, "deep_steps": 10**5}, deep_epochs=10**5, teacher_photos=30)
    before = meter.passes.copy()
    deep = strategy_for(settings.changed({"strategy": "deep"}))
    candidate = deep.update(None, replace(pool, deadline=time.monotonic() + 2), Classify())
    adapted_on = unpack_samples(candidate.arrays("adapted_on"))
    assert Counter(sample.target for sample in adapted_on) == {0: 10, 1: 10, 2: 10}
    assert (meter.passes - before)["test_resnet", 24] == 30
