from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sqlalchemy import select

from ratoon.settings import Settings
from ratoon.splits import split_for
from ratoon.tables import Observation
from ratoon_sim import synthetic
from tests.harness import encode, picture


def placed(plants):
    with plants.stores.database.read() as session:
        return [tuple(row) for row in session.execute(select(Observation.group_id, Observation.split).order_by("id"))]


def copy_of(photo):
    return encode(picture(photo).resize((120, 120)), quality=60)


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
