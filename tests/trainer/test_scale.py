"""Checkpoints, the gate's sample, shares and teams."""

import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from ratoon import jobs, projects
from ratoon.objects import Folder, Shelf, sha256
from ratoon.tables import Job, Lane
from ratoon_sim import synthetic
from ratoon_trainer import embeddings, inference
from ratoon_trainer.batches import Loader
from ratoon_trainer.fit import EarlyStop, Lesson, fit
from ratoon_trainer.pool import Checkpoints, Photos, Pool, Sample
from ratoon_trainer.runs import share
from ratoon_trainer.runs.sampling import stratified
from ratoon_trainer.runs.snapshot import Row
from tests import servers
from tests.harness import eventually, latest


def trained(folder, seconds=0, dies_at=None, outputs=3, is_shared=False):
    """The weights, and the steps that it took. The network has no batch statistics, so a team has to match one."""
    shelf, steps = Shelf(Folder(folder), "p"), []
    samples = [Sample(shelf.put(synthetic.draw(n % 3, n)), n % 3) for n in range(24)]
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, outputs))

    def loss(batch):
        if len(steps) == dies_at:
            raise SystemExit
        steps.append(batch)
        with torch.autocast("cpu", enabled=False):
            return torch.nn.functional.cross_entropy(module(batch.images / 255), batch.targets)

    epochs = [[samples[start : start + 4] for start in range(0, 24, 4)]] * 3
    lesson = Lesson(epochs, lambda _, rng, images: images, loss, 0, lambda share: 1 - share, is_shared=is_shared)
    lesson = lesson if is_shared else replace(lesson, early_stop=EarlyStop(lambda _: float(module[1].bias.sum()), 9))
    pool = Pool(samples, [], 3, Photos(shelf.get), shelf, checkpoints=Checkpoints(shelf.objects, "p/saved", seconds))
    fit(module, [torch.optim.Adam(module.parameters(), 0.01, fused=True)], lesson, Loader(pool.photos, 4), pool)
    return module[1].weight.detach().numpy(), len(steps)


@pytest.mark.parametrize("dies_at", [1, 6, 8, 12, 17])
def test_a_run_that_resumes_ends_with_the_weights_of_one_that_never_stopped(dies_at, tmp_path):
    with pytest.raises(SystemExit):
        trained(tmp_path / "cut", dies_at=dies_at)
    (resumed, steps), (whole, _) = trained(tmp_path / "cut"), trained(tmp_path / "whole", seconds=1e9)
    np.testing.assert_array_equal(resumed, whole)
    assert (steps, trained(tmp_path / "cut")[1], trained(tmp_path / "cut", outputs=4)[1]) == (18 - dies_at, 0, 18)


def test_two_processes_end_with_the_weights_of_one(tmp_path):
    from ratoon.config import Config
    from ratoon_trainer.worker import _torchrun

    launcher, variables = _torchrun(Config(training_processes=2), tmp_path)
    command = [sys.executable, *launcher, "-m", "tests.trainer.test_scale", tmp_path]
    subprocess.run(command, env=os.environ | variables, check=True, timeout=300, cwd=servers.ROOT)
    alone, _ = trained(tmp_path / "alone", 1e9, is_shared=True)
    for rank in (0, 1):
        np.testing.assert_allclose(np.load(tmp_path / f"{rank}.npy"), alone, atol=1e-4)


def test_a_worker_has_torchrun_do_a_deep_run_while_another_lane_goes_on(released):
    released.set(triage=False, gate_tolerance=1)
    before = latest(released).parts["encoder"]
    with released.stores.database.write() as session:
        jobs.queue_run(
            session, projects.find(session, "plants"), released.stores.clock(), "manual", {"strategy": "deep"}
        )
    variables = os.environ | {"RATOON_TRAINING_PROCESSES": "2", "RATOON_SWEEP_SECONDS": "0.5"}
    with (
        servers.worker("--lanes", "deep", env=variables) as deep,
        servers.worker("--lanes", "release,patch", "--no-sweep"),
    ):
        eventually(lambda: [len(servers.children(one)) for one in servers.children(deep.process.pid)] == [2])
        released.as_("admin").post("runs").raise_for_status()
        eventually(lambda: released.status().version == 3 or released.status().warnings, 400)
        assert (released.status().warnings, deep.output().count("job started")) == ([], 1), deep.output()
    assert latest(released).parts["encoder"] != before


def test_a_worker_that_is_stopped_hands_its_job_back(released):
    with released.stores.database.write() as session:
        jobs.queue_run(
            session, projects.find(session, "plants"), released.stores.clock(), "manual", {"strategy": "deep"}
        )
    with servers.worker("--no-sweep") as worker:
        eventually(lambda: servers.children(worker.process.pid))
    (run, _) = released.status().runs
    assert (run.state, run.error, jobs.claim_next(released.stores).job_id) == ("queued", None, run.id)


def test_shares_give_the_outputs_of_one_process_whoever_does_them(released, monkeypatch):
    stores, files = released.stores, [released.artifact()] * 2
    names = [one.sha256 for one in released.observations()]
    photos = Photos.on(stores.photos("plants"), 1, lambda *_: None)
    monkeypatch.setattr(share, "PHOTOS", 30)
    with stores.database.write() as session:
        jobs.queue_run(session, projects.find(session, "plants"), stores.clock(), "manual")
    run = jobs.claim_next(stores)
    stores.config.lease_seconds, done_by = 0.5, []

    def others(stage, done, total):
        """Before the run gets to any, one worker takes a share and dies, and another does the rest."""
        if not done_by:
            done_by.append(jobs.claim_next(stores, [Lane.SHARE]))
            with servers.worker("--lanes", "share", "--no-sweep"):
                eventually(lambda: Counter(one.state for one in shares())["done"] >= 3)

    def shares():
        with stores.database.read() as session:
            return session.scalars(select(Job).where(Job.kind == "share")).all()

    expected = list(inference.outputs("scoring", files, photos, names))
    np.testing.assert_array_equal(list(share.FanOut(stores, "plants", run)("scoring", files, names, others)), expected)
    np.testing.assert_array_equal(list(share.FanOut(stores, "plants", run)("scoring", files, names, others)), expected)
    assert (shares(), stores.objects.keys("plants/scratch")) == ([], [])
    with pytest.raises(jobs.LeaseLost):
        list(share.FanOut(stores, "plants", replace(run, attempt=0))("scoring", files, names, others))


def test_small_shards_of_embeddings_are_merged_without_what_was_erased(tmp_path):
    shelf, samples = Shelf(Folder(tmp_path), "p"), [Sample(str(number), 0) for number in range(20)]
    before = embeddings.Embeddings(shelf, "encoder", 1, lambda names: (np.array([float(name)]) for name in names))
    for sample in samples:
        before.ensure([sample])
    embeddings.merge(shelf, {"0"})
    assert (len(shelf.objects.keys("p")), samples[0] in embeddings.Embeddings(shelf, "encoder", 1, None)) == (2, False)
    assert before.of(samples[1:]).ravel().tolist() == list(range(1, 20))


@given(st.lists(st.integers(0, 400), min_size=1, max_size=12), st.integers(0, 30))
def test_the_gates_sample_keeps_each_share_and_tops_up_a_thin_part(sizes, toxic):
    targets = [target for target, size in enumerate([toxic, *sizes]) for _ in range(size)]
    rows = [
        Row(n, "", sha256(b"%d" % n), target, "", 0, 0, None, False, None, None) for n, target in enumerate(targets)
    ]
    taken = Counter(row.target for row in stratified(rows, 300, lambda row: row.target == 0))
    assert (taken[0], taken.total() <= 330) == (toxic, True)
    share = min(300 / max(len(rows), 1), 1)
    assert all(abs(taken[target] - share * size) < 3 for target, size in enumerate(sizes, 1))


if __name__ == "__main__":
    from pathlib import Path

    from ratoon_trainer import team

    with team.joined():
        folder = Path(sys.argv[1])
        np.save(folder / f"{team.rank()}.npy", trained(folder / str(team.rank()), 1e9, is_shared=True)[0])
