import json
import shutil
import subprocess
import sys

import pytest

from ratoon import survey
from ratoon_sim import synthetic
from ratoon_trainer.experiment import protocol, runner
from tests.harness import as_words, encode, eventually, picture, ratoon_json

SMALL = ["--base-photos", "8", "--evaluation-photos", "5", "--increments", "2", "--increment-photos", "4"]


@pytest.fixture
def folder(photo_folder, tmp_path):
    folder = shutil.copytree(photo_folder, tmp_path / "photos")
    (folder / "<b>rare").mkdir()
    (folder / "<b>rare/only.jpg").write_bytes(synthetic.draw(7, 0))
    return folder


def divided(folder, seed, **options):
    found = survey.survey(folder)
    return protocol.divide(found, protocol.Protocol(**options), seed)


def test_a_class_gives_increments_while_its_photos_last(folder):
    division = divided(folder, 1, base_photos=8, increment_photos=5)
    assert [photo.increment for photo in division.train if photo.target == 0] == [0] * 8 + [1] * 5 + [2] * 5 + [3] * 2
    assert (division.increments, len(division.evaluation), division.left_out) == (3, 20, {"<b>rare": 1})
    assert division.evaluation != divided(folder, 2, base_photos=8).evaluation


def test_no_training_photo_is_a_copy_of_an_evaluation_photo(folder):
    for path in list(folder.glob("synthetic*/*")):
        path.with_suffix(".small.jpg").write_bytes(encode(picture(path.read_bytes()).resize((120, 120))))
    division = divided(folder, 1)
    train, scored = (
        {photo.path.replace(".small", "") for photo in part} for part in (division.train, division.evaluation)
    )
    assert not train & scored


def test_the_papers_strategies_get_the_papers_settings():
    settings = runner.settings_for("lwf:lwf_alpha=0.5", {})
    assert (settings.data_policy, settings.precision, settings.lwf_alpha) == ("kth_increment", "fp16", 0.5)
    assert (settings.learning_rate, settings.batch_size, settings.base_epochs, settings.update_epochs) == (
        1e-4,
        16,
        8,
        3,
    )
    assert runner.settings_for("auto", {}).precision == "auto"


def test_an_interrupted_experiment_resumes_and_reports(folder, tiny, tmp_path):
    output = tmp_path / "out"
    arguments = ["experiment", folder, "--strategy", "auto,naive,replay", "--full-data", "--processes", "2", *SMALL]
    arguments += ["-o", output, *(f"--set={word}" for word in as_words(tiny | {"learning_rate": 0.005}))]
    with subprocess.Popen([sys.executable, "-m", "ratoon_cli", *arguments]) as first:
        saved = json.loads(eventually(lambda: list(output.glob(".steps-*/*-0.json")))[0].read_text())
        first.kill()

    found = ratoon_json(*arguments)
    auto, naive, replay, full = found["results"]
    assert saved["update"] in [one["steps"][0]["update"] for one in found["results"]]
    assert naive["steps"][0] == replay["steps"][0]
    assert [one["retraining_operations"] for one in found["results"]] == [1, 1, 1, 0]
    assert [one["steps"][-1]["photos"] for one in (auto, full)] == [64, 80]
    assert auto["curve"] == [auto["base"], auto["base"], auto["final"]]
    assert auto["final"] > 0.8
    assert 0 < naive["flops"] < replay["flops"]
    assert min(auto[figure] for figure in ("base_cpu_s", "update_cpu_s", "peak_memory_bytes", "update_bytes")) > 0
    page = (output / "report.html").read_text()
    assert "&lt;b&gt;rare: only 1 photos" in page
    assert "has not been adapted" in page
    assert sorted(path.name for path in output.iterdir()) == ["report.html", "results.json"]
