"""`ratoon train`, and `ratoon run ...`"""

from typing import Annotated, Any

import typer

from ratoon_cli import overrides
from ratoon_cli.terminal import AsJson, ProjectName, print_json, progress, user
from ratoon_edge.errors import RatoonError

app = typer.Typer()
runs = typer.Typer(help="Cancel a run, or override the gate's verdict on one.", no_args_is_help=True)

RunId = Annotated[int, typer.Argument(metavar="RUN", min=1, max=2**31 - 1, help="From `ratoon status`.")]


@app.command(context_settings=overrides.TAKES_SETTINGS)
def train(
    context: typer.Context,
    name: ProjectName,
    strategy: Annotated[str | None, typer.Option(help="For this run only, as is any other setting.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run now on all that is verified, and wait. A candidate that passes the gate is released."""
    from ratoon.stores import Stores
    from ratoon_trainer.execution import as_team, train_now

    changes = overrides.parse(context.args) | ({"strategy": strategy} if strategy else {})
    with Stores() as stores, progress() as show:
        result = as_team(stores, lambda: train_now(stores, name, changes, show))
    if result is None:
        return
    if "revision" not in result:
        raise RatoonError("; ".join(result["reasons"]))
    if as_json:
        print_json(result)
        return
    print(f"Run {result['run']} {describe_result(result)}.")
    if deep := result.get("deep"):
        print(f"A deep run is queued, as {deep['reason']}.")
        print(f"`ratoon serve` does it in the background, or `ratoon train {name} --strategy deep` now.")


@runs.command()
def cancel(name: ProjectName, run: RunId, as_json: AsJson = False) -> None:
    """Cancel a run that is queued or under way."""
    from ratoon import jobs, projects
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.write() as session:
        job = jobs.cancel(session, projects.find(session, name), run, stores.clock())
    if as_json:
        print_json({"run": job.id, "state": job.state})
    else:
        print(f"Cancelled run {job.id}.")


@runs.command()
def override(
    name: ProjectName, run: RunId, reason: Annotated[str, typer.Option(help="For the record.")], as_json: AsJson = False
) -> None:
    """Release the candidate of a run that the gate held or refused."""
    from ratoon.overrides import request
    from ratoon.stores import Stores
    from ratoon_trainer.execution import do_now

    with Stores() as stores, progress() as show:
        result = do_now(
            stores, name, lambda db, project: request(db, project, run, reason, user(), stores.clock()), show
        )
    if as_json:
        print_json(result)
    else:
        print(f"Run {result['run']} {describe_result(result)}.")


def describe_score(top1: float | None, mse: float | None) -> str:
    return f"MSE {mse:.2f}" if mse is not None else "" if top1 is None else f"top-1 {top1:.1%}"


def describe_result(result: dict[str, Any]) -> str:
    gate, reasons = result["gate"], "; ".join(result["reasons"])
    if result["released"]:
        figures = (
            f": {describe_score(gate.get('top1'), gate.get('mse'))} on {gate['photos']} holdout photos" if gate else ""
        )
        return f"released version {result['version']}{figures}" + (f" ({reasons})" if reasons else "")
    if "next" in result:
        return f"adapted the backbone, as {reasons}"
    return f"was {'skipped' if gate is None else 'held for an admin' if gate['held'] else 'refused'}: {reasons}"
