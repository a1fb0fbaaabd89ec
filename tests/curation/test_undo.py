import pytest
from sqlalchemy import update

from ratoon import projects, verdicts
from ratoon.tables import Observation, StandingReview
from ratoon_sim import synthetic
from tests.curation.steps import accepted, read, send, stored, switch_on, triage
from tests.harness import lay_out

RESTORED = "state taxon_id count verified_by fit_to_train doubt confirmed flagged reason rank credit upheld"
DECISIONS = [{"decision": "reject"}, {}, {"label": "mint", "fit_to_train": False}]


def snapshot(project, id):
    observation = stored(project, id)
    return {name: getattr(observation, name) for name in RESTORED.split()}


def imported(plants, tmp_path):
    plants.import_folder(lay_out(tmp_path / "photos", {"neem/0.jpg": 0}))
    return plants.observations()[0].public_id


def doubt(plants):
    with plants.stores.database.write() as session:
        verdicts.send_back(session, projects.find(session, "plants"), [1], "the gate refused it")


def flag(plants):
    with plants.stores.database.write() as session:
        session.execute(update(Observation).values(flagged=True))


def record_of(project):
    return project.as_("device").get("contributors/me").json()


@pytest.mark.parametrize("decision", DECISIONS, ids=str)
@pytest.mark.parametrize("question", [doubt, flag])
def test_undo_brings_back_the_question_over_an_imported_photo(plants, tmp_path, question, decision):
    id = imported(plants, tmp_path)
    question(plants)
    before = snapshot(plants, id)
    plants.review(id, **decision).raise_for_status()
    assert stored(plants, id).confirmed
    plants.review(id, "undo").raise_for_status()
    assert snapshot(plants, id) == before


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_two_experts_may_undo_in_either_order(either_database, plants, tmp_path, order):
    id = imported(plants, tmp_path)
    doubt(plants)
    before = snapshot(plants, id)
    for who, label in enumerate(["mint", "basil"]):
        plants.review(id, who=who, label=label)
    assert plants.review(id, "undo", who=order[0]).json()["label"] == ["mint", "basil"][order[1]]
    assert stored(plants, id).confirmed
    plants.review(id, "undo", who=order[1])
    assert snapshot(plants, id) == before


def test_undo_brings_back_a_flag_on_an_experts_verdict(plants):
    (id,) = plants.verify(0, [0])
    flag(plants)
    before = snapshot(plants, id)
    plants.review(id, who=1)
    plants.review(id, "undo", who=1)
    assert snapshot(plants, id) == before


@pytest.mark.parametrize(("was_doubted", "state"), [(True, "pending"), (False, "verified")])
def test_a_review_that_an_earlier_ratoon_stored_can_be_undone(plants, tmp_path, was_doubted, state):
    id = imported(plants, tmp_path)
    if was_doubted:
        doubt(plants)
    plants.review(id, "reject")
    with plants.stores.database.write() as session:
        session.execute(update(StandingReview).values(before=None))
    undone = plants.review(id, "undo").json()
    assert (undone["state"], undone["label"], bool(undone["doubt"])) == (state, "neem", was_doubted)
    assert not stored(plants, id).confirmed


def test_undo_brings_back_a_doubted_count(leaves, tmp_path):
    leaves.import_folder(lay_out(tmp_path / "kale", {"counts.csv": b"rgb,count\n0.jpg,3\n", "0.jpg": 0}))
    with leaves.stores.database.write() as session:
        verdicts.send_back(session, projects.find(session, "leaves"), [1], "the gate refused it")
    id = leaves.observations()[0].public_id
    before = snapshot(leaves, id)
    for decision in ("reject", "undo"):
        leaves.review(id, decision).raise_for_status()
    assert snapshot(leaves, id) == before


def test_undo_brings_back_automatic_acceptance_with_all_that_the_review_recalled(either_database, unreleased):
    project = unreleased
    switch_on(project)
    first, second, *others = [record["id"] for record in accepted(send(project, 0, 10))]
    project.set(audit_share=1)
    audit = next(record["id"] for record in send(project, 0, 4) if record["reason"] == "audit")

    def everything():
        return (
            [snapshot(project, id) for id in (first, second, audit, *others)],
            record_of(project),
            project.status().curation,
        )

    before = everything()
    for ids in ([first], [audit], [first, second, audit], [audit, second, first]):
        for decision in ("reject", "undo"):
            project.as_("curator").post("reviews", json={"ids": ids, "decision": decision}).raise_for_status()
        assert everything() == before


def test_undo_does_not_accept_again_what_has_been_marked_toxic_since(project):
    switch_on(project)
    id = accepted(send(project, 0, 6))[0]["id"]
    project.review(id, "reject")
    project.as_("admin").post("taxa/toxic", json={"names": [synthetic.label(0)]})
    assert project.review(id, "undo").json()["state"] == "pending"
    assert project.status().curation.accepted_automatically == 0


def test_a_photo_that_was_scored_while_its_review_stood_is_routed_after_the_undo(project):
    (id,) = project.verify(0, [100])
    triage(project)
    assert project.review(id, "undo").json()["reason"] == "unscored"
    triage(project)
    assert read(project, id)["reason"] != "unscored"


@pytest.mark.parametrize("is_doubted", [False, True])
def test_an_undone_opinion_is_hidden_from_the_next_expert(plants, tmp_path, is_doubted):
    if is_doubted:
        id = imported(plants, tmp_path)
        doubt(plants)
    else:
        id = plants.upload(synthetic.draw(0, 0), label="neem").json()["id"]
    plants.as_("curator").post("taxa", json={"name": "neem"})
    plants.as_("admin").post("taxa/toxic", json={"names": ["neem"]})
    assert plants.review(id, label="parsley").json()["state"] == "pending"
    plants.review(id, "undo")
    for route in (f"observations/{id}", f"observations/{id}/case", f"observations/{id}/reviews", "review-queue"):
        assert "parsley" not in plants.as_("curator", 1).get(route).raise_for_status().text
    assert "parsley" in plants.as_("curator").get(f"observations/{id}/reviews").text


def test_an_undone_opinion_of_a_flagged_photo_is_hidden_too(plants, tmp_path):
    id = imported(plants, tmp_path)
    flag(plants)
    plants.review(id, label="parsley")
    assert plants.review(id, "undo").json()["state"] == "verified"
    assert plants.as_("curator", 1).get(f"observations/{id}/reviews").json() == []
