"""The whole loop against a running gateway and worker.

Only the first run is asked for. Every later one is started by the curator's reviews.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from ratoon import broker, jobs, projects, status, survey, tokens
from ratoon.errors import Invalid, Unavailable
from ratoon.importing import importer
from ratoon.status import Status
from ratoon.stores import Stores
from ratoon.tables import Role
from ratoon_edge.model import Model
from ratoon_sim.cast import Cast
from ratoon_sim.curator import Curator
from ratoon_sim.fleet import Fleet

K = 2
TICK = timedelta(hours=6)
# Photos are captured over this many ticks, and the fleet then gets at most this many more to settle.
CAPTURE_TICKS, SETTLE_TICKS = 120, 1000


class Demo:
    """`show` takes what is going on, and how many of the stream's photos are verified."""

    def __init__(self, stores: Stores, url: str, name: str, cast: Cast, show: Callable[[str, int], None]) -> None:
        self._stores = stores
        self._url = f"{url.rstrip('/')}/v1/projects/{name}"
        self._name = name
        self._cast = cast
        self._show = show
        self._verified = 0

    def run(
        self, folder: Path, devices: int, updates: int, seed: int, settings: Mapping[str, object]
    ) -> dict[str, Any]:
        """`updates` is the number of runs that verification should start."""
        cast = self._cast
        if len(cast.stream) < K * updates or not cast.unseen:
            raise Invalid("a demo needs at least 2 classes of 40 photos, or 80 counted photos of 6 plants")
        self._first_release({"k": K, "strategy": "refit", "rollout_stages": [], "triage": False, **settings})
        # The import is sealed already, so K - 1 more increments start the first of these runs.
        with self._stores.database.write() as session:
            size = len(cast.stream) // (K * updates - 1)
            project = projects.change(session, self._name, {"increment_size": size}, self._stores.clock())
            key, token = (
                tokens.issue(session, project, role, self._stores.clock(), "demo")
                for role in (Role.ENROL, Role.CURATOR)
            )
        try:
            with (
                closing(Fleet(folder, self._url, key.token, devices, seed)) as fleet,
                closing(Curator(self._url, token.token)) as curator,
            ):
                self._simulate(fleet, curator)
                return self._report(fleet, curator)
        finally:
            with self._stores.database.write() as session:
                for issued in (key, token):
                    tokens.revoke(session, project, issued.id, self._stores.clock())

    def _first_release(self, settings: Mapping[str, object]) -> None:
        stores = self._stores
        with stores.database.write() as session:
            if self._name not in projects.names(session):
                projects.create(session, self._name, {"increment_size": 1, **settings}, stores.clock())
        self._show(f"importing {len(self._cast.base)} base photos", 0)
        importer.run(stores, self._name, survey.as_source(self._cast.base))
        if self._status().version == 0:
            with stores.database.write() as session:
                jobs.queue_run(session, projects.find(session, self._name), stores.clock(), "manual")
            broker.wake(broker.celery_app(stores.config))
        if (state := self._await_runs()).version == 0:
            reasons = (state.runs[0].result or {}).get("reasons", [])
            raise Invalid(f"the base photos gave no first release: {'; '.join(reasons)}")

    def _simulate(self, fleet: Fleet, curator: Curator) -> None:
        stream, labels = self._cast.stream, sorted({file.label for file in self._cast.base})
        for tick in range(CAPTURE_TICKS + SETTLE_TICKS):
            for file in stream[tick::CAPTURE_TICKS] if tick < CAPTURE_TICKS else []:
                curator.labels[fleet.capture(file, labels)] = file.label if file.count is None else file.count
            fleet.tick(TICK)
            # Simulated days pass faster than a run trains, so the simulation waits for each.
            state = self._await_runs()
            while reviewed := curator.review_next(min(100, state.increments.until_next_run)):
                self._verified += reviewed
                state = self._await_runs()
            current = fleet.on_version(state.version)
            self._show(f"day {tick // 4 + 1}: {current} devices on version {state.version}", self._verified)
            if tick >= CAPTURE_TICKS and not fleet.waiting() and current == len(fleet.devices):
                return

    def _await_runs(self) -> Status:
        while True:
            state = self._status()
            if state.runs and (error := state.runs[0].error):
                raise Unavailable(f"the run failed: {error}")
            if not state.unfinished_jobs:
                return state
            stage = (state.runs[0].progress or {}).get("stage", state.runs[0].state)
            self._show(state.warnings[0] if state.warnings else f"run {state.runs[0].id}: {stage}", self._verified)
            time.sleep(0.25)

    def _status(self) -> Status:
        with self._stores.database.read() as session:
            return status.status(session, projects.find(session, self._name), self._stores.clock())

    def _report(self, fleet: Fleet, curator: Curator) -> dict[str, Any]:
        self._show("scoring each release on the unseen photos", self._verified)
        state = self._status()
        triggers = {run.id: run.trigger for run in state.runs}
        moved = fleet.bytes_moved()
        return {
            "releases": [
                {
                    "version": one.version,
                    **self._scores(one.sha256),
                    "size": one.size,
                    "trigger": triggers.get(one.job_id),
                }
                for one in state.releases
            ],
            "refused": sum(
                bool(run.result and run.result["gate"] and not run.result["released"]) for run in state.runs
            ),
            "imported": len(self._cast.base),
            "unseen": len(self._cast.unseen),
            "skipped": [asdict(skipped) for skipped in self._cast.skipped],
            "captured": fleet.captured,
            "stored": sum(state.observations.values()) - len(self._cast.base),
            "relabelled": curator.relabelled,
            "devices": len(fleet.devices),
            "devices_current": fleet.on_version(state.version),
            "bytes": {f"{direction}_{kind}": count for (direction, kind), count in sorted(moved.items())},
            "faults": dict(fleet.faults()),
        }

    def _scores(self, digest: str) -> dict[str, float]:
        """For counts, `top1` is the share that is exactly right."""
        model, unseen = Model(self._stores.models(self._name).get(digest)), self._cast.unseen
        if not model.counts:
            return {"top1": fmean(model.identify(one.read(), top=1).candidates[0].label == one.label for one in unseen)}
        pairs = [(model.count(one.read()), one.count or 0) for one in unseen]
        return {
            "top1": fmean(found.count == truth for found, truth in pairs),
            "mse": fmean((max(found.estimate, 0) - truth) ** 2 for found, truth in pairs),
        }
