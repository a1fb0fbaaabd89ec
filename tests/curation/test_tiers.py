"""The tiers through real uploads, reviews and triage jobs."""

from datetime import timedelta

import pytest

from ratoon_edge.clock import system_clock
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from tests.curation.steps import accepted, drain, noise, read, send, triage, warm_up
from tests.harness import ratoon, ratoon_json


def test_nothing_is_accepted_without_evidence_and_a_toxic_list(project):
    assert accepted(send(project, 0, 10)) == []
    warm_up(project)
    waiting = send(project, 0, 10)
    assert (accepted(waiting), project.status().curation.proof) == ([], 1)
    assert "no_toxic_list" in {one["reason"] for one in waiting}
    project.set(toxic_list="none_applies")
    triage(project)
    assert len(accepted(read(project, one["id"]) for one in waiting)) >= 4
    assert {one["reason"] for one in project.queue()} >= {"holdout"}


def test_once_it_is_on_each_objection_still_goes_to_an_expert(project, tmp_path):
    (tmp_path / "toxic.txt").write_text("\ufeffSynthetic Leaf 4\r\nConium maculatum\r\n")
    assert ratoon_json("taxon", "toxic", "plants", tmp_path / "toxic.txt")["added"] == ["Conium maculatum"]
    project.set(experts=1)
    warm_up(project)
    assert accepted(send(project, 0, 8))
    cases = {
        "disagreement": send(project, 0, 4, label=synthetic.label(1)),
        "echoed": send(project, 0, 4, label_source="model"),
        "untrusted": send(project, 0, 4, who=1),
        "guarded": send(project, 3, 4) + send(project, 3, 4, label=synthetic.label(0)),
    }
    for reason, records in cases.items():
        assert (accepted(records), reason in {one["reason"] for one in records}) == ([], True), reason


@pytest.mark.parametrize("found", [synthetic.label(2), "hemlock"])
def test_a_bad_audit_switches_it_off_and_requeues_what_is_affected(project, found):
    project.as_("curator").post("taxa", json={"name": "hemlock"})
    project.as_("admin").post("taxa/toxic", json={"names": ["hemlock"]})
    warm_up(project)
    earlier = accepted(send(project, 1, 4))
    project.set(audit_share=1)
    audit = next(one for one in send(project, 1, 4) if one["reason"] == "audit")
    project.review(audit["id"], label=found)
    assert earlier
    assert {read(project, one["id"])["reason"] for one in earlier} == {"doubt"}
    assert project.status().curation.threshold is None


def test_marking_a_species_toxic_recalls_what_was_accepted_of_it_and_its_look_alikes(project):
    project.set(toxic_list="none_applies")
    warm_up(project)
    batches = [accepted(send(project, species, 6)) for species in range(3)]
    changes = {"name": synthetic.label(0), "toxicity": "toxic", "look_alikes": [synthetic.label(1)]}
    project.as_("admin").patch("taxa", json=changes).raise_for_status()
    assert [{read(project, one["id"])["state"] for one in batch} for batch in batches] == [
        {"pending"},
        {"pending"},
        {"verified"},
    ]


def test_a_toxic_species_needs_two_experts_and_a_third_adjudicates(either_database, plants):
    plants.as_("curator").post("taxa", json={"name": "hemlock"})
    plants.as_("admin").post("taxa/toxic", json={"names": ["hemlock"]})
    id = plants.upload(synthetic.draw(0, 0), label="hemlock").json()["id"]
    assert [plants.review(id, label="parsley").json()["reason"] for _ in range(2)] == ["second_opinion"] * 2
    assert (plants.queue(), "1 observations are blocked" in plants.status().warnings[0]) == ([], True)
    blind = plants.as_("curator", 1).get(f"observations/{id}/case").json()
    assert (blind["reviews"], "parsley" in str(blind)) == ([], False)
    assert plants.review(id, who=1).json()["reason"] == "disputed"
    assert len(plants.as_("curator", 2).get(f"observations/{id}/case").json()["reviews"]) == 3
    assert plants.review(id, who=2).json().items() >= {"state": "verified", "label": "hemlock"}.items()


def test_a_common_name_is_no_way_round_the_second_expert(plants):
    for name, changes in (
        ("Gelsemium", {"names": {"vi": "Lá ngón"}}),
        ("A", {"names": {"en": "nut"}}),
        ("B", {"names": {"en": "nut"}}),
    ):
        plants.as_("curator").post("taxa", json={"name": name})
        plants.as_("admin").patch("taxa", json={"name": name, "toxicity": "toxic", **changes})
    first, second = (
        plants.upload(synthetic.draw(0, n), label=label).json()["id"] for n, label in enumerate(["lá ngón", "nut"])
    )
    assert [plants.review(first, who=who).json()["label"] for who in (0, 1)] == ["lá ngón", "Gelsemium"]
    assert "could be A or B" in plants.review(second).json()["detail"]


def test_one_opinion_from_before_a_species_was_marked_toxic_needs_a_second(plants):
    (id,) = plants.verify(0, [0], label="hemlock")
    plants.as_("admin").post("taxa/toxic", json={"names": ["hemlock"]})
    assert (read(plants, id)["reason"], plants.review(id, who=1).json()["state"]) == ("second_opinion", "verified")


def test_one_expert_can_reject_an_imported_toxic_photo(released):
    released.as_("admin").post("taxa/toxic", json={"names": [synthetic.label(0)]})
    (id,) = released.verify(0, [100])
    imported = released.as_("curator").get(f"observations/{id}/case").json()["proposed"]["references"][0]
    assert released.review(imported, "reject").json()["state"] == "rejected"


def test_a_lone_curator_may_be_allowed_a_second_look_on_a_later_day(project):
    ratoon("taxon", "set", "plants", synthetic.label(0), "--toxicity", "toxic")
    project.set(solo_review=True)
    (one,) = send(project, 0)
    project.review(one["id"])
    assert project.queue() == []
    project.stores.clock.advance(timedelta(days=1))
    assert project.review(project.queue()[0]["id"]).json()["state"] == "verified"


def test_the_teachers_late_suspicion_reopens_a_quick_review(project):
    ratoon("taxon", "set", "plants", synthetic.label(3), "--toxicity", "toxic")
    (id,) = project.verify(3, [100], label=synthetic.label(0))
    assert read(project, id)["state"] == "verified"
    triage(project)
    assert read(project, id)["reason"] == "second_opinion"


def test_the_useful_come_first_but_the_old_do_not_starve(project):
    project.verify(0, range(100, 105))
    (old,) = send(project, 0)
    project.stores.clock.advance(timedelta(days=8))
    (plain,), (new_label,) = send(project, 1), send(project, 2, label="something new")
    order = [item["id"] for item in project.queue()]
    assert order.index(old["id"]) == 0
    assert order[1:] == [new_label["id"], plain["id"]]


@pytest.mark.parametrize("label", [None, "something new", synthetic.label(0)])
def test_a_strangers_noise_waits_its_turn(project, label):
    honest = [record["id"] for record in send(project, 0, 3)]
    fields = {"label": label} if label else {}
    noisy = [project.upload(noise(number), who=1 + number % 2, **fields).json()["id"] for number in range(20)]
    triage(project)
    assert [item["id"] for item in project.queue()] == honest + noisy


def test_each_upheld_label_earns_one_place_ahead(project):
    project.verify(0, range(100, 103))
    (honest,) = send(project, 1, who=1)
    for numbers in (range(10), range(10, 20)):
        for number in numbers:
            project.upload(noise(number), label=f"weed {number}")
        triage(project)
    assert [item["id"] for item in project.queue()].index(honest["id"]) == 3


def test_a_verified_label_that_the_teacher_doubts_is_flagged_until_it_is_reviewed(project):
    project.verify(1, range(100, 102), label=synthetic.label(0))
    for _ in range(2):
        send(project, 2)
    flagged = project.as_("curator").get("flagged").json()
    assert {one["label"] for one in flagged} == {synthetic.label(0)}
    for one in flagged:
        project.review(one["id"])
    send(project, 2)
    assert project.as_("curator").get("flagged").json() == []


def test_triage_works_before_there_is_a_model(plants, tiny):
    plants.stores.clock = SimulatedClock(system_clock())
    plants.set(**tiny, k=1000)
    assert {one["reason"] for one in send(plants, 0, 4) + send(plants, 1, 4)} == {"new_label"}
    drain(plants)
    case = plants.as_("curator").get(f"observations/{send(plants, 1)[0]['id']}/case").json()
    assert (case["suggestions"][0]["taxon"]["name"], len(case["proposed"]["references"])) == (synthetic.label(1), 3)
