"""Keeps the models on offer in step with the project's names, toxicity and look-alikes.

A model whose file is out of date gets a new release of the same weights, which takes its place wherever it stands:
as the stable release, in a rollout, or waiting for one. So nothing is trained, gated or staged. Every signing of the
manifest comes through here first, which is why no rollback, override, adoption or restore can lose a warning.
"""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy.orm import Session

from ratoon import guards, jobs, manifest, releases, taxa, taxon_edits
from ratoon.artifacts import description
from ratoon.artifacts.description import Description
from ratoon.errors import NotFound
from ratoon.stores import Stores
from ratoon.tables import Patch, Project, Release
from ratoon.taxa import Class

log = logging.getLogger(__name__)


def refresh(stores: Stores, session: Session, project: Project) -> None:
    """Releases anew each live model whose description is out of date. The caller holds the project's lock."""
    if project.taxa_changed:
        taxon_edits.follow_up(session, project, guards.dangerous(session, project), stores.clock())
    project.taxa_changed = False
    if project.settings.counts or not project.version:
        return
    known = taxa.listed(session, project)
    for version in _live_versions(project):
        release = releases.find(session, project, version)
        current = _current(release, known)
        try:
            if release.description is None:
                _remember(release, description.read(stores.models(project.name).get(release.sha256)))
            if release.description != current.digest():
                _replace(project, release, _release_again(stores, session, project, release, current))
        except NotFound as error:
            # The manifest still has to be signed, or nothing could replace the lost file.
            log.error("version %s of %s cannot be given its new description: %s", version, project.name, error)
            project.taxa_changed = True


def undelivered(session: Session, project: Project) -> list[str]:
    """The names of the toxic taxa that a model in the signed manifest should warn of, and does not."""
    if project.settings.counts or not (project.taxa_changed or project.expires_at is None):
        return []
    known = taxa.listed(session, project)
    missing = set[int]()
    for version in manifest.offered(project).versions:
        release = releases.find(session, project, version)
        missing |= {toxic for _, toxic in _current(release, known).warnings() - releases.warnings(release)}
    return sorted({known[toxic].name for toxic in missing})


def _live_versions(project: Project) -> list[int]:
    """The stable release first, so that newer weights keep the higher version."""
    rollout = [project.rollout.version] if project.rollout else []
    return list(dict.fromkeys([project.stable_version, *rollout, project.version]))


def _current(release: Release, known: Mapping[int, Class]) -> Description:
    return description.describe([known[taxon_id] for taxon_id in release.classes], known)


def _remember(release: Release, described: Description) -> None:
    release.description = described.digest()
    release.warnings = [list(warning) for warning in sorted(described.warnings())]


def _release_again(
    stores: Stores, session: Session, project: Project, release: Release, current: Description
) -> Release:
    """Adds a release of the same weights with this description, and the patch that leads to it."""
    # These load the TFLite schema, which most commands that sign never need.
    from ratoon.artifacts.metadata import with_description
    from ratoon.artifacts.patch import diff

    models, now = stores.models(project.name), stores.clock()
    old = models.get(release.sha256)
    new = with_description(old, current)
    card = json.loads(models.get(release.card))
    card["toxic_classes"] = sum(entry["toxicity"] == "toxic" for entry in current.taxa)
    added = releases.add_copy(
        session,
        project,
        release,
        now,
        weights_version=release.weights_version,
        parent=release.version,
        sha256=models.put(new),
        size=len(new),
        card=models.put(json.dumps(card).encode()),
        # Nothing is to wait for: the patch that matters is made here.
        patched=True,
    )
    _remember(added, current)
    patch = diff(old, new)
    ends = {"from_version": release.version, "to_version": added.version}
    session.add(Patch(project_id=project.id, sha256=models.put(patch), size=len(patch), **ends))
    # For the devices that hold some other release.
    jobs.queue(session, project, "patch", now, "taxa", version=added.version)
    return added


def _replace(project: Project, old: Release, new: Release) -> None:
    """Puts the new release wherever the old one stands."""
    if project.stable_version == old.version:
        project.stable_version = new.version
    if project.rollout and project.rollout.version == old.version:
        project.stored_rollout = vars(replace(project.rollout, version=new.version))
    if project.version == old.version:
        project.version = new.version
    project.expires_at = None
