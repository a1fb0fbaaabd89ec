"""A change to names, toxicity or look-alikes reaches every model on offer, whatever else is going on."""

import shutil

import pytest

from ratoon.artifacts import description
from ratoon.artifacts.metadata import with_description
from ratoon_edge.device import Device
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_trainer.execution import train_now
from tests.harness import Meddler, Miscalculating, Plants, latest, ratoon, ratoon_json
from tests.warnings.offers import edit, frugal_device, offered, sure_answer, wait, warned

FIRST, SECOND, THIRD, FOURTH = (synthetic.label(species) for species in range(4))
PHOTO = synthetic.draw(1, 900)


def warnings_of(device, photo=PHOTO):
    return [warning.label for warning in device.identify(photo).toxic_warnings]


def metric(project, name):
    lines = project.as_("admin").get(f"{project.root}/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"ratoon_{name} "))


def start_rollout(released, tmp_path):
    """Returns a canary that runs version 2, which no other device is offered yet."""
    canary = Device(tmp_path / "canary", released.url, token=released.token("device"), channel="canary")
    canary.sync()
    released.release()
    assert (canary.sync().updated, list(offered(released))) == (True, [1, 2])
    return canary


def test_a_warning_arrives_while_the_gate_refuses_every_candidate(released):
    released.set(size_budget_mb=0.001)
    released.verify(0, range(100, 103))
    assert not train_now(released.stores, "plants", {})["released"]
    before = offered(released)[1]
    edit(released, SECOND, toxicity="toxic")
    assert released.status().warnings[0].startswith(f"the models on offer do not yet warn of {SECOND}")
    assert metric(released, "undelivered_warnings") == 1

    wait(released)
    (after,) = offered(released).values()
    assert warned(after) == {SECOND: {SECOND}}
    assert after.identify(PHOTO).candidates == before.identify(PHOTO).candidates
    assert not any("warn of" in warning for warning in released.status().warnings)
    assert released.as_("device").post("identify", files={"image": PHOTO}).json()["toxic_warnings"]
    assert ratoon_json("model", "card", "plants")["toxic_classes"] == 1


def test_a_refused_candidate_can_still_be_let_through_and_then_warns(released):
    released.verify(0, range(100, 103))
    run = train_now(released.stores, "plants", {"size_budget_mb": 0.001})["run"]
    edit(released, SECOND, toxicity="toxic")
    wait(released)
    ratoon("run", "override", "plants", run, "--reason", "it is small enough")
    assert [warned(model) for model in offered(released).values()] == [{SECOND: {SECOND}}]


@pytest.mark.parametrize("is_shipped_first", [True, False])
def test_a_warning_outlasts_a_rollback(released, tmp_path, is_shipped_first):
    first_answer = offered(released)[1].identify(PHOTO).candidates
    released.release()
    device = frugal_device(released, tmp_path / "device")
    edit(released, SECOND, toxicity="toxic")
    if is_shipped_first:
        wait(released)
    device.sync()
    released.as_("admin").post("rollout/rollback").raise_for_status()
    assert released.as_("device").post("identify", files={"image": PHOTO}).json()["toxic_warnings"]
    released.sweep()
    assert device.sync().updated
    assert (warnings_of(device), device.identify(PHOTO).candidates) == ([SECOND], first_answer)


def test_a_warning_outlasts_a_revert_by_devices(released, tmp_path):
    canary = start_rollout(released, tmp_path)
    edit(released, SECOND, toxicity="toxic")
    wait(released)
    failed = str(released.manifest()["rollout"]["version"])
    for who in (1, 2):
        report = {"Ratoon-Model-Version": "1", "Ratoon-Failed-Version": failed}
        released.as_("device", who).get("manifest", headers=report).raise_for_status()
    released.sweep()
    assert (len(offered(released)), canary.sync().updated, warnings_of(canary)) == (1, True, [SECOND])


def test_new_warnings_alone_are_nothing_to_roll_back(released):
    edit(released, SECOND, toxicity="toxic")
    wait(released)
    for query in ({}, {"to": 1}):
        assert released.as_("admin").post("rollout/rollback", params=query).status_code == 409


def test_a_paused_rollout_keeps_its_stage_and_its_devices_and_both_its_models_warn(released, tmp_path):
    canary = start_rollout(released, tmp_path)
    answer = canary.identify(PHOTO).candidates
    released.as_("admin").post("rollout/pause").raise_for_status()
    released.sweep()
    before = released.manifest()["rollout"]
    edit(released, SECOND, toxicity="toxic")
    wait(released)
    after = released.manifest()["rollout"]
    assert [after[key] for key in ("percent", "salt", "paused")] == [
        before[key] for key in ("percent", "salt", "paused")
    ]
    assert [warned(model) for model in offered(released).values()] == [{SECOND: {SECOND}}] * 2
    assert (canary.sync().updated, canary.version) == (True, after["version"])
    assert (warnings_of(canary), canary.identify(PHOTO).candidates) == ([SECOND], answer)


def test_no_cellular_budget_holds_back_a_description_and_it_comes_as_a_small_patch(released, tmp_path):
    wire = Meddler()
    device = frugal_device(released, tmp_path / "device", transport=wire)
    device.sync()
    for changes in ({"toxicity": "toxic"}, {"rename": "Atropa belladonna"}):
        edit(released, SECOND, **changes)
        wait(released)
        wire.requests.clear()
        assert (device.sync().updated, wire.downloads()) == (True, [])
        assert released.manifest()["patches"][0]["size"] < 1000
    assert warnings_of(device) == ["Atropa belladonna"]


def test_a_device_that_could_not_afford_the_last_model_gets_it_only_for_a_warning(released, tmp_path):
    device = frugal_device(released, tmp_path / "device")
    device.sync()
    released.release()
    edit(released, FIRST, names={"vi": "lá một"})
    wait(released)
    assert (device.sync().updated, device.version) == (False, 1)
    edit(released, SECOND, toxicity="toxic")
    wait(released)
    assert (device.sync().updated, warnings_of(device)) == (True, [SECOND])


def test_a_device_on_which_the_new_model_fails_gets_the_warning_for_its_old_one(released, tmp_path):
    first_file = released.artifact()
    token = released.token("device")

    def opened():
        def load(content):
            return (Model if content == first_file else Miscalculating)(content)

        return Device(tmp_path / "device", released.url, token=token, load=load)

    opened().sync()
    released.set(rollout_failure_share=1)
    released.release()
    edit(released, SECOND, toxicity="toxic")
    wait(released)
    device = opened()
    assert warnings_of(device) == []
    assert "self-test" in device.sync().errors[0]
    assert (device.version, warnings_of(device), warnings_of(opened())) == (1, [SECOND], [SECOND])


def test_a_change_that_touches_no_model_makes_no_release(released):
    released.as_("curator").post("taxa", json={"name": "Conium maculatum"}).raise_for_status()
    edit(released, "Conium maculatum", toxicity="toxic")
    edit(released, FIRST, sensitive=True)
    wait(released)
    assert list(offered(released)) == [1]


def test_describing_a_file_as_it_is_gives_the_same_bytes(artifact):
    assert with_description(artifact, description.read(artifact)) == artifact


def test_the_commands_deliver_without_a_sweep(released, tmp_path):
    ratoon("taxon", "set", "plants", SECOND, "--toxicity", "toxic")
    assert warned(offered(released)[2]) == {SECOND: {SECOND}}
    edit(released, THIRD, look_alikes=[SECOND])
    ratoon("model", "export", "plants", "-o", tmp_path / "model.tflite")
    assert warned(Model((tmp_path / "model.tflite").read_bytes())) == {SECOND: {SECOND}, THIRD: {SECOND}}


def test_status_keeps_saying_that_a_warning_is_stuck_while_the_key_is_missing(released, tmp_path):
    keys = released.stores.config.keys_folder()
    shutil.move(keys, tmp_path / "keys")
    ratoon("taxon", "set", "plants", SECOND, "--toxicity", "toxic")
    wait(released)
    assert f"do not yet warn of {SECOND}" in released.status().warnings[0]
    shutil.move(tmp_path / "keys", keys)
    released.sweep()
    released.work()
    assert (released.status().warnings, warned(offered(released)[2])) == ([], {SECOND: {SECOND}})


@pytest.fixture
def adopted(plants, artifact, tmp_path):
    (tmp_path / "model.tflite").write_bytes(artifact)
    ratoon("model", "import", "plants", tmp_path / "model.tflite")
    return plants


@pytest.mark.parametrize("look_alike", [False, True])
def test_an_adopted_class_that_is_merged_takes_its_successors_name_and_warnings(adopted, look_alike):
    for name in ("Solanum nigrum", "Atropa belladonna"):
        adopted.as_("curator").post("taxa", json={"name": name}).raise_for_status()
    edit(adopted, "Atropa belladonna", toxicity="toxic", look_alikes=["Solanum nigrum"])
    into = "Solanum nigrum" if look_alike else "Atropa belladonna"
    adopted.as_("admin").post("taxa/merge", json={"name": SECOND, "into": into}).raise_for_status()
    wait(adopted)
    assert [warned(model) for model in offered(adopted).values()] == [{into: {"Atropa belladonna"}}]


def test_two_merged_classes_answer_as_one(adopted):
    edit(adopted, FIRST, toxicity="toxic")
    adopted.as_("admin").post("taxa/merge", json={"name": FIRST, "into": SECOND}).raise_for_status()
    wait(adopted)
    (model,) = offered(adopted).values()
    answer = model.identify(synthetic.draw(0, 900), PHOTO, top=4)
    assert (answer.kind, answer.name, [warning.label for warning in answer.toxic_warnings]) == (
        "species",
        SECOND,
        [SECOND],
    )
    assert sorted(candidate.label for candidate in answer.candidates) == [SECOND, THIRD, FOURTH]


def test_adopting_one_of_our_own_files_keeps_all_that_it_says(released, tmp_path):
    released.as_("curator").post("taxa", json={"name": "Gelsemium elegans"}).raise_for_status()
    edit(released, "Gelsemium elegans", toxicity="toxic", look_alikes=[FIRST], names={"vi": "Lá ngón"})
    edit(released, SECOND, toxicity="toxic", family="Solanaceae", names={"vi": "lá hai"})
    released.as_("admin").post("taxa/merge", json={"name": FOURTH, "into": THIRD}).raise_for_status()
    ratoon("model", "export", "plants", "-o", tmp_path / "model.tflite")
    theirs = Model((tmp_path / "model.tflite").read_bytes())

    other = Plants(released.stores, released.root, "other").create()
    ratoon("model", "import", "other", tmp_path / "model.tflite")
    ours = Model(other.artifact())
    assert warned(ours) == warned(theirs) == {FIRST: {"Gelsemium elegans"}, SECOND: {SECOND}}
    for species in range(4):
        photo = synthetic.draw(species, 900)
        assert ours.identify(photo, locale="vi") == theirs.identify(photo, locale="vi")


def test_an_adopted_label_that_is_nearly_a_known_name_needs_confirming(plants, artifact, tmp_path):
    plants.as_("curator").post("taxa", json={"name": "Đoạn trường thảo"}).raise_for_status()
    (tmp_path / "model.tflite").write_bytes(artifact)
    (tmp_path / "labels.txt").write_text("mint\ndoan truong thao\nbasil\nneem")
    command = ["model", "import", "plants", tmp_path / "model.tflite", "--labels", tmp_path / "labels.txt"]
    assert "'doan truong thao' is nearly 'Đoạn trường thảo'" in ratoon(*command, check=False).stderr
    ratoon(*command, "--new-taxa")
    assert sure_answer(Model(plants.artifact()), 1).name == "doan truong thao"


def test_training_goes_on_from_a_release_that_was_described_anew(released):
    edit(released, SECOND, toxicity="toxic")
    wait(released)
    assert (released.release(), latest(released).parent, warned(offered(released)[3])) == (3, 2, {SECOND: {SECOND}})
    assert {patch["from_version"] for patch in released.manifest()["patches"]} == {1, 2}


def test_reverted_weights_are_held_though_their_description_has_changed(released):
    released.verify(0, range(100, 120))
    released.work()
    ratoon("rollout", "rollback", "plants")
    edit(released, FIRST, names={"vi": "lá một"})
    wait(released)
    assert "released before, and rolled back" in train_now(released.stores, "plants", {})["reasons"][0]
