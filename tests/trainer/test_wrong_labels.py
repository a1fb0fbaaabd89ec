"""Wrong labels in a project whose holdout is too small to outvote them, and honest changes that look like them."""

import pytest

from ratoon_edge.model import Model
from ratoon_sim import rosettes, synthetic
from ratoon_trainer.execution import train_now
from tests.harness import Plants, lay_out, ratoon

LABELS = [synthetic.label(species) for species in range(4)]
SWAPPED = [LABELS[1], LABELS[0], *LABELS[2:]]


@pytest.fixture
def small(released):
    """Four species of 25 photos, released. Its earlier holdout is too small to prove anything by itself."""
    released.set(k=100, triage=False)
    for observation in [photo for photo in released.observations() if photo.split == "holdout"][:-4]:
        released.review(observation.public_id, "reject").raise_for_status()
    return released


def run(plants):
    return train_now(plants.stores, plants.name, {})


def outcome(result, name):
    return {check["name"]: check["outcome"] for check in result["gate"]["checks"]}.get(name)


def answers(plants):
    """The commonest answer on unseen photos of each species."""
    model = Model(plants.artifact())
    found = [
        [model.identify(synthetic.draw(kind, n)).candidates[0].label for n in range(900, 909)] for kind in range(4)
    ]
    return [max(labels, key=labels.count) for labels in found]


def swap(plants, numbers):
    return plants.verify(0, numbers, label=LABELS[1]) + plants.verify(1, numbers, label=LABELS[0])


def folder_of(path, labels, numbers):
    """The first species goes under the first label, and so on."""
    files = {f"{label}/{n}.jpg": synthetic.draw(kind, n) for kind, label in enumerate(labels) for n in numbers}
    return lay_out(path, files)


def photos_of(plants, label):
    taxon = next(taxon["id"] for taxon in plants.taxa() if taxon["name"] == label)
    return [photo.public_id for photo in plants.observations() if photo.taxon_id == taxon]


def relabel(plants, changes):
    for ids, label in changes:
        for id in ids:
            plants.review(id, label=label).raise_for_status()


def test_two_swapped_species_are_refused_and_go_back_to_review(small):
    wrong = swap(small, range(100, 130))
    first, second = run(small), run(small)
    assert (first["released"], second["released"], answers(small)) == (False, False, LABELS)
    assert (outcome(first, "established"), outcome(first, "labels")) == ("untested", "failed")
    assert any(f"{LABELS[0]!r} and {LABELS[1]!r} seem to be swapped" in reason for reason in first["reasons"])
    assert {item["id"] for item in small.queue()} == set(wrong)
    assert ([result["released"] for result in small.work()], answers(small)) == ([True], LABELS)


def test_a_swap_in_an_import_is_refused(small, tmp_path):
    small.import_folder(folder_of(tmp_path / "more", SWAPPED[:2], range(100, 160)))
    result = run(small)
    assert (result["released"], outcome(result, "earlier"), answers(small)) == (False, "failed", LABELS)


def test_a_swap_that_comes_a_few_photos_at_a_time_is_found_and_taken_out_again(small):
    wrong, results = [], []
    while not small.queue() and len(results) < 8:
        wrong += swap(small, range(100 + 2 * len(results), 102 + 2 * len(results)))
        results.append(run(small))
    assert (results[0]["released"], outcome(results[-1], "labels")) == (True, "failed")
    assert {item["id"] for item in small.queue()} == set(wrong)
    assert ([result["released"] for result in small.work()], answers(small)) == ([True], LABELS)


def test_a_swap_against_an_adopted_model_goes_back_to_review(plants, tiny, photo_folder, artifact, tmp_path):
    plants.set(**tiny, strategy="refit", k=100, triage=False)
    plants.import_folder(photo_folder)
    (tmp_path / "model.tflite").write_bytes(artifact)
    ratoon("model", "import", "plants", tmp_path / "model.tflite")
    swap(plants, range(100, 130))
    assert [run(plants)["sent_back"] for _ in range(2)] == [0, 60]
    assert ([result["released"] for result in plants.work()], answers(plants)) == ([True], LABELS)


def test_relabelling_two_whole_species_as_each_other_waits_for_an_admin(released):
    released.set(k=100, triage=False)
    relabel(released, [(photos_of(released, LABELS[0]), LABELS[1]), (photos_of(released, LABELS[1]), LABELS[0])])
    result = run(released)
    assert (result["released"], result["gate"]["held"], answers(released)) == (False, True, LABELS)
    assert "trade places" in released.status().warnings[0]
    override = released.as_("admin").post(
        f"runs/{result['run']}/override", json={"reason": "two folders were mixed up"}
    )
    override.raise_for_status()
    released.work()
    swap(released, range(100, 110))
    assert (run(released)["released"], answers(released)) == (True, SWAPPED)


def test_corrections_of_earlier_labels_are_released(released):
    released.set(k=100, triage=False)
    wrong = swap(released, range(100, 110))
    refused = run(released)
    released.as_("admin").post(f"runs/{refused['run']}/override", json={"reason": "a mistake"}).raise_for_status()
    released.work()
    relabel(released, [(wrong[:10], LABELS[0]), (wrong[10:], LABELS[1])])
    assert (run(released)["released"], answers(released)) == (True, LABELS)


def test_a_merge_a_new_class_and_a_species_under_a_new_name_are_released(released):
    released.set(k=100, triage=False)
    released.as_("admin").post("taxa/merge", json={"name": LABELS[0], "into": LABELS[1]}).raise_for_status()
    assert run(released)["released"]
    released.verify(4, range(25))
    assert run(released)["released"]
    relabel(released, [(photos_of(released, LABELS[3]), "Mentha spicata")])
    assert (run(released)["released"], answers(released)) == (True, [LABELS[1], *LABELS[1:3], "Mentha spicata"])


def test_wrong_counts_are_refused_though_no_holdout_photo_is_earlier(plants, tiny):
    leaves = Plants(plants.stores, plants.root, "leaves").create(task="count")
    leaves.set(**tiny, strategy="refit", modalities="none", increment_size=10**6)

    def verify(numbers, too_many):
        for rosette in map(rosettes.draw, numbers):
            leaves.review(leaves.upload(rosette.parts["image"]).json()["id"], count=rosette.count + too_many)

    verify(range(60), 0)
    assert run(leaves)["released"]
    for observation in [photo for photo in leaves.observations() if photo.split == "holdout"]:
        leaves.review(observation.public_id, "reject").raise_for_status()
    verify(range(60, 100), 30)
    first, second = run(leaves), run(leaves)
    assert (first["released"], outcome(first, "earlier"), second["sent_back"]) == (False, "failed", 40)
