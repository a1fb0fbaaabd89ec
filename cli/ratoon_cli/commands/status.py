"""`ratoon status`"""

from typing import TYPE_CHECKING

import typer

from ratoon_cli.commands.run import describe_result, describe_score
from ratoon_cli.terminal import AsJson, ProjectName, print_json, print_table

if TYPE_CHECKING:
    from ratoon.status import ReleaseRecord, RunRecord, Status

app = typer.Typer()

SHOWN = 5


@app.command()
def status(name: ProjectName, as_json: AsJson = False) -> None:
    """Show the queue, increments, runs, releases and fleet."""
    from ratoon import projects
    from ratoon.status import status as read_status
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        state = read_status(session, projects.find(session, name), stores.clock())
    if as_json:
        print_json(state.model_dump(mode="json"))
    else:
        _print(state)


def _print(state: "Status") -> None:
    print(f"{state.name}: {f'version {state.version}' if state.version else 'no model yet'}")
    if state.stable_version != state.version:
        print(f"stable: version {state.stable_version}; `ratoon rollout show {state.name}` has the rest")
    print("observations:", ", ".join(f"{count} {kind}" for kind, count in state.observations.items()))
    curation = state.curation
    switch = "on" if curation.threshold else f"off, with {curation.proof:.0%} of the evidence that it needs"
    print(f"automatic acceptance: {switch}; {curation.accepted_automatically} accepted")
    increments = state.increments
    print(f"increments: {increments.sealed} sealed; {increments.until_next_run} more verified start the next run")
    print("fleet:", ", ".join(f"{count} on version {v}" for v, count in state.fleet.items()) or "no device seen")
    for need in state.needs:
        print("needs", need)
    for warning in state.warnings:
        print("warning:", warning)
    if state.runs:
        print()
        rows = [(r.id, f"{r.created_at:%Y-%m-%d %H:%M}", r.kind, r.trigger, _outcome(r)) for r in state.runs[:SHOWN]]
        print_table(["run", "queued (UTC)", "kind", "trigger", "outcome"], rows)
    if state.releases:
        print()
        print_table(
            ["version", "released (UTC)", "on the holdout", "size", "note"],
            [
                (
                    one.version,
                    f"{one.created_at:%Y-%m-%d %H:%M}",
                    describe_score(one.top1, one.mse),
                    f"{one.size / 1e6:.1f} MB",
                    _note(one),
                )
                for one in reversed(state.releases[-SHOWN:])
            ],
        )


def _note(release: "ReleaseRecord") -> str:
    if release.reverted:
        return "rolled back"
    is_redescribed = release.weights_version != release.version
    return f"version {release.weights_version} with new names or warnings" if is_redescribed else ""


def _outcome(run: "RunRecord") -> str:
    if run.result:
        return describe_result(run.result)
    if run.progress:
        finish = run.progress["finish"]
        share = run.progress["done"] / max(run.progress["total"], 1)
        return f"{run.progress['stage']}, {share:.0%}" + (
            f"; ends about {finish[:16].replace('T', ' ')}" if finish else ""
        )
    if reason := run.request.get("proposal", {}).get("reason") if not run.error else None:
        return f"{run.state}: {reason}"
    return f"{run.state}: {run.error}" if run.error else run.state
