from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from ratoon.objects import Folder, Shelf
from ratoon.settings import Settings
from ratoon_edge import media
from ratoon_edge.model import Model
from ratoon_sim import rosettes
from ratoon_trainer import metrics, network
from ratoon_trainer.candidate import Candidate, Spec
from ratoon_trainer.counting import gate, ridge
from ratoon_trainer.counting.fusion import FUSIONS, Stages
from ratoon_trainer.counting.task import Count
from ratoon_trainer.pool import Photos, Pool, Sample
from ratoon_trainer.strategies import strategy_for
from ratoon_trainer.strategies.mclc import choose
from ratoon_trainer.strategies.rehearsal import recalled

COUNTING = Settings().changed({"task": "count"})


@pytest.fixture
def pool(tmp_path):
    shelf, drawn = (
        Shelf(Folder(tmp_path), "p"),
        [rosettes.draw(n, light="evening" if n >= 24 else "morning") for n in range(40)],
    )
    samples = [
        Sample(
            shelf.put(media.pack(**one.parts)),
            one.count,
            fresh=n >= 24,
            domain=str(n >= 24),
            modalities=media.MODALITIES,
        )
        for n, one in enumerate(drawn)
    ]
    return Pool(samples, [], 1, Photos(shelf.get), shelf)


def test_the_metrics_match_a_matrix_worked_by_hand():
    matrix = [[0.5, 4.0, 9.0], [1.5, 1.0, 6.0], [2.5, 2.0, 0.3]]
    # (2.5 + 2 + 0.3) / 3; ((2.5 - 0.5) + (2 - 1)) / 2; (4 + 6) / 2.
    assert metrics.transfers(matrix) == pytest.approx((1.6, 1.5, 5.0))
    # Off by 0.5, 0.25, 2, and 1 once the negative estimate is taken for zero. Only the second rounds right.
    found = metrics.errors(np.array([3.5, 4.25, 7.0, -3.0]), np.array([3, 4, 5, 1]))
    assert (found.mse, found.mae, found.exact) == pytest.approx((5.3125 / 4, 3.75 / 4, 0.25))


def test_the_head_is_a_ridge_regression_for_each_set_of_modalities():
    rng = np.random.default_rng(0)
    apart = rng.normal(3, 2, (200, 3, 6))
    counts = apart.sum(axis=(1, 2)) + rng.normal(size=200)

    def features(present):
        return Stages(3, 6)(torch.tensor(apart), torch.tensor([present] * 200)).numpy()

    head = ridge.solve(features([1.0, 1, 1]), counts, np.ones(200), 2)
    deviation = apart.std(axis=0)
    scaled = apart / (deviation + ridge.LEAST_SPREAD * deviation.mean(axis=1, keepdims=True))
    for present in ([1.0, 0, 0], [1.0, 1, 0], [1.0, 0, 1], [1.0, 1, 1]):
        seen = scaled[:, np.array(present, bool)].reshape(200, -1)
        expected = Ridge(ridge.PENALTY * 6).fit(seen, counts).predict(seen)
        np.testing.assert_allclose(head.outputs(features(present))[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("name", FUSIONS)
def test_a_fusion_reads_what_is_present_and_nothing_else(name):
    torch.manual_seed(0)
    fusion, features = FUSIONS[name](3, 8).eval(), torch.randn(2, 3, 8)
    for present in ([1.0, 0, 0], [1.0, 1, 0], [1.0, 0, 1], [1.0, 1, 1]):
        flags = torch.tensor([present] * 2)
        moved = [fusion(features + torch.eye(3)[n, :, None], flags) - fusion(features, flags) for n in range(3)]
        assert [float(one.abs().max() > 1e-6) for one in moved] == present
    assert FUSIONS[name](1, 8)(features[:, :1], torch.ones(2, 1)).isfinite().all()


def test_the_buffer_takes_the_uncertain_and_the_diverse():
    fused = torch.tensor([[0.0], [0.1], [0.2], [10.0], [5.0]])
    assert choose(torch.tensor([0.1, 1.0, 0.6, 0.0, 0.0]), fused, 3) == [1, 3, 4]
    assert choose(torch.tensor([0.1, 1.0, 0.9, 0.0, 0.0]), torch.zeros(5, 1), 9) == [1, 2, 0, 3, 4]


@pytest.mark.parametrize("strategy", ["mclc", "deep"])
def test_the_file_counts_as_the_network_does_with_any_modalities(pool, tiny, strategy):
    settings = COUNTING.changed(tiny | {"strategy": strategy, "base_epochs": 2, "update_epochs": 2, "buffer_size": 10})
    learner = strategy_for(settings)
    first = learner.update(None, replace(pool, train=pool.train[:24]), Count())
    candidate = learner.update(first, pool, Count())
    model, encoder = (
        Model(Count().artifact(candidate, [], pool, {})),
        network.restore(candidate.spec, candidate.read("weights")),
    )
    model.self_test()
    parts, estimates = rosettes.draw(900).parts, set()
    for roles in ([], ["depth"], ["thermal"], ["depth", "thermal"]):
        view = media.pack(parts["image"], **{role: parts[role] for role in roles})
        with torch.no_grad():
            features = encoder.eval()(torch.tensor(model.frame(view))[None]).numpy()
        found = model.count(view)
        assert (found.estimate, found.used) == (pytest.approx(candidate.head.outputs(features).item(), abs=0.05), roles)
        estimates.add(found.estimate)
    assert len(estimates) == 4
    if strategy == "mclc":
        kept = recalled(candidate, "fused")
        assert (len(kept), {one.domain for one in pool.train if one.photo in kept}) == (10, {"True", "False"})


def test_a_modality_gets_an_encoder_once_enough_photos_have_it(pool):
    samples = [replace(one, modalities=media.MODALITIES[: (n < 9) + (n < 10)]) for n, one in enumerate(pool.train)]
    assert strategy_for(COUNTING).spec(None, replace(pool, train=samples), Count()).modalities == ("depth",)


def test_a_new_modality_costs_the_photos_backbone_nothing_that_it_has_learnt(pool, tiny):
    learnt = network.pretrained(spec := Spec(tiny["backbone"], 32, "fp16", (), "stages"), tiny["backbone_weights"])
    next(learnt.backbone.parameters()).data += 1
    previous = Candidate(pool.shelf).with_parts(spec=spec, weights=network.serialise(learnt))
    grown = network.starting_point(previous, replace(spec, modalities=("depth",)), COUNTING.changed(tiny))
    assert network.serialise(grown.backbone) == network.serialise(learnt.backbone)
    assert network.serialise(grown.others["depth"].backbone) != network.serialise(learnt.backbone)


def judged(candidate, releases, **more):
    """Each is the errors on 20 photos of one domain, and then on 60 of another."""
    truth, signs = np.full(80, 10.0), np.resize([1, -1], 80) * np.linspace(0.9, 1.1, 80)

    def estimates(errors):
        return truth + np.repeat(errors, [20, 60]) * signs

    evidence = gate.Evidence(
        truth,
        estimates(candidate),
        {version: estimates(errors) for version, errors in releases.items()},
        np.repeat(["maize", "kale"], [20, 60]),
        **{"established": np.zeros(80, bool), "mean_count": 12.0} | more,
    )
    return [check.name for check in gate.judge(evidence, COUNTING).checks if check.outcome == "failed"]


@pytest.mark.parametrize(
    ("candidate", "releases", "failed"),
    [
        ((1, 1), {}, []),
        ((3, 3), {}, ["chance"]),
        ((1, 1), {1: (1, 1)}, []),
        ((1.2, 1.2), {1: (1, 1)}, ["mse"]),
        ((1.2, 1.2), {1: (1, 1), 2: (1.2, 1.2)}, ["mse"]),
        ((1.1, 1), {1: (1, 6)}, []),
        ((2, 1), {1: (1, 6)}, ["domain"]),
        ((np.nan, 1), {1: (1, 1)}, ["mse", "domain"]),
    ],
)
def test_the_gate_holds_the_error_overall_and_in_each_domain(candidate, releases, failed):
    assert judged(candidate, releases) == failed


def test_counts_that_are_all_wrong_alike_cannot_outvote_the_established_photos():
    assert "established" in judged((2, 0.1), {1: (1, 6)}, established=np.arange(80) < 20)
