import unicodedata

from sqlalchemy import select

from ratoon.tables import Review, Taxon
from ratoon_sim import synthetic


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


def test_paging_misses_nothing_while_the_queue_shrinks(plants):
    ids, seen, params = [upload(plants, number, label="neem") for number in range(7)], [], {"limit": 3}
    while params.get("cursor", True):
        page = plants.as_("curator").get("review-queue", params=params).json()
        seen += [item["id"] for item in page["items"]]
        plants.review(seen[-1])
        params["cursor"] = page["next_cursor"]
    assert seen == ids
