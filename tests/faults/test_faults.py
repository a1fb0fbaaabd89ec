"""A fleet uploads and a curator verifies while things break. Afterwards every invariant has to hold.

By default each kind of fault comes once, and a full disk only for root. The long form:

    RATOON_TEST_FAULTS=200 RATOON_TEST_SEED=1 pytest -s tests/faults
"""

import gzip
import json
import os
import random
import re
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from sqlalchemy import select

from ratoon import projects, releases
from ratoon.stores import Stores
from ratoon.tables import Event, Increment, Job, Receipt
from ratoon.upkeep import checks
from ratoon_trainer.execution import train_now
from tests import servers
from tests.faults.crowd import Crowd
from tests.faults.site import LEASE_SECONDS, UPLOADS, Site, small_disk
from tests.harness import Plants, eventually

FAULTS, SEED = (int(os.environ.get(f"RATOON_TEST_{name}", 0)) for name in ("FAULTS", "SEED"))
# How often each comes in the long form.
WEIGHTS = {
    ("kill", "gateway"): 12,
    ("kill", "redis"): 8,
    ("kill", "postgres"): 8,
    ("kill", "s3"): 3,
    ("kill_worker",): 4,
    ("kill_worker", "training"): 1,
    ("kill_worker", "export"): 1,
    ("kill_worker", "publish"): 2,
    ("pause_worker", "gate"): 1,
    ("pause_worker", "publish"): 1,
    ("fill_disk",): 3,
    ("double_messages",): 6,
}


@pytest.fixture(params=["embedded", "full"])
def site(request, tiny, photo_folder, tmp_path, monkeypatch):
    with ExitStack() as stack:
        # Not under tmp_path, which PostgreSQL's own user could not enter.
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ratoon-disk-")))
        is_mounted = stack.enter_context(small_disk(disk))
        if not is_mounted and FAULTS:
            pytest.fail("the long form fills a disk, which it has to be root to mount")
        disk.chmod(0o755)
        variables = {
            "HOME": disk / "home",
            "LEASE_SECONDS": LEASE_SECONDS,
            "SWEEP_SECONDS": 1,
            "CHECKPOINT_SECONDS": 0.5,
        }
        running = {}
        if request.param == "full":
            started = (servers.postgres(disk, syncs=True), servers.valkey(tmp_path), servers.seaweed(disk))
            running = dict(zip(("postgres", "redis", "s3"), map(stack.enter_context, started), strict=True))
            database, broker, s3 = (server.url for server in running.values())
            variables |= {"DATABASE_URL": f"{database}/postgres", "BROKER_URL": broker, "S3_URL": f"{s3}/ratoon"}
        for name, value in variables.items():
            monkeypatch.setenv(f"RATOON_{name}", str(value))
        stores = stack.enter_context(Stores())
        running["gateway"] = stack.enter_context(servers.gateway())
        settings = tiny | {
            "strategy": "refit",
            "triage": False,
            "gate_tolerance": 1,
            "deep_steps": 150,
            "teacher_photos": 200,
        }
        plants = Plants(stores, running["gateway"].url).create(**settings, increment_size=10**6)
        plants.import_folder(photo_folder)
        assert train_now(stores, "plants", {})["released"]
        plants.set(increment_size=200)

        (traps := tmp_path / "traps").mkdir()
        paths = [str(Path(__file__).parent / "trap"), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "TRAP": str(traps / "trap")}
        workers = [stack.enter_context(servers.worker(env=environment)) for _ in range(2)]
        crowd = stack.enter_context(Crowd(plants, tmp_path / "devices"))
        yield Site(stores, running, workers, is_mounted and disk, traps / "trap", crowd, random.Random(SEED)), plants


def test_nothing_is_lost_or_doubled_and_the_loop_goes_on(site):
    site, plants = site
    crowd = site.crowd
    kinds = [one for one in WEIGHTS if one[0] != "kill" or one[1] in site.servers]
    kinds = [one for one in kinds if site.disk or one != ("fill_disk",)]
    faults = kinds + site.rng.choices(kinds, [WEIGHTS[one] for one in kinds], k=max(FAULTS - len(kinds), 0))
    site.rng.shuffle(faults)
    for action, *arguments in faults:
        crowd.capture(UPLOADS)
        eventually(lambda: crowd.waiting() < UPLOADS)
        getattr(site, action)(*arguments)
        site.restart()
        # So that the next fault meets a working service, and uploads under way.
        eventually(lambda: site.restart() or not crowd.waiting(), 400)

    def is_at_rest():
        site.patiently(site.skip_backoff)
        state = site.patiently(plants.status)
        is_current = {device.version for device in crowd.devices} == {state.version}
        time.sleep(0.5)
        return not (state.observations["pending"] or state.unfinished_jobs or crowd.waiting()) and is_current

    eventually(is_at_rest, 900)
    before = plants.status().version
    crowd.capture(400)
    eventually(lambda: is_at_rest() and plants.status().version > before, 400)
    published = assert_the_invariants(plants, crowd)
    logs = "".join(server.output() for server in (site.servers["gateway"], *site.workers))
    assert not re.search(r"ratoon_[\w-]{43}|10\.7625|106\.6602", logs)
    assert "goes on from a checkpoint" in logs and "no longer this worker's" in logs
    assert crowd.wire.statuses[503, True] or not (site.disk or "postgres" in site.servers)
    print(f"\n{len(faults)} faults, {len(crowd.labels)} uploads, {published} releases", Counter(map(" ".join, faults)))
    print("answers, and whether they had Retry-After:", dict(crowd.wire.statuses))


def assert_the_invariants(plants, crowd):
    stores, everything = plants.stores, plants.observations()
    uploaded = [one for one in everything if one.contributor_id]
    assert crowd.failures == []
    assert {answer for answer in crowd.wire.statuses if answer[0] >= 400} <= {(503, True)}
    assert Counter(one.sha256 for one in uploaded) == Counter(crowd.labels.keys())
    assert {one.sha256: one.taxon.name for one in uploaded if one.state == "verified"} == crowd.labels
    assert checks.check(stores, "plants", lambda *_: None).problems == []
    assert len({(one.group_id, one.split) for one in everything}) == len({one.group_id for one in everything})

    with stores.database.read() as session:
        project = projects.find(session, "plants")
        published, runs = releases.listed(session, project), session.scalars(select(Job).where(Job.kind == "run")).all()
        assert len(session.scalars(select(Receipt)).all()) == len(uploaded)
        assert [(one.parent, one.version) for one in published] == [(n, n + 1) for n in range(project.version)]
        assert {one.job_id for one in published} == {run.id for run in runs if run.result and run.result["released"]}
        assert set(session.scalars(select(Job.state))) == {"done"}
        announced = [one.body["version"] for one in session.scalars(select(Event).where(Event.kind == "release"))]
        assert sorted(announced) == [one.version for one in published]
        sizes = session.scalars(select(Increment.size)).all()
        assert sum(sizes) + project.unsealed == len(everything)
        started_by = [run.request["increment"] for run in runs if run.trigger == "increment"]
        assert len(set(started_by)) == len(started_by) and max(started_by) > len(sizes) - project.settings.k
    holdout = {one.sha256 for one in everything if one.split == "holdout"}
    for release in published:
        made = json.loads(gzip.decompress(stores.models("plants").get(release.provenance)))
        assert made["observations"] and not holdout & set(made["backbone_adapted_on"])
    return len(published)
