import copy
from dataclasses import replace

import pytest
import torch

from ratoon import survey
from ratoon.objects import Folder, Shelf
from ratoon.settings import Settings
from ratoon_edge.device import Device
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_trainer import network, pruning
from ratoon_trainer.batches import Batch
from ratoon_trainer.candidate import Spec
from ratoon_trainer.classifying.task import Classify
from ratoon_trainer.execution import train_now
from ratoon_trainer.experiment import tasks
from ratoon_trainer.fisher import Penalty
from ratoon_trainer.pool import Photos, Pool, Sample
from ratoon_trainer.strategies import refit, strategy_for
from tests.harness import as_words, lay_out, ratoon_json

QUICK = {"learning_rate": 0.003, "base_epochs": 10, "update_epochs": 10, "batch_size": 8}


def weights(module):
    return sum(one.numel() for one in module.parameters())


@pytest.mark.parametrize("backbone", ["vgg11", "resnet18", "densenet121", refit.BACKBONE])
@torch.no_grad()
def test_a_pruned_network_gives_the_outputs_of_the_masked_one(backbone):
    torch.manual_seed(0)
    encoder, images = network.Encoder(spec := Spec(backbone, 64)), torch.randint(256, (4, 64, 64, 3))
    # A masked channel must not come back through a normalisation's bias.
    for layer in encoder.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.fill_(1)
            layer.bias.normal_(0.3, 0.3)
    network.settle(encoder, [Batch([0, 0], images, images)])
    whole, before, masks = encoder(images), weights(encoder), pruning.Masks(encoder.backbone, 64).eval()
    for gates in masks.gates:
        gates.normal_()
    with masks.applied(encoder.backbone):
        masked = encoder(images)
    pruning.load(encoder.backbone, masks.pruned(encoder.backbone))
    restored = network.restore(spec, network.serialise(encoder)).eval()
    torch.testing.assert_close(restored(images), masked, rtol=1e-3, atol=1e-3)
    assert (masked - whole).norm() > 0.1 * whole.norm()
    assert weights(restored) < 0.65 * before


def test_masks_start_each_epoch_half_open_and_end_it_binary():
    masks = pruning.Masks(network.Encoder(Spec("test_resnet", 32)).backbone, 32)
    masks.gates[0].data[:2] = torch.tensor([-0.2, 0.2])
    for run, epoch, expected in ((0.1, 0, [0.5, 0.5]), (0.1, 1, [0, 1]), (0.9, 0, [0, 1])):
        masks.anneal(run, epoch)
        assert masks.mask(0)[:2].tolist() == pytest.approx(expected, abs=1e-3)


def test_the_penalty_is_equation_2_with_fisher_information_worked_by_hand():
    def zeros(classes):
        layer = torch.nn.Linear(1, classes, bias=False)
        torch.nn.init.zeros_(layer.weight)
        return layer

    def photos(*values):
        return [Batch([], torch.tensor([[value]]), torch.tensor([0])) for value in values]

    # With equal logits, each weight's gradient is half the input, so F is the mean of input squared, over 4.
    layer = zeros(2)
    first = Penalty().after(layer, photos(0.2, -0.4), Classify())
    layer.weight.data += 1
    both = Penalty.unpack(first.after(layer, photos(0.2), Classify()).pack())

    def at(penalty, value):
        grown = zeros(3)
        grown.weight.data += value
        return float(penalty(grown).detach())

    assert at(first, 3) == pytest.approx(2 * 0.025 * 3**2 / 2)
    equation_2 = [2 * (0.025 * value**2 + 0.01 * (value - 1) ** 2) / 2 for value in (3, -1)]
    assert at(both, 3) - at(both, -1) == pytest.approx(equation_2[0] - equation_2[1])


def test_importances_stay_bounded_over_many_runs():
    layer, penalty = torch.nn.Linear(1, 2), Penalty()
    for _ in range(5):
        penalty = penalty.after(
            layer, [Batch([], torch.tensor([[99.0]]), torch.tensor([n])) for n in (0, 1)], Classify()
        )
    assert float(penalty.importance["weight"].max()) == pytest.approx(0.1)


def test_masks_close_by_how_far_the_run_is_and_always_leave_two_channels():
    masks = pruning.Masks(network.Encoder(Spec("resnetblur18", 32)).backbone, 32)
    for run in (0.1, 0.2, 0.3):
        masks.anneal(run, 1)
        masks.share().backward()
        masks.optimiser.step()
    assert float(masks.gates[0].detach().max()) < 0
    masks.gates[0].data.uniform_(-2, -1)
    assert masks.kept(0).sum() == 2


def test_old_extractors_stay_frozen_and_only_new_classes_add_one(tiny, tmp_path):
    shelf = Shelf(Folder(tmp_path), "test")
    samples = [Sample(shelf.put(synthetic.draw(n // 20, n)), n // 20, fresh=n >= 40) for n in range(80)]
    strategy = strategy_for(Settings(**tiny, **QUICK, strategy="expand", expand_keep=0.6))
    pool = Pool(samples, [], 4, Photos(shelf.get), shelf)
    first = strategy.update(None, replace(pool, train=samples[:40], classes=2), Classify())
    second = strategy.update(first, pool, Classify())
    third = strategy.update(second, pool, Classify())
    one, two, three = (network.restore(each.spec, each.read("weights")) for each in (first, second, third))
    for later in (two, three):
        (frozen,) = later.earlier
        assert network.serialise(frozen) == network.serialise(one.backbone)
    assert network.serialise(three.backbone) != network.serialise(two.backbone)
    assert weights(three) == weights(two) < 1.8 * weights(network.Encoder(first.spec))
    assert second.head.weight.shape == (4, 2 * one.width)

    # Classes that another strategy took in meanwhile get their exemplars too.
    between = strategy_for(Settings(**tiny, strategy="refit")).update(first, pool, Classify())
    settled = replace(pool, train=[replace(sample, fresh=False) for sample in samples])
    assert {sample.target for sample in strategy.lesson_photos(between, settled)} == {0, 1, 2, 3}
    assert "penalty" not in between.parts


def test_the_head_inherits_its_old_weights():
    before = network.Network(network.Encoder(Spec("test_resnet", 32)), 3)
    (after := copy.deepcopy(before)).expand()
    old, new = after.head.weight.chunk(2, dim=1)
    assert (torch.equal(old, before.head.weight), torch.equal(new, old)) == (True, False)


def test_the_preset_is_the_papers_table_3_and_gives_way_to_what_is_named():
    settings = Settings().changed({"base_epochs": 5, "preset": "paper2"})
    assert (settings.optimiser, settings.learning_rate, settings.update_learning_rate) == ("sgd", 0.01, 0.001)
    assert (settings.batch_size, settings.update_batch_size, settings.base_epochs, settings.update_epochs) == (
        32,
        16,
        5,
        60,
    )


@pytest.mark.parametrize("strategy", ["auto", "expand"])
def test_a_crop_added_through_uploads_and_reviews_reaches_a_device(plants, tiny, tmp_path, strategy):
    names = ["apple scab", "apple rust", "apple healthy", "bean rust", "bean leaf spot"]
    plants.set(**tiny, **QUICK, strategy=strategy, k=1, increment_size=42, min_class_photos=8)
    plants.import_folder(
        lay_out(tmp_path / "apple", {f"{names[n % 3]}/{n}.jpg": synthetic.draw(n % 3, n) for n in range(75)})
    )
    plants.work()
    with Device(tmp_path / "phone", plants.url, token=plants.token("device")) as device:
        device.sync()
        labels = Model(plants.artifact()).labels
        plants.verify(7, range(2), label="bean mosaic")
        for species in (3, 4):
            for number in range(20):
                device.capture(synthetic.draw(species, number), label=names[species])
        assert device.sync().uploaded == 40
        for waiting in plants.queue():
            plants.review(waiting["id"]).raise_for_status()
        gate = plants.work()[0]["gate"]
        assert device.sync().updated
        assert [device.identify(synthetic.draw(n, 900)).candidates[0].label for n in range(5)] == names
    assert (gate["old_classes"]["classes"], gate["new_classes"]["classes"], gate["new_classes"]["photos"]) == (3, 2, 8)
    assert Model(plants.artifact()).labels == [*labels, *names[3:]]


def test_the_gate_holds_a_project_to_its_size_budget_and_blames_no_label(released):
    released.verify(0, range(100, 103))
    released.set(size_budget_mb=0.01)
    for _ in range(4):
        result = train_now(released.stores, "plants", {})
        assert (result["released"], result["sent_back"], "size_budget_mb" in result["reasons"][0]) == (False, 0, True)
    released.set(size_budget_mb=5)
    assert train_now(released.stores, "plants", {})["released"]


def test_forgetting_by_hand():
    assert tasks.forgetting([[0.8], [0.9, 0.7], [0.5, 0.6, 1.0]]) == pytest.approx((0.4 + 0.1) / 2)


def test_an_experiment_over_tasks(tiny, tmp_path):
    for task, species in (("first", (0, 1)), ("<second>", (2, 3))):
        lay_out(tmp_path / task, {f"${one}$/{n}.jpg": synthetic.draw(one, n) for one in species for n in range(30)})
    options = ["--processes", "2", "-o", tmp_path / "out", *(f"--set={word}" for word in as_words(tiny | QUICK))]
    found = ratoon_json(
        "experiment", tmp_path / "first", tmp_path / "<second>", "--strategy=naive,refit,joint", *options
    )
    naive, ours, joint = found["results"]
    assert (found["evaluation_photos"], [step["photos"] for step in ours["steps"]]) == (36, [42, 84])
    assert [len(row) for one in (ours, joint) for row in one["matrix"]] == [1, 2, 2]
    assert naive["final_forgetting"] > 0.5 > 0.2 > ours["final_forgetting"]
    assert sum(ours["confusion"][n][n] for n in range(4)) == round(36 * ours["final"])
    assert 0 < ours["steps"][0]["parameters"] < ours["steps"][1]["parameters"]
    assert "&lt;second&gt;" in (tmp_path / "out/report.html").read_text()


def test_one_folder_is_cut_into_tasks_of_whole_classes(tmp_path):
    found = survey.survey(synthetic.write_folder(tmp_path, species=7, photos=10))
    division = tasks.divide(found, tasks.Tasks("abc", are_cut=True), seed=1)
    assert [len(division.classes(task)) for task in range(3)] == [3, 5, 7]
    assert len({(photo.target, photo.increment) for photo in division.train + division.evaluation}) == 7
    assert (len(division.train), len(division.evaluation)) == (49, 21)
