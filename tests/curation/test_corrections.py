import unicodedata
from datetime import timedelta

import pytest

from ratoon_edge.clock import system_clock
from ratoon_edge.model import Model
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from ratoon_trainer.candidate import Candidate, unpack_samples
from ratoon_trainer.execution import train_now
from tests.harness import latest, ratoon, ratoon_json


def field_photos(project):
    candidate = Candidate(project.stores.models("plants"), latest(project).parts)
    return unpack_samples(candidate.arrays("field")) if "field" in candidate.parts else []


def test_a_contributors_devices_share_photos_and_a_licence(plants):
    phone = plants.as_("device")
    id = plants.upload(synthetic.draw(0, 0), latitude=21.5, longitude=105.5).json()["id"]
    tablet = plants.client(phone.post("contributors/me/devices").json()["token"])
    tablet.patch("contributors/me", json={"licence": "CC-BY-4.0"}).raise_for_status()
    assert tablet.get(f"observations/{id}").json().items() >= {"latitude": 21.5, "licence": "CC-BY-4.0"}.items()
    assert plants.as_("device", 1).delete(f"observations/{id}").status_code == 404
    assert plants.as_("curator").delete(f"observations/{id}").status_code == 403
    assert tablet.delete(f"observations/{id}").json() == {"withdrawn": 1}
    assert (plants.queue(), plants.review(id, label="neem").status_code) == ([], 409)
    assert plants.as_("curator").get(f"observations/{id}/image").status_code == 404


def test_sending_somebody_elses_photo_gives_no_power_over_it_and_is_erased_with_it(plants):
    plants.upload(synthetic.draw(0, 0))
    alias = plants.upload(synthetic.draw(0, 0), who=1, latitude=10.5, longitude=106.5).json()["id"]
    assert plants.as_("device", 1).delete(f"observations/{alias}").status_code == 403
    plants.as_("device").delete("contributors/me/observations", params={"erase": True})
    assert plants.as_("device", 1).get(f"observations/{alias}").json()["latitude"] is None


def test_withdrawn_and_unfit_photos_leave_the_next_run(released):
    released.set(k=100)
    ids = released.verify(0, range(100, 108))
    train_now(released.stores, "plants", {})
    assert len(field_photos(released)) >= 5
    for id in ids[:4]:
        released.as_("device").delete(f"observations/{id}")
    for id in ids[4:]:
        assert released.review(id, fit_to_train=False).json()["state"] == "verified"
    train_now(released.stores, "plants", {})
    assert field_photos(released) == []


def test_erasure_removes_bytes_place_and_embeddings_and_training_goes_on(released):
    released.set(k=100)
    released.verify(0, range(200, 201))
    released.verify(1, range(100, 108))
    sent = released.upload(
        synthetic.draw(0, 100), who=1, label=synthetic.label(0), latitude=21.5, longitude=105.5
    ).json()
    released.review(sent["id"])
    released.sweep()
    released.work()
    train_now(released.stores, "plants", {})

    def traces():
        files = released.stored_objects()
        listed = [path for path in files if path.suffix == ".photos" and sent["sha256"] in path.read_text()]
        return len(listed) + sum(path.name == sent["sha256"] for path in files)

    assert traces() == 3, "the photo, the teacher's embedding and the encoder's"
    assert ratoon_json("contributor", "withdraw", "plants", sent["contributor"], "--erase")["erased"] == 1
    again = released.upload(synthetic.draw(0, 100), who=1, id="again").json()
    assert (traces(), again["state"], again["latitude"]) == (0, "withdrawn", None)
    assert train_now(released.stores, "plants", {})["released"]
    assert sent["sha256"] not in {sample.photo for sample in field_photos(released)} != set()


def test_everything_from_one_contributor_can_be_rechecked(released):
    released.verify(0, range(100, 105))
    (who,) = ratoon_json("contributor", "list", "plants")
    assert (who["right"], who["trust"] > 0.5) == (5, True)
    assert released.as_("admin").post(f"contributors/{who['id']}/recheck").json() == {"sent_back": 5}
    assert (len(released.queue()), ratoon_json("contributor", "list", "plants")[0]["trust"]) == (5, 0)


def test_renaming_and_merging_reach_devices_with_no_retraining(released):
    released.stores.clock = clock = SimulatedClock(system_clock())
    released.set(experts=1)
    (id,), before = released.verify(1, [100]), latest(released)
    ratoon("taxon", "set", "plants", synthetic.label(0), "--rename", "Mentha", "--display-name", "vi=Bạc hà")
    ratoon("taxon", "set", "plants", synthetic.label(1), "--toxicity", "toxic")
    assert ratoon_json("taxon", "merge", "plants", synthetic.label(1), synthetic.label(2))["toxicity"] == "toxic"
    clock.advance(timedelta(minutes=10))
    assert [result["released"] for result in released.work()] == [True]
    model = Model(released.artifact())
    answers = [model.identify(synthetic.draw(species, 900)).candidates[0].label for species in range(3)]
    assert answers == ["Mentha", synthetic.label(2), synthetic.label(2)]
    assert (latest(released).classes, latest(released).parts["encoder"]) == (before.classes, before.parts["encoder"])
    curator = released.as_("curator")
    assert curator.get(f"observations/{id}").json()["label"] == synthetic.label(2)
    assert curator.get(f"observations/{id}/reviews").json()[0]["label"] == synthetic.label(1)
    assert curator.get(f"observations/{released.verify(0, [101])[0]}").json()["label"] == "Mentha"
    assert (
        "merge the two"
        in ratoon("taxon", "set", "plants", "Mentha", "--rename", synthetic.label(3), check=False).stderr
    )


@pytest.mark.parametrize(
    "query",
    ["polys", "FRUTICOSA", "đinh lăng", "dinh lang", unicodedata.normalize("NFD", "Lăng"), "ming ar", "panax f"],
)
def test_search_finds_every_kind_of_name_with_or_without_diacritics(plants, query):
    for name in ("Polyscias fruticosa", "Mentha"):
        plants.as_("curator").post("taxa", json={"name": name})
    changes = {
        "name": "Polyscias fruticosa",
        "names": {"vi": "Đinh lăng", "en": "Ming aralia"},
        "synonyms": ["Panax fruticosum"],
    }
    plants.as_("admin").patch("taxa", json=changes).raise_for_status()
    assert [one["name"] for one in plants.as_("curator").get("taxa", params={"q": query}).json()] == [
        "Polyscias fruticosa"
    ]


def test_search_is_by_prefix_on_both_databases_and_takes_wildcards_as_text(either_database, plants):
    for name in ("Sả chanh", "Sâm", "Mentha"):
        plants.as_("curator").post("taxa", json={"name": name})
    found = [
        [one["name"] for one in plants.as_("curator").get("taxa", params={"q": q}).json()]
        for q in ("sa", "m%a", "'--x")
    ]
    assert found == [["Sả chanh", "Sâm"], [], []]
