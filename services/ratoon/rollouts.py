"""Moves releases to the fleet, and back. Callers hold the project's lock.

One rollout runs at a time; a newer release waits for it, so no device is ever told to step back except by a
rollback. Each change clears the manifest's expiry, which has the publishing side sign a new one.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import events, fleet, jobs, releases, staging
from ratoon.errors import Conflict
from ratoon.tables import Job, Project, Rollout

Action = Literal["pause", "resume", "promote", "rollback"]


def start_next(session: Session, project: Project, now: datetime) -> None:
    if project.rollout or project.version == project.stable_version:
        return
    stages = staging.stages(fleet.reports(session, project, project.version, now), project.settings)
    if stages and project.stable_version:
        _set(project, Rollout(project.version, stages[0], stages[1:], now.isoformat()))
    else:
        _make_stable(project, project.version)


def due(session: Session, project: Project, now: datetime) -> tuple[str, int, str] | None:
    """What the fleet's reports call for: `revert` or `widen`, the version, and why."""
    rollout = project.rollout
    # A stable release is watched too, since a small fleet gets it without stages.
    watched = [(project.stable_version, 100)] * bool(project.fallback_version)
    for version, percent in watched + ([(rollout.version, rollout.percent)] if rollout else []):
        # Counting a large fleet takes a while, and the sweep asks every few seconds.
        if fleet.failures(session, project, version) and (
            reason := staging.why_halt(percent, fleet.reports(session, project, version, now), project.settings)
        ):
            return "revert", version, reason
    if rollout and not rollout.paused:
        elapsed, settings = now - datetime.fromisoformat(rollout.since), project.settings
        if elapsed >= timedelta(hours=settings.rollout_stage_hours) and staging.is_stage_over(
            rollout.percent, elapsed, fleet.reports(session, project, rollout.version, now), settings
        ):
            return "widen", rollout.version, ""
    return None


def advance(session: Session, project: Project, now: datetime) -> None:
    match due(session, project, now), project.rollout:
        case ("revert", version, reason), _:
            roll_back(
                session, project, project.fallback_version if version == project.stable_version else None, reason, now
            )
        case ("widen", _, _), Rollout(later=[percent, *later]) as rollout:
            _set(project, replace(rollout, percent=percent, later=later, since=now.isoformat()))
        case ("widen", _, _), _:
            promote(session, project, now)


def steer(session: Session, project: Project, action: Action, to: int | None, by: str, now: datetime) -> None:
    """While a rollout is paused, devices that have its release keep it, and no other takes it."""
    if action == "rollback":
        roll_back(session, project, to, f"{by} rolled it back", now)
    elif action == "promote":
        promote(session, project, now)
    else:
        _set(project, replace(_under_way(project), paused=action == "pause", since=now.isoformat()))


def promote(session: Session, project: Project, now: datetime) -> None:
    _make_stable(project, _under_way(project).version)
    start_next(session, project, now)


def roll_back(session: Session, project: Project, version: int | None, reason: str, now: datetime) -> None:
    """To `version`; by default, to stable from a rollout, and otherwise to the release before stable.

    Every later release is reverted, and training goes on from this one.
    """
    if version is None:
        stable = releases.find(session, project, project.stable_version)
        version = stable.version if project.rollout else project.fallback_version or stable.parent
    if not version:
        raise Conflict(f"version {project.version} has no release before it to go back to")
    target = releases.find(session, project, version)
    if target.reverted or version > project.stable_version or version == project.version:
        raise Conflict(f"version {version} was reverted, or is not older than what devices are offered")
    for release in releases.listed(session, project):
        if release.version > version:
            release.reverted = release.reverted or reason
    events.record(session, project, "rollout_halted", now, version=project.version, to=version, reason=reason)
    # Runs under way build on what is being reverted.
    training = (Job.project_id == project.id, Job.kind.in_(("run", "deep")), Job.state.in_(jobs.UNFINISHED))
    for job_id in session.scalars(select(Job.id).where(*training)).all():
        jobs.cancel(session, project, job_id, now)
    if version != project.stable_version:
        project.fallback_version = 0
    project.version = project.stable_version = version
    project.refusals = 0
    _set(project, None)


def describe(session: Session, project: Project, now: datetime) -> dict[str, Any]:
    rollout = project.rollout
    offered = rollout.version if rollout else project.stable_version
    return {
        "stable": project.stable_version,
        "rollout": rollout and vars(rollout),
        "waiting": project.version if project.version != offered else None,
        "reports": {"version": offered, **vars(fleet.reports(session, project, offered, now))},
        "failures": fleet.failures(session, project, offered),
        "reverted": {one.version: one.reverted for one in releases.listed(session, project) if one.reverted},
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
