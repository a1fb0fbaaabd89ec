"""Moves releases to the fleet, and back. Callers hold the project's lock.

One rollout runs at a time; a newer release waits for it, so no device is ever told to step back except by a
rollback. Each change clears the manifest's expiry, which has the publishing side sign a new one. Releases that share
their weights count as one here: they are reverted together, and a report on one is a report on all.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import events, fleet, jobs, manifest, releases, staging
from ratoon.errors import Conflict
from ratoon.tables import Job, Project, Release, Rollout

Action = Literal["pause", "resume", "promote", "rollback"]


@dataclass(frozen=True)
class Failing:
    """A release on offer that too many devices report as failing."""

    version: int
    reason: str
    # Whether devices with standing bear the reports out, so that it is to be reverted.
    is_confirmed: bool


def start_next(session: Session, project: Project, now: datetime) -> None:
    """Sends the incumbent on its way to the fleet, unless it is there already or has to wait for a rollout."""
    if project.rollout or project.version == project.stable_version:
        return
    stages = staging.stages(fleet.reports(session, project, project.version, now), project.settings)
    if stages and project.stable_version:
        _set(project, Rollout(project.version, stages[0], stages[1:], now.isoformat()))
    else:
        _make_stable(project, project.version)


def failing(session: Session, project: Project, now: datetime) -> list[Failing]:
    """The releases on offer that are reported as failing."""
    watched = {}
    # A stable release is watched too, since a small fleet gets it without stages.
    if project.fallback_version:
        watched[project.stable_version] = 100
    if project.rollout:
        watched[project.rollout.version] = project.rollout.percent
    found = []
    for version, percent in watched.items():
        # Counting a large fleet takes a while, and the sweep asks every few seconds.
        if not fleet.failures(session, project, version):
            continue
        reports = fleet.reports(session, project, version, now)
        if reason := staging.why_hold(percent, reports, project.settings):
            found.append(Failing(version, reason, bool(staging.why_revert(percent, reports, project.settings))))
    return found


def is_due(session: Session, project: Project, now: datetime) -> bool:
    """Whether `advance` has anything to do."""
    reported = failing(session, project, now)
    is_news = any(release.is_confirmed or not _was_told(session, project, release) for release in reported)
    return is_news or _is_stage_over(session, project, reported, now)


def advance(session: Session, project: Project, now: datetime) -> None:
    """Does what the fleet's reports call for: reverts a release, tells the operator of one, or widens the rollout."""
    reported = failing(session, project, now)
    for release in reported:
        if release.is_confirmed:
            target = project.fallback_version if release.version == project.stable_version else None
            roll_back(session, project, target, release.reason, now)
            return
        if not _was_told(session, project, release):
            events.record(session, project, "failures_reported", now, version=release.version, reason=release.reason)
    if not _is_stage_over(session, project, reported, now):
        return
    rollout = _under_way(project)
    if rollout.later:
        _set(project, replace(rollout, percent=rollout.later[0], later=rollout.later[1:], since=now.isoformat()))
    else:
        promote(session, project, now)


def is_held(project: Project, reported: list[Failing]) -> bool:
    """Whether reports of failures keep the rollout from widening."""
    rollout = project.rollout
    return bool(rollout and not rollout.overruled and any(other.version == rollout.version for other in reported))


def _is_stage_over(session: Session, project: Project, reported: list[Failing], now: datetime) -> bool:
    rollout = project.rollout
    if rollout is None or rollout.paused:
        return False
    elapsed = now - datetime.fromisoformat(rollout.since)
    if elapsed < timedelta(hours=project.settings.rollout_stage_hours):
        return False
    reports = fleet.reports(session, project, rollout.version, now)
    return staging.is_stage_over(
        rollout.percent, elapsed, reports, project.settings, is_held=is_held(project, reported)
    )


def _was_told(session: Session, project: Project, release: Failing) -> bool:
    return events.was_recorded(session, project, "failures_reported", release.version)


def steer(
    session: Session, project: Project, action: Action, seen: int | None, to: int | None, by: str, now: datetime
) -> None:
    """Carries out an admin's action on the newest release on offer, provided that it is the version they have `seen`.

    While a rollout is paused, devices that have its release keep it, and no other takes it.
    """
    newest = newest_on_offer(project)
    if seen is not None and not releases.share_weights(session, project, seen, newest):
        raise Conflict(f"nothing was done: this was meant for version {seen}, and the newest on offer is now {newest}")
    if action == "rollback":
        roll_back(session, project, to, f"{by} rolled it back", now)
    elif action == "promote":
        promote(session, project, now)
    elif action == "pause":
        _set(project, replace(_under_way(project), paused=True, since=now.isoformat()))
    else:
        overruled = _under_way(project).overruled or is_held(project, failing(session, project, now))
        _set(project, replace(_under_way(project), paused=False, overruled=overruled, since=now.isoformat()))


def newest_on_offer(project: Project) -> int:
    """The version in the rollout, or else the stable one."""
    return project.rollout.version if project.rollout else project.stable_version


def promote(session: Session, project: Project, now: datetime) -> None:
    _make_stable(project, _under_way(project).version)
    start_next(session, project, now)


def roll_back(session: Session, project: Project, version: int | None, reason: str, now: datetime) -> None:
    """Goes back to the weights of `version`; by default, to stable from a rollout, and otherwise to those before it.

    Every release of later weights is reverted, and training goes on from these.
    """
    version = version or rollback_target(session, project)
    if not version:
        raise Conflict(f"version {releases.find(session, project).version} has no release before it to go back to")
    target = releases.latest_description(session, project, version)
    stable = releases.find(session, project, project.stable_version)
    if target.reverted:
        raise Conflict(f"version {version} was reverted; `ratoon rollout reinstate` brings it back")
    if target.weights_version > stable.weights_version or target.version == project.version:
        raise Conflict(f"version {version} is not an older model than the one that devices are offered")
    for release in releases.listed(session, project):
        if release.weights_version > target.weights_version:
            release.reverted = release.reverted or reason
    events.record(session, project, "rollout_halted", now, version=project.version, to=target.version, reason=reason)
    # Runs under way build on what is being reverted.
    training = (Job.project_id == project.id, Job.kind.in_(("run", "deep")), Job.state.in_(jobs.UNFINISHED))
    for job_id in session.scalars(select(Job.id).where(*training)).all():
        jobs.cancel(session, project, job_id, now)
    if target is not stable:
        project.fallback_version = 0
    project.version = project.stable_version = target.version
    project.refusals = 0
    project.taxa_changed = True
    _set(project, None)


def rollback_target(session: Session, project: Project) -> int:
    """The version that a rollback goes to unless it is given another; 0 if there is none."""
    if project.rollout or not project.version:
        return project.stable_version
    stable = releases.find(session, project, project.stable_version)
    return project.fallback_version or releases.find(session, project, stable.weights_version).parent


def reinstate(session: Session, project: Project, version: int, by: str, now: datetime) -> Release:
    """Releases a reverted model again, under a new version, which goes through the stages as any other does.

    The new version has devices try it again, and leaves the reports that reverted it behind.
    """
    reverted = releases.latest_description(session, project, version)
    for release in releases.listed(session, project):
        if release.job_id == reverted.job_id and not release.reverted:
            raise Conflict(
                f"nothing was done: that model is not reverted, and is released as version {release.version}"
            )
    added = releases.add_copy(session, project, reverted, now, parent=project.version, patched=False)
    # It becomes the bar, as a candidate that an admin lets through does.
    added.best_version = project.version = added.version
    project.refusals = 0
    project.taxa_changed = True
    start_next(session, project, now)
    jobs.queue(session, project, "patch", now, "release", version=added.version)
    events.record(session, project, "release", now, version=added.version, run=added.job_id, reinstated=version, by=by)
    return added


def describe(session: Session, project: Project, now: datetime) -> dict[str, Any]:
    """Where the releases stand. `manifest` is what devices are told, and `published` whether that is the same."""
    newest, offered = newest_on_offer(project), manifest.offered(project)
    return {
        "stable": project.stable_version,
        "rollout": project.rollout and vars(project.rollout),
        "held": is_held(project, failing(session, project, now)),
        "waiting": project.version if project.version != newest else None,
        "published": offered == manifest.intended(project),
        "manifest": vars(offered),
        "reports": {"version": newest, **vars(fleet.reports(session, project, newest, now))},
        "failures": fleet.failures(session, project, newest),
        "reverted": {old.version: old.reverted for old in releases.listed(session, project) if old.reverted},
    }


def _under_way(project: Project) -> Rollout:
    if project.rollout is None:
        raise Conflict("no rollout is under way")
    return project.rollout


def _make_stable(project: Project, version: int) -> None:
    project.fallback_version, project.stable_version = project.stable_version, version
    _set(project, None)


def _set(project: Project, rollout: Rollout | None) -> None:
    project.stored_rollout = vars(rollout) if rollout else None
    project.expires_at = None
