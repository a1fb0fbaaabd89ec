import subprocess
import sys

import pytest

from ratoon.settings import Settings
from ratoon_cli.terminal import print_table
from ratoon_sim import synthetic
from tests.harness import as_words, ratoon, ratoon_json


def imported_by(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_help_loads_nothing_heavy():
    assert not imported_by("import ratoon_cli.main") & {"torch", "numpy", "sqlalchemy", "fastapi", "pydantic"}
    assert "demo" in ratoon("--help").stdout


def test_neither_the_gateway_nor_a_refit_loads_torch():
    assert "torch" not in imported_by("import ratoon_gateway.app, ratoon_trainer.job, ratoon_trainer.strategies.refit")


def test_from_a_folder_to_an_answer_with_no_server(tiny, photo_folder, tmp_path):
    ratoon("project", "create", "herbs", "--task", "classify", "--strategy", "refit", "--k", 2, *as_words(tiny))
    report = ratoon_json("import", "herbs", photo_folder)
    assert (report["imported"], report["duplicates"], report["skipped"]) == (100, 0, [])
    result = ratoon_json("train", "herbs")
    assert (result["released"], result["version"], result["gate"]["photos"]) == (True, 1, 20)
    ratoon("model", "export", "herbs", "-o", tmp_path / "model.tflite")
    (tmp_path / "leaf.jpg").write_bytes(synthetic.draw(1, 900))
    (answer,) = ratoon_json("identify", tmp_path / "model.tflite", tmp_path / "leaf.jpg")
    assert (answer["photo"], answer["candidates"][0]["label"]) == (str(tmp_path / "leaf.jpg"), synthetic.label(1))
    status = ratoon_json("status", "herbs")
    assert (status["version"], status["observations"]["verified"], status["needs"]) == (1, 100, [])
    assert "released version 1" in ratoon("status", "herbs").stdout
    assert len(ratoon_json("model", "provenance", "herbs")["observations"]) == 100


def test_a_refused_gate_is_no_failure(released):
    released.set(k=100)
    for species in range(2):
        released.verify(species, range(100, 160), label=synthetic.label(1 - species))
    result = ratoon_json("train", "plants")
    assert (result["released"], result["version"], result["gate"]["passed"]) == (False, 1, False)


def test_settings_change_in_either_spelling(plants):
    ratoon("project", "set", "plants", "--increment-size", 7, "--k=3", "gate_tolerance=0.02", "backbone=resnet18")
    shown = ratoon_json("project", "show", "plants")
    assert shown.keys() == {"name", *Settings.model_fields}
    assert [shown[name] for name in ("increment_size", "k", "gate_tolerance", "backbone")] == [7, 3, 0.02, "resnet18"]
    assert ratoon_json("project", "set", "plants", "backbone=none")["backbone"] is None
    assert "sgd" in ratoon("project", "set", "plants", "strategy=expand", "preset=paper2").stdout


def test_tokens_are_created_listed_and_revoked(plants):
    issued = ratoon_json("token", "create", "plants", "--role", "device", "--note", "[red]field phone")
    assert plants.client(issued["token"]).get("manifest").status_code == 200
    listing = ratoon("token", "list", "plants").stdout
    assert "[red]field phone" in listing
    assert issued["token"] not in listing
    ratoon("token", "revoke", "plants", issued["id"])
    assert plants.client(issued["token"]).get("manifest").status_code == 401


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("status nowhere", "no project 'nowhere'"),
        ("project create plants", "exists already"),
        ("project create ../up", "lower-case letters"),
        ("project create other --k 0", "greater than or equal to 1"),
        ("project set plants --strategy magic", "'magic'"),
        ("project set plants --k", "has no value"),
        ("project set plants from_scratch=true", "for one run"),
        ("import plants nowhere", "no folder or file"),
        ("train plants", "needs 2 classes"),
        ("model export plants -o model.tflite", "no model yet"),
        ("identify nowhere.tflite photo.jpg", "nowhere.tflite"),
        ("token create plants", "--role"),
        ("serve --port {port}", "try another --port"),
    ],
)
def test_a_failure_is_one_line(plants, tmp_path, command, cause):
    failure = ratoon(*command.format(port=plants.root.rpartition(":")[2]).split(), check=False, cwd=tmp_path)
    assert (failure.returncode != 0, failure.stdout) == (True, "")
    (line,) = failure.stderr.splitlines()
    assert cause in line


def test_a_table_keeps_each_row_on_one_line_and_lines_up_wide_letters(capsys):
    print_table(["name", "n", "note"], [("薄荷", 1, "[bold]a\nb"), ("tía tô", 20, "x" * 300), ("", 3, "\x1b\u202e")])
    lines = ["name    n   note", "薄荷    1   [bold]a b", f"tía tô  20  {'x' * 300}", "        3   ??"]
    assert capsys.readouterr().out.splitlines() == lines


@pytest.mark.parametrize("command", ["token create plants --role device --note", "run override plants 1 --reason"])
def test_a_command_refuses_the_text_that_its_route_would(plants, command):
    assert "control character" in ratoon(*command.split(), "a\x1b[31m", check=False).stderr
