"""A label that is nearly a known name becomes a taxon only on a person's word."""

import pytest

from ratoon_sim import synthetic
from tests.harness import lay_out, ratoon, ratoon_json

TOXIC = "Gelsemium elegans"
NEAR = ["doan truong thao", "Gelsemium elegens", "Gelsemium elegans Bentham", "gelsemiumelegans"]


@pytest.fixture
def checklist(plants, tmp_path):
    rows = f"scientificName,toxic,name:vi\n{TOXIC},yes,Đoạn trường thảo\nMentha arvensis,no,Bạc hà\n"
    (tmp_path / "checklist.csv").write_text(rows)
    plants.import_folder(tmp_path / "checklist.csv")
    return plants


def names(project):
    return [taxon["name"] for taxon in project.taxa()]


@pytest.mark.parametrize("label", NEAR)
def test_accepting_a_near_label_adds_nothing_and_names_the_taxon(checklist, label):
    id = checklist.upload(synthetic.draw(0, 0), label=label).json()["id"]
    for refusal in (checklist.review(id), checklist.as_("curator").post("taxa", json={"name": label})):
        assert (refusal.status_code, refusal.json()["type"]) == (409, "urn:ratoon:similar-name")
        assert f"{TOXIC!r} (toxic)" in refusal.json()["detail"]
    assert (names(checklist), checklist.observations()[0].state) == ([TOXIC, "Mentha arvensis"], "pending")
    found = checklist.as_("curator").get("taxa", params={"q": label}).json()
    case = checklist.as_("curator").get(f"observations/{id}/case").json()
    assert [taxon["name"] for taxon in found] == [option["taxon"]["name"] for option in case["similar"]] == [TOXIC]


def test_a_near_label_counts_as_the_toxic_taxon_meanwhile(checklist):
    id = checklist.upload(synthetic.draw(0, 0), label="doan truong thao").json()["id"]
    assert checklist.review(id, label="Mentha arvensis").json()["reason"] == "second_opinion"


def test_a_near_label_counts_as_the_sensitive_taxon_meanwhile(checklist, tmp_path):
    checklist.as_("admin").patch("taxa", json={"name": "Mentha arvensis", "sensitive": True}).raise_for_status()
    checklist.upload(synthetic.draw(0, 0), label="bac ha", latitude=15.01234, longitude=107.98765)
    assert ratoon_json("export", "plants", "-o", tmp_path / "out", "--pending")["obscured"] == 1


def test_a_curator_can_say_that_it_is_another_plant(checklist):
    id = checklist.upload(synthetic.draw(0, 0), label="Bắc hà").json()["id"]
    assert checklist.review(id).status_code == 409
    assert checklist.review(id, new_taxon=True).json()["state"] == "verified"
    assert names(checklist)[-1] == "Bắc hà"


def test_imported_photos_with_a_near_label_wait_until_it_is_confirmed(checklist, tmp_path):
    folder = lay_out(tmp_path / "photos", {"doan truong thao/1.jpg": 1, "Ocimum basilicum/1.jpg": 2})
    printed = ratoon("import", "plants", folder).stdout
    assert "'doan truong thao' is nearly 'Gelsemium elegans'" in printed
    assert ("(1 for review)" in printed, names(checklist)[2:]) == (True, ["Ocimum basilicum"])
    ratoon("import", "plants", folder, "--new-taxa")
    assert [photo.state for photo in checklist.observations()] == ["verified", "verified"]


def test_one_source_may_have_two_similar_classes_of_its_own(plants, tmp_path):
    files = {"Mentha spicata/1.jpg": 1, "Mentha spicate/1.jpg": 2}
    assert plants.import_folder(lay_out(tmp_path / "photos", dict([next(iter(files.items()))]))).unverified == 0
    assert plants.import_folder(lay_out(tmp_path / "photos", files)).unverified == 0
