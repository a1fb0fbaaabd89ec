"""Publishes releases and signs manifests, always under the project's lock. The gateway never gets here."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import descriptions, events, jobs, keys, manifest, projects, releases, rollouts
from ratoon.errors import Conflict
from ratoon.stores import Stores
from ratoon.tables import Job, Patch, Project, Release
from ratoon_edge.trust import MANIFEST

# A manifest is signed again once this share of its life has passed, which leaves the rest to mend an outage.
RESIGN_AFTER = 0.25
# Edits to taxa come in bursts, so the sweep leaves this long after a signing, and one release carries them all.
EDIT_PAUSE = timedelta(seconds=30)


def publish(stores: Stores, session: Session, project: Project, job: Job, draft: Mapping[str, Any]) -> dict[str, Any]:
    """Compare and swap: the release has to follow the one it was gated against. Returns what a job's result adds."""
    if not releases.share_weights(session, project, draft["parent"], project.version):
        raise Conflict(f"the incumbent changed from version {draft['parent']} to {project.version} after the gate")
    if project.taxa_changed:
        # First, so that the newer weights get the higher version.
        descriptions.refresh(stores, session, project)
    now, version = stores.clock(), project.last_version + 1
    own = {"version": version, "weights_version": version, "parent": project.version, "patched": not project.version}
    own["best_version"] = draft["best_version"] or version
    session.add(Release(**{**draft, **own}, project_id=project.id, job_id=job.id, created_at=now))
    project.version = project.last_version = version
    project.refusals = 0
    rollouts.start_next(session, project, now)
    sign(stores, session, project)
    events.record(session, project, "release", now, version=version, run=job.id)
    patching = None if own["patched"] else jobs.queue(session, project, "patch", now, "release", version=version).id
    return {"released": True, "version": version, "patch_job": patching}


def needs_signing(project: Project, now: datetime) -> bool:
    if project.taxa_changed and abs(now - manifest.issued_at(project)) > EDIT_PAUSE:
        return True
    life = timedelta(days=project.settings.manifest_days)
    return project.expires_at is None or project.expires_at - now < (1 - RESIGN_AFTER) * life


def sign(stores: Stores, session: Session, project: Project) -> None:
    """Brings the models on offer up to date with the taxa, and then writes and signs the manifest."""
    descriptions.refresh(stores, session, project)
    now = stores.clock()
    project.sequence = max(project.sequence + 1, sequence_at(now))
    project.expires_at = now + timedelta(days=project.settings.manifest_days)
    by_version = {release.version: release for release in releases.listed(session, project)}
    patches = session.scalars(select(Patch).where(Patch.project_id == project.id)).all()
    project.manifest = manifest.render(project, by_version, patches, now)
    project.signed_manifest = keys.sign(stores.config, project, MANIFEST, project.manifest)


def sequence_at(moment: datetime) -> int:
    """Milliseconds, which no run of signatures outpaces. So the clock tells a restore what may have been issued."""
    return int(1000 * moment.timestamp())


def sign_if_possible(stores: Stores, session: Session, project: Project) -> None:
    """For commands, which may run where the key is not. The sweep then signs within seconds."""
    if keys.is_here(stores.config, project):
        sign(stores, session, project)


def catch_up(stores: Stores, name: str) -> None:
    """Gives the project's models any change to its taxa now, for a command that cannot count on a sweep."""
    with stores.database.read() as session:
        if not projects.find(session, name).taxa_changed:
            return
    with stores.database.write() as session:
        project = projects.find(session, name, lock=True)
        if keys.is_here(stores.config, project):
            sign(stores, session, project)
        else:
            descriptions.refresh(stores, session, project)
