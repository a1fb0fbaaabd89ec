"""Where a project stands, for `ratoon status` and the admin route."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ratoon import delivery_warnings, experts, fleet, increments, jobs, readiness, releases, triage
from ratoon.tables import Job, JobState, Observation, Project, State
from ratoon.upkeep import last_backup

RECENT_RUNS = 40
# Jobs that are shown only when they fail.
CHORES = ("patch", "triage", "erase", "cleanup")


class RunRecord(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    kind: str
    trigger: str
    request: dict[str, Any]
    state: JobState
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    progress: dict[str, Any] | None
    result: dict[str, Any] | None
    error: str | None


class ReleaseRecord(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    version: int
    weights_version: int = Field(
        description="Lower than `version` if this only gave that release new names or warnings"
    )
    created_at: datetime
    top1: float | None = Field(description="On the holdout as it was then; for counts, the share that is exact")
    mse: float | None
    sha256: str
    size: int
    reverted: str | None
    job_id: int = Field(serialization_alias="run")


class Increments(BaseModel):
    sealed: int
    unsealed: int = Field(description="Verified observations in the open increment")
    until_next_run: int = Field(description="Verified observations that would start a run")


class Curation(BaseModel):
    waiting: dict[str, int] = Field(description="Pending observations, by why they need an expert")
    accepted_automatically: int
    threshold: float | None = Field(
        description="The teacher's confidence from which that happens; null while it is off"
    )
    proof: float = Field(description="How much of the evidence that it takes is in, from 0 to 1")


class Status(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    name: str
    version: int = Field(description="0 until the first release")
    stable_version: int = Field(description="What all devices are offered; behind `version` during a rollout")
    needs: list[str] = Field(description="What stands between the project and its first release")
    warnings: list[str]
    observations: dict[str, int]
    curation: Curation
    increments: Increments
    runs: list[RunRecord] = Field(description="The latest, newest first")
    unfinished_jobs: int
    releases: list[ReleaseRecord]
    fleet: dict[int, int] = Field(description="Devices seen in the last 30 days, by the version they run")


def status(session: Session, project: Project, now: datetime) -> Status:
    counts = session.execute(
        select(Observation.state, func.count()).where(Observation.project_id == project.id).group_by(Observation.state)
    )
    by_state = {state.value: 0 for state in State} | {state: number for state, number in counts}  # noqa: C416
    own = (
        select(Job).where(Job.project_id == project.id, Job.kind != "share").order_by(Job.id.desc()).limit(RECENT_RUNS)
    )
    unfinished = own.where(Job.state.in_(jobs.UNFINISHED))
    runs = sorted({*session.scalars(own), *session.scalars(unfinished)}, key=lambda run: -run.id)
    curation = _curation(session, project)
    blocked = _blocked(session, project, sum(curation.waiting.get(why, 0) for why in ("second_opinion", "disputed")))
    return Status(
        name=project.name,
        version=project.version,
        stable_version=project.stable_version,
        needs=[] if project.version else _needs(session, project, by_state[State.PENDING], list(runs)),
        warnings=[
            *delivery_warnings.urgent(session, project, now),
            *_warnings(session, project, list(runs), now),
            *blocked,
            *last_backup.warnings(session, project, now),
        ],
        observations=by_state,
        curation=curation,
        increments=Increments(
            sealed=project.increments, unsealed=project.unsealed, until_next_run=increments.until_next_run(project)
        ),
        runs=[RunRecord.model_validate(run) for run in runs if run.kind not in CHORES],
        unfinished_jobs=sum(run.state in jobs.UNFINISHED for run in runs),
        releases=[ReleaseRecord.model_validate(release) for release in releases.listed(session, project)],
        fleet=fleet.by_version(session, project, now),
    )


def _curation(session: Session, project: Project) -> Curation:
    own = Observation.project_id == project.id
    pending = select(Observation.reason, func.count()).where(own, Observation.state == State.PENDING)
    return Curation(
        waiting={reason: count for reason, count in session.execute(pending.group_by(Observation.reason))},  # noqa: C416
        accepted_automatically=session.scalar(select(func.count()).where(own, Observation.verified_by == "auto")) or 0,
        threshold=triage.threshold(session, project),
        proof=max(triage.proof(session, project).values()),
    )


def _blocked(session: Session, project: Project, waiting: int) -> list[str]:
    active = experts.active(session, project) if waiting else None
    if active is None or active >= project.settings.experts or project.settings.solo_review:
        return []
    return [
        f"{waiting} observations are blocked: they need {project.settings.experts} experts, and {active} has reviewed."
        " Invite another, or set solo_review to allow a blind second review on a later day"
    ]


def _needs(session: Session, project: Project, pending: int, runs: list[Job]) -> list[str]:
    needs = readiness.needs(session, project)
    if any(run.state in jobs.UNFINISHED and run.kind not in CHORES for run in runs):
        needs.append("the run that is queued or under way to finish")
    else:
        more = increments.until_next_run(project)
        needs.append(f"a run, which {more} more verified observations or `ratoon train {project.name}` will start")
    if pending:
        needs.append(f"a curator: {pending} observations wait for review")
    return needs


def _warnings(session: Session, project: Project, runs: list[Job], now: datetime) -> list[str]:
    warnings = [
        f"run {run.id} failed: {run.error}"
        for run in runs
        if run.error and (run.state in jobs.UNFINISHED or run is next(one for one in runs if one.kind == run.kind))
    ]
    overdue = session.scalar(jobs.claimable(now - timedelta(minutes=1)).where(Job.project_id == project.id))
    if overdue and not any(run.state == JobState.RUNNING and run.due_at > now for run in runs):
        what = f"run {overdue.id}" if overdue.kind in ("run", "deep") else f"a job of the {overdue.lane} lane"
        warnings.append(f"{what} is waiting for a worker; is `ratoon serve` or `ratoon worker` running?")
    judged = [run for run in runs if run.result and run.result.get("gate")]
    for run in dict.fromkeys(judged[:1] + [run for run in judged if run.trigger == "deep"][:1]):
        if run.result and not run.result["released"] and not any(one.request.get("run") == run.id for one in runs):
            outcome = "is held for an admin" if run.result["gate"]["held"] else "was refused"
            warnings.append(f"run {run.id} {outcome}: {run.result['reasons'][0]}")
    warnings += delivery_warnings.routine(session, project, now)
    doubted = session.scalar(
        select(func.count()).where(
            Observation.project_id == project.id, Observation.state == State.PENDING, Observation.doubt.is_not(None)
        )
    )
    if doubted:
        warnings.append(
            f"{doubted} observations with suspect labels went back to review; training goes on without them"
        )
    damaged = select(func.count()).where(Observation.project_id == project.id, Observation.damaged, ~Observation.erased)
    if lost := session.scalar(damaged):
        warnings.append(f"{lost} photos are missing or damaged, and runs go on without them; `ratoon check` names them")
    return warnings
