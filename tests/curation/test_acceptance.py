"""What one account, and a change of teacher, can do to automatic acceptance."""

import random
import shutil

import numpy as np
import pytest
import safetensors.numpy

from ratoon_edge.model import Model
from ratoon_sim import synthetic
from tests.curation.steps import NUMBERS, accepted, drain, noise, read, send, switch_on, triage


def earn(project, upheld, who):
    for number in range(upheld):
        photo = synthetic.draw(number % 4, next(NUMBERS))
        project.review(project.upload(photo, who, label=synthetic.label(number % 4)).json()["id"]).raise_for_status()
    triage(project)


@pytest.fixture
def lucky(monkeypatch):
    """No photo is drawn for an audit by chance."""
    monkeypatch.setattr(random, "random", lambda: 0.999)


@pytest.mark.parametrize("upheld", [3, 20])
def test_a_thin_record_gets_no_untaught_species_accepted(project, upheld):
    switch_on(project)
    earn(project, upheld, who=1)
    model = Model(project.artifact())
    photos = [synthetic.draw(4 + number % 4, next(NUMBERS)) for number in range(96)]
    ids = [project.upload(photo, 1, label=model.identify(photo).candidates[0].label).json()["id"] for photo in photos]
    triage(project)
    assert accepted(read(project, id) for id in ids) == []
    assert accepted(send(project, 0, 6)), "honest contributors go on"


def test_only_an_upheld_audit_lets_more_than_the_allowance_through(project, lucky):
    switch_on(project)
    earn(project, 25, who=1)
    records = send(project, 0, 30, who=1)
    (audit,) = [record for record in records if record["reason"] == "audit"]
    assert len(accepted(records)) == 5
    assert accepted(send(project, 1, 4, who=1)) == []
    project.review(audit["id"])
    triage(project)
    assert len(accepted(read(project, record["id"]) for record in records)) == 5 + 6


def test_photos_of_one_plant_earn_no_more_than_one(project, lucky):
    switch_on(project)
    send(project, 0, 25, who=1, group="one plant")
    drain(project)
    assert accepted(send(project, 1, 6, who=1)) == []


def test_nothing_is_accepted_from_among_photos_that_the_teacher_does_not_know(project, lucky):
    switch_on(project)
    for number in range(4):
        project.upload(noise(number), label=synthetic.label(0))
    records = send(project, 0, 4)
    assert (accepted(records), "among_unfamiliar" in {record["reason"] for record in records}) == ([], True)


@pytest.mark.parametrize("caught", ["holdout", None], ids=["in the holdout", "among the accepted"])
def test_an_error_that_the_teacher_shared_recalls_the_contributors_photos_and_restarts_probation(
    project, lucky, caught
):
    switch_on(project)
    records = send(project, 0, 10)
    wrong = next(record for record in records if record["reason"] == caught)
    project.review(wrong["id"], label="an untaught species")
    assert len(accepted(records)) > 4
    assert accepted(read(project, record["id"]) for record in records) == []
    assert accepted(send(project, 1, 6)) == []
    assert project.status().curation.threshold is not None


def test_withdrawing_an_audit_is_no_way_round_it(project, lucky):
    switch_on(project)
    earn(project, 23, who=1)
    records = send(project, 0, 10, who=1)
    assert accepted(records)
    for record in records:
        if record["state"] == "pending":
            project.as_("device", 1).delete(f"observations/{record['id']}").raise_for_status()
    assert accepted(read(project, record["id"]) for record in records) == []
    assert accepted(send(project, 0, 6, who=1)) == []


def write_other_weights(source, target):
    weights = safetensors.numpy.load_file(source)
    safetensors.numpy.save_file(
        {name: np.asarray(value * 1.01, value.dtype) for name, value in weights.items()}, target
    )


@pytest.mark.parametrize("change", ["size", "file", "bytes"])
def test_neither_the_proof_nor_a_score_outlives_the_teacher(project, tiny, tmp_path, change):
    weights = shutil.copy(tiny["teacher_weights"], tmp_path / "teacher.safetensors")
    project.set(teacher_weights=str(weights), auto_accept=False)
    for _ in range(2):
        for species in range(4):
            send(project, species, 6)
        drain(project)
    waiting = [record["id"] for record in send(project, 0, 6)]
    scores = [photo.suggestions for photo in project.observations()[-6:]]
    project.set(toxic_list="none_applies", auto_accept=True)
    assert project.status().curation.proof == 1
    if change == "size":
        project.set(teacher_size=16)
    elif change == "file":
        write_other_weights(weights, tmp_path / "other.safetensors")
        project.set(teacher_weights=str(tmp_path / "other.safetensors"))
    else:
        write_other_weights(tiny["teacher_weights"], weights)
    assert change == "bytes" or project.status().curation.threshold is None
    triage(project)
    assert accepted(read(project, id) for id in waiting) == []
    assert (project.status().curation.proof, project.status().curation.threshold) == (0, None)
    assert [photo.suggestions for photo in project.observations()[-6:]] != scores


def test_the_same_weights_under_another_path_keep_the_proof(project, tiny, tmp_path):
    switch_on(project)
    project.set(teacher_weights=str(shutil.copy(tiny["teacher_weights"], tmp_path / "moved.safetensors")))
    assert accepted(send(project, 0, 6))
