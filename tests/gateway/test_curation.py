import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sqlalchemy import select

from ratoon.tables import Review, Taxon
from ratoon_edge.clock import system_clock
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock


def upload(plants, number, **fields):
    return plants.upload(synthetic.draw(0, number), **fields).json()["id"]


def test_accept_relabel_and_reject(either_database, plants):
    ids = [upload(plants, number, label="neem") for number in range(3)]
    answers = [plants.review(ids[0]), plants.review(ids[1], label="mint"), plants.review(ids[2], "reject")]
    assert [(one.json()["state"], one.json()["label"]) for one in answers] == [
        ("verified", "neem"),
        ("verified", "mint"),
        ("rejected", "neem"),
    ]
    assert plants.queue() == []


def test_accepting_needs_some_label(plants):
    response = plants.review(upload(plants, 0))
    blank = plants.review(upload(plants, 1, label="neem"), label="  ")
    assert (response.status_code, blank.status_code, len(plants.queue())) == (422, 422, 2)


def test_spellings_of_one_name_are_one_class_and_a_proposal_is_none(plants):
    spellings = ["Sả chanh", " sả  CHANH\n", unicodedata.normalize("NFD", "Sả chanh")]
    upload(plants, 9, label="never accepted")
    for number, label in enumerate(spellings):
        plants.review(upload(plants, number, label=label))
    with plants.stores.database.read() as session:
        assert session.scalars(select(Taxon.name)).all() == ["Sả chanh"]


def test_a_later_review_wins_and_the_earlier_stays_on_record(plants):
    id = upload(plants, 0, label="neem")
    plants.review(id, label="mint")
    assert plants.review(id, who=1).json()["label"] == "mint"
    assert plants.review(id, "reject").json()["state"] == "rejected"
    with plants.stores.database.read() as session:
        assert session.scalars(select(Review.decision).order_by(Review.id)).all() == ["accept", "accept", "reject"]


def test_undo_restores_what_was_and_stays_on_record(plants):
    id = upload(plants, 0, label="neem")
    plants.review(id)
    plants.review(id, label="mint")
    assert [plants.review(id, "undo").json()["state"] for _ in range(2)] == ["verified", "pending"]
    assert plants.review(id, "undo").status_code == 409
    trail = plants.as_("curator").get(f"observations/{id}/reviews").json()
    assert [one["label"] or one["decision"] for one in trail] == ["neem", "mint", "undo", "undo"]
    assert plants.as_("device").get("contributors/me").json().items() >= {"right": 0, "wrong": 0}.items()


def test_two_curators_are_never_handed_the_same_item_until_a_claim_lapses(either_database, plants):
    plants.stores.clock = clock = SimulatedClock(system_clock())
    ids = {upload(plants, number) for number in range(12)}
    curators = [plants.as_("curator", who) for who in range(6)]
    with ThreadPoolExecutor(6) as threads:
        pages = threads.map(lambda one: one.post("review-queue/claims", json={"count": 3}).json()["items"], curators)
    assert sorted(item["id"] for page in pages for item in page) == sorted(ids)
    assert plants.as_("admin").get("review-queue").json()["items"] == []
    clock.advance(timedelta(minutes=11))
    assert len(plants.as_("admin").get("review-queue").json()["items"]) == 12


def test_a_batch_is_all_or_nothing(plants):
    ids = [upload(plants, 0, label="neem"), upload(plants, 1)]
    assert plants.as_("curator").post("reviews", json={"ids": ids, "decision": "accept"}).status_code == 422
    assert len(plants.queue()) == 2


def test_paging_misses_nothing_while_the_queue_shrinks(plants):
    ids, seen, params = [upload(plants, number, label="neem") for number in range(7)], [], {"limit": 3}
    while params.get("cursor", True):
        page = plants.as_("curator").get("review-queue", params=params).json()
        seen += [item["id"] for item in page["items"]]
        plants.review(seen[-1])
        params["cursor"] = page["next_cursor"]
    assert seen == ids
