"""Publishes patches to a release from the versions that devices are likeliest to hold."""

from typing import Any

import bsdiff4

from ratoon import jobs, publishing, releases
from ratoon.artifacts.patch import diff
from ratoon.jobs import Claim
from ratoon.stores import Stores
from ratoon.tables import Job, Patch, Project
from ratoon_trainer.pool import Progress

SOURCES = 3
# A patch that saves less than this is not worth a second way to fail.
MIN_SAVING = 0.1


def run(stores: Stores, claim: Claim, progress: Progress) -> dict[str, Any]:
    with stores.database.read() as session:
        job = session.get_one(Job, claim.job_id)
        project = session.get_one(Project, job.project_id)
        target = releases.find(session, project, job.request["version"])
        older = [one for one in releases.listed(session, project) if one.version < target.version]
    sources = [one for one in older if one in older[-SOURCES:] or one.version == project.stable_version]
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
