import random
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sqlalchemy import select

from ratoon import fingerprints, readiness
from ratoon.settings import Settings
from ratoon.splits import split_for
from ratoon.tables import Observation, Project
from ratoon_sim import synthetic
from tests.harness import encode, lay_out, picture


def placed(plants):
    with plants.stores.database.read() as session:
        return [tuple(row) for row in session.execute(select(Observation.group_id, Observation.split).order_by("id"))]


def copy_of(photo, quality=60):
    return encode(picture(photo).resize((120, 120)), quality=quality)


def import_photos(plants, folder, numbers):
    plants.import_folder(lay_out(folder, {f"neem/{number:03d}.jpg": number for number in numbers}))


def trainable(plants):
    with plants.stores.database.read() as session:
        wanted = readiness.trainable(session, session.scalars(select(Project)).one())
        return session.scalars(select(Observation).where(wanted)).all()


def assert_no_copy_crosses_splits(plants):
    for first, second in combinations(trainable(plants), 2):
        # The index finds a near-duplicate by a band that it shares.
        shares_band = set(fingerprints.bands(first.fingerprint)) & set(fingerprints.bands(second.fingerprint))
        if shares_band and fingerprints.are_near(first.fingerprint, second.fingerprint):
            assert first.split == second.split


@given(st.integers(1, 400), st.floats(0.05, 0.5), st.floats(0, 0.3))
def test_even_a_small_class_gets_its_shares(groups, holdout, calibration):
    settings = Settings(holdout_share=holdout, calibration_share=calibration)
    counts = Counter(split_for(nth, settings) for nth in range(groups))
    assert abs(counts["holdout"] - holdout * groups) <= 3
    assert abs(counts["calibration"] - calibration * groups) <= 3


@given(st.integers(2, 12), st.data())
def test_uploads_that_cycle_through_classes_without_labels_still_split_each_class(classes, data):
    first = data.draw(st.integers(0, classes - 1))
    counts = Counter(split_for(first + classes * nth, Settings()) for nth in range(200))
    assert 30 <= counts["holdout"] <= 50


def test_near_duplicates_share_a_group_whoever_sends_them_and_other_photos_do_not(either_database, plants):
    for number in range(20):
        plants.upload(synthetic.draw(0, number), label="neem")
    for number in range(20):
        plants.upload(copy_of(synthetic.draw(0, number)), who=1, label="mint")
    rows = placed(plants)
    assert rows[:20] == rows[20:]
    assert len({group for group, _ in rows}) == 20


def test_plain_pictures_are_not_taken_for_each_other(plants):
    for colour in ("red", "green", "blue"):
        plants.upload(encode(Image.new("RGB", (50, 50), colour)))
    assert len({group for group, _ in placed(plants)}) == 3


def test_a_named_group_belongs_to_one_contributor(plants):
    for number, who in enumerate([0, 0, 1]):
        plants.upload(synthetic.draw(0, number), who=who, group="plant 1")
    first, second, third = placed(plants)
    assert first == second != third


def test_a_late_photo_that_links_two_splits_takes_its_group_out_of_scoring(plants):
    for number in range(5):
        plants.upload(synthetic.draw(0, number), group=f"plant {number}")
    assert [split for _, split in placed(plants)] == ["train"] * 4 + ["holdout"]
    plants.upload(copy_of(synthetic.draw(0, 0)), group="plant 4")
    rows = placed(plants)
    assert rows[0] == rows[4] == rows[5]
    assert rows[4][1] == "train"


@pytest.mark.parametrize("first", [0, 4], ids=["from a training photo", "from a holdout photo"])
def test_copies_in_one_group_move_no_imported_photo_even_once_accepted(either_database, plants, tmp_path, first):
    import_photos(plants, tmp_path / "photos", range(20))
    before = placed(plants)
    assert Counter(split for _, split in before)["holdout"] == 4
    copies = [copy_of(synthetic.draw(0, number % 20)) for number in range(first, first + 20)]
    ids = [plants.upload(copy, label="neem", group="one plant").json()["id"] for copy in copies]
    assert placed(plants)[:20] == before
    plants.as_("curator").post("reviews", json={"ids": ids, "decision": "accept"}).raise_for_status()
    assert placed(plants)[:20] == before
    assert_no_copy_crosses_splits(plants)


def test_an_upload_moves_nobody_elses_waiting_photo(plants):
    for number in range(5):
        plants.upload(synthetic.draw(0, number), label="neem")
    before = placed(plants)
    for number in range(5):
        plants.upload(copy_of(synthetic.draw(0, number)), who=1, group="one plant")
    assert [split for _, split in placed(plants)] == [split for _, split in before] + ["train"] * 4 + ["unused"]


def test_uploads_that_came_first_decide_nothing_about_an_import(plants, tmp_path):
    plants.upload(synthetic.draw(1, 0), label="neem")
    copies = [copy_of(synthetic.draw(0, number)) for number in range(20)]
    ids = [plants.upload(copy, label="neem", group="one plant").json()["id"] for copy in copies]
    import_photos(plants, tmp_path / "photos", range(20))
    assert [split for _, split in placed(plants)[21:]] == [split_for(nth, Settings()) for nth in range(20)]
    plants.as_("curator").post("reviews", json={"ids": ids, "decision": "accept"}).raise_for_status()
    assert_no_copy_crosses_splits(plants)


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_uploads_and_reviews_moves_a_verified_photo_or_taints_a_split(plants, tmp_path, seed):
    rng, settled = random.Random(seed), {}
    plants.set(holdout_share=0.4)
    for step in range(60):
        number, action = rng.randrange(14), rng.choices(["upload", "accept", "import"], [6, 3, 1])[0]
        if action == "upload":
            named = {"group": rng.choice("abc")} if rng.random() < 0.6 else {}
            plants.upload(copy_of(synthetic.draw(0, number), 30 + step), who=rng.randrange(2), label="neem", **named)
        elif action == "import":
            import_photos(plants, tmp_path / str(step), [number])
            settled.clear()
        elif queue := plants.queue():
            plants.review(rng.choice(queue)["id"])
        for photo in plants.observations():
            if photo.state == "verified":
                assert settled.setdefault(photo.id, (photo.group_id, photo.split)) == (photo.group_id, photo.split)
    for item in plants.queue():
        plants.review(item["id"])
    assert_no_copy_crosses_splits(plants)
    plants_splits = {
        (photo.contributor_id, photo.group_name, photo.split) for photo in trainable(plants) if photo.group_name
    }
    assert len(plants_splits) == len({named[:2] for named in plants_splits})
