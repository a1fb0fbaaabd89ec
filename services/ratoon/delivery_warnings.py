"""What status says when the fleet is not getting what it should."""

import json
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from ratoon import descriptions, manifest, releases, rollouts, staging
from ratoon.tables import Project

NAMES_SHOWN = 5
SWEEP_HINT = "The sweep sees to that within a minute; if this stays, check that it runs and has the signing key"


def urgent(session: Session, project: Project, now: datetime) -> list[str]:
    """Warns of what should have reached devices and has not, and of releases that fail on them."""
    warnings = []
    if names := descriptions.undelivered(session, project):
        more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
        warnings.append(f"the models on offer do not yet warn of {', '.join(names[:NAMES_SHOWN])}{more}. {SWEEP_HINT}")
    if (offered := manifest.offered(project)) != manifest.intended(project):
        warnings.append(f"the last change has reached no device: {describe_offer(offered)}. {SWEEP_HINT}")
    return warnings + _reported_failures(session, project, now)


def routine(session: Session, project: Project, now: datetime) -> list[str]:
    """Warns of a paused rollout, a rollback, and a manifest that is getting old."""
    warnings = []
    if project.rollout and project.rollout.paused:
        warnings.append(f"the rollout of version {project.rollout.version} is paused, and later releases wait for it")
    newest = max(releases.listed(session, project), key=lambda release: release.weights_version, default=None)
    if newest and newest.reverted:
        warnings.append(f"version {newest.version} was rolled back to {project.version}: {newest.reverted}")
    signed_until = datetime.fromisoformat(json.loads(project.manifest)["expires_at"])
    if project.version and signed_until - now < timedelta(days=project.settings.manifest_days / 2):
        warnings.append(
            f"devices take no update after {signed_until:%Y-%m-%d}, unless the sweep signs the manifest again"
        )
    return warnings


def describe_offer(offered: manifest.Offered) -> str:
    text = f"the manifest still offers version {offered.stable}"
    if offered.rollout:
        text += f", and version {offered.rollout} to canaries and {offered.percent}% of devices"
    return f"{text}, paused" if offered.paused else text


def _reported_failures(session: Session, project: Project, now: datetime) -> list[str]:
    reported = [release for release in rollouts.failing(session, project, now) if not release.is_confirmed]
    warnings = []
    for release in reported:
        warning = (
            f"version {release.version} may be faulty: {release.reason}."
            " It is not reverted, since too few of them have standing; you can roll it back"
        )
        if rollouts.is_held(project, [release]):
            warning += f". Its rollout waits {staging.HOLD.days} days longer to widen, unless you resume it"
        warnings.append(warning)
    return warnings
