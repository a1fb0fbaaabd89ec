import pytest

from ratoon import survey
from ratoon.errors import Invalid
from ratoon_sim import rosettes
from ratoon_trainer.experiment.domains import Domains, ordered
from tests.harness import as_words, ratoon_json


@pytest.fixture
def crops(tmp_path):
    return [rosettes.write_folder(tmp_path / crop, 20, crop) for crop in rosettes.CROPS]


def test_the_three_orders():
    by_crop = [(0, "morning"), (0, "evening"), (1, "morning"), (1, "evening")]
    by_time = [(0, "morning"), (1, "morning"), (0, "evening"), (1, "evening")]
    assert (ordered(by_time, "crop"), ordered(by_crop, "time")) == (by_crop, by_time)
    assert sorted(mixed := ordered(by_crop, "mixed")) == sorted(by_crop)
    assert mixed not in (by_crop, by_time)


@pytest.mark.parametrize("seed", [42, 123, 999])
def test_a_fifth_of_each_domain_is_scored_and_no_plant_is_on_both_sides(crops, seed):
    division = Domains(list(rosettes.CROPS)).divide(survey.survey(crops, counts=True), seed)
    train, scored = ({photo.path.rsplit("-", 2)[0] for photo in side} for side in (division.train, division.evaluation))
    assert not train & scored
    assert [sum(photo.increment == task for photo in division.evaluation) for task in range(4)] == [4] * 4


def test_a_domain_of_one_plant_cannot_be_scored(tmp_path):
    found = survey.survey(rosettes.write_folder(tmp_path / "cress", 1), counts=True)
    with pytest.raises(Invalid, match="cress, morning needs photos of at least two plants"):
        Domains(["cress"]).divide(found, 1)


def test_an_experiment_on_counts_reports_the_matrix_and_its_examples(crops, tiny, tmp_path):
    settings = [
        f"--set={word}" for word in as_words(tiny | {"base_epochs": 1, "update_epochs": 1, "modalities": "depth"})
    ]
    options = ["--strategy", "refit,mclc", "--buffers", "5", "--processes", 2, "-o", tmp_path / "out"]
    found = ratoon_json("experiment", crops[0], *options, *settings)
    assert found["tasks"] == ["cress, morning", "cress, evening"]
    assert [(one["strategy"], one["metric"]) for one in found["results"]] == [
        ("refit", "amse"),
        ("mclc:buffer_size=5", "amse"),
    ]
    for one in found["results"]:
        (first, second), (last_first, last_second) = one["matrix"]
        expected = (first, (last_first + last_second) / 2, last_first - first, second)
        assert (one["base"], one["final"], one["bwt"], one["fwt"]) == pytest.approx(expected)
    page = (tmp_path / "out/report.html").read_text()
    assert ("domain mean" in page, page.count('alt="depth"')) == (True, 16)
