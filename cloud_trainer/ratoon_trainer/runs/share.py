"""Fans the running of exported files out over the workers, as jobs of a few hundred photos each.

The run that wants the outputs takes shares too, so it needs no other worker, and waits for none that has died.
"""

import io
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from ratoon import broker, jobs, projects
from ratoon.batching import chunks
from ratoon.errors import Unavailable
from ratoon.jobs import Claim
from ratoon.objects import Shelf
from ratoon.stores import Stores
from ratoon.tables import Job, JobState, Lane, Project
from ratoon_trainer.inference import outputs
from ratoon_trainer.pool import Photos, Progress

PHOTOS = 256
# Each wakes one worker. Any further workers join at the next sweeps.
WAKE_UPS = 8


@dataclass(frozen=True)
class FanOut:
    stores: Stores
    project: str
    run: Claim

    def __call__(
        self, stage: str, files: Sequence[bytes], names: Sequence[str], progress: Progress
    ) -> Iterator[list[NDArray[Any]]]:
        stores, digests = self.stores, [self.stores.models(self.project).put(file) for file in files]
        with stores.database.write() as session:
            project, now = projects.find(session, self.project), stores.clock()
            # Any that an earlier attempt left.
            jobs.drop_shares(session, jobs.held(session, self.run))
            queue = partial(jobs.queue, session, project, "share", now, jobs.shares_trigger(self.run.job_id))
            ids = [queue(files=digests, photos=chunk).id for chunk in chunks(names, PHOTOS)]
        broker.wake(broker.celery_app(stores.config), Lane.SHARE, min(len(ids), WAKE_UPS))
        try:
            for number, id in enumerate(ids):
                while not self._is_done(id):
                    progress(stage, PHOTOS * number, len(names))
                    self._help()
                key = _key(stores, self.project, id)
                with np.load(io.BytesIO(stores.objects.get(key))) as arrays:
                    each = [arrays[name] for name in arrays.files]
                stores.objects.delete(key)
                yield from map(list, zip(*each, strict=True))
        finally:
            with suppress(Unavailable, jobs.LeaseLost), stores.database.write() as session:
                jobs.drop_shares(session, jobs.held(session, self.run))

    def _is_done(self, id: int) -> bool:
        with self.stores.database.glance() as session:
            state = session.scalar(select(Job.state).where(Job.id == id))
        if state is None:
            raise jobs.LeaseLost(f"run {self.run.job_id} was taken over")
        return state == JobState.DONE

    def _help(self) -> None:
        from ratoon_trainer.execution import execute

        if claim := jobs.claim_next(self.stores, [Lane.SHARE], jobs.shares_trigger(self.run.job_id)):
            execute(self.stores, claim)
        else:
            time.sleep(0.05)


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        if (job := session.get(Job, claim.job_id)) is None:
            raise jobs.LeaseLost(f"the run that share {claim.job_id} was for has ended")
        name = session.get_one(Project, job.project_id).name
    files = [_file(stores.models(name), digest) for digest in job.request["files"]]
    found = outputs(
        "share", files, Photos.on(stores.photos(name), stores.config.threads, progress), job.request["photos"]
    )
    np.savez(content := io.BytesIO(), *(np.stack(rows) for rows in zip(*found, strict=True)))
    stores.objects.put(_key(stores, name, job.id), content.getvalue())
    with stores.database.write() as session:
        return jobs.finish(jobs.held(session, claim), {}, stores.clock())


def _key(stores: Stores, project: str, id: int) -> str:
    return f"{stores.scratch(project)}/share-{id}"


@lru_cache(maxsize=3)
def _file(shelf: Shelf, digest: str) -> bytes:
    return shelf.get(digest)
