"""Publishes patches to a release from the versions that devices are likeliest to hold."""

from datetime import datetime
from typing import Any

import bsdiff4
from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import fleet, jobs, publishing, releases
from ratoon.artifacts.patch import diff
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Job, Patch, Project, Release
from ratoon_trainer.pool import Progress

SOURCES = 3
# A patch that saves less than this is not worth a second way to fail.
MIN_SAVING = 0.1


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        job = session.get_one(Job, claim.job_id)
        project = session.get_one(Project, job.project_id)
        target = releases.find(session, project, job.request["version"])
        sources = _sources(session, project, target, stores.clock())
    shelf, patches = stores.models(project.name), []
    new = shelf.get(target.sha256)
    for done, source in enumerate(sources):
        progress("patches", done, len(sources))
        old = shelf.get(source.sha256)
        patch = diff(old, new)
        if len(patch) < (1 - MIN_SAVING) * len(new) and bsdiff4.patch(old, patch) == new:
            ends = {"from_version": source.version, "to_version": target.version}
            patches.append(Patch(project_id=project.id, sha256=shelf.put(patch), size=len(patch), **ends))

    with stores.database.write() as session:
        project = session.get_one(Project, project.id, with_for_update={"key_share": True})
        job = jobs.held(session, claim)
        session.add_all(patches)
        releases.find(session, project, target.version).patched = True
        publishing.sign(stores, session, project)
        return jobs.finish(job, {"patches": {patch.from_version: patch.size for patch in patches}}, stores.clock())


def _sources(session: Session, project: Project, target: Release, now: datetime) -> list[Release]:
    """The releases that need a patch to the target: the last few models, the stable one, and those most in use."""
    if releases.latest_description(session, project, target.version) is not target and target.patched:
        # It has been described anew since, and no device is sent to it any longer.
        return []
    older = [release for release in releases.listed(session, project) if release.version < target.version]
    models = {release.weights_version: release.version for release in older}
    devices = fleet.by_version(session, project, now)
    wanted = {project.stable_version, *(models[weights] for weights in sorted(models)[-SOURCES:])}
    wanted.update(sorted(devices, key=devices.__getitem__)[-SOURCES:])
    made = select(Patch.from_version).where(Patch.project_id == project.id, Patch.to_version == target.version)
    wanted.difference_update(session.scalars(made))
    return [release for release in older if release.version in wanted]
