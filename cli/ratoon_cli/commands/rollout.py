"""`ratoon rollout ...` and `ratoon key ...`"""

import sys
import time
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ratoon_cli.terminal import AsJson, ProjectName, note, print_json, user
from ratoon_edge.errors import RatoonError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from ratoon.rollouts import Action
    from ratoon.tables import Project

app = typer.Typer(help="Show and steer a release's way to the fleet.", no_args_is_help=True)
key = typer.Typer(help="Show and rotate the key that signs manifests.", no_args_is_help=True)

Seen = Annotated[
    int | None,
    typer.Option(min=1, max=2**31 - 1, help="The newest version on offer, as you saw it. If it has changed, stop."),
]
# A command that cannot sign the manifest itself gives the sweep this many of its rounds to do so.
SWEEP_ROUNDS = 3


@app.command()
def show(name: ProjectName, as_json: AsJson = False) -> None:
    """Show the stable release, the rollout, and what devices report."""
    from ratoon import projects, rollouts
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        _print(rollouts.describe(session, projects.find(session, name), stores.clock()), as_json)


@app.command()
def pause(name: ProjectName, version: Seen = None, as_json: AsJson = False) -> None:
    """Offer the release to no more devices. Those that have it keep it."""
    _steer(name, "pause", version, None, as_json)


@app.command()
def resume(name: ProjectName, version: Seen = None, as_json: AsJson = False) -> None:
    """Go on with a rollout that is paused, or held by strangers' reports."""
    _steer(name, "resume", version, None, as_json)


@app.command()
def promote(name: ProjectName, version: Seen = None, as_json: AsJson = False) -> None:
    """Make the release stable now, for every device."""
    _steer(name, "promote", version, None, as_json)


@app.command()
def rollback(
    name: ProjectName,
    version: Seen = None,
    to: Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="Default: one step back.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send devices back to an older release. Training goes on from that one."""
    _steer(name, "rollback", version, to, as_json)


@app.command()
def reinstate(
    name: ProjectName,
    version: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="The reverted version.")],
    as_json: AsJson = False,
) -> None:
    """Release a reverted model again. It gets a new version, and goes through the stages."""
    from ratoon import rollouts

    _publish(name, lambda session, project, now: rollouts.reinstate(session, project, version, user(), now), as_json)


def _steer(name: str, action: "Action", seen: int | None, to: int | None, as_json: bool) -> None:
    from ratoon import rollouts

    if seen is None and action in ("promote", "rollback") and sys.stdin.isatty() and not as_json:
        seen = _ask(name, action)
    _publish(
        name, lambda session, project, now: rollouts.steer(session, project, action, seen, to, user(), now), as_json
    )


def _ask(name: str, action: "Action") -> int | None:
    """Shows a person which version the action is about to hit, and returns it once they agree."""
    from ratoon import projects, rollouts
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        version = rollouts.newest_on_offer(projects.find(session, name))
    if version:
        typer.confirm(f"{'Promote' if action == 'promote' else 'Roll back'} version {version}?", abort=True, err=True)
    return version or None


def _publish(name: str, change: Callable[["Session", "Project", datetime], object], as_json: bool) -> None:
    """Makes a change, and fails unless the manifest comes to say so."""
    from ratoon import projects, publishing, rollouts
    from ratoon.stores import Stores

    with Stores() as stores:
        with stores.database.write() as session:
            project = projects.find(session, name, lock=True)
            change(session, project, stores.clock())
            publishing.sign_if_possible(stores, session, project)
            state = rollouts.describe(session, project, stores.clock())
        deadline = time.monotonic() + SWEEP_ROUNDS * stores.config.sweep_seconds
        while not state["published"] and time.monotonic() < deadline:
            time.sleep(0.5)
            with stores.database.read() as session:
                state = rollouts.describe(session, projects.find(session, name), stores.clock())
    _print(state, as_json)
    if not state["published"]:
        raise RatoonError(
            f"the change is recorded, but has reached no device: {_still_offered(state)}. Do not repeat it."
            " The signing key is not here, and no sweep has signed. Start the sweep or, if the key is lost, see"
            " `ratoon key rotate --help`"
        )


def _still_offered(state: dict[str, Any]) -> str:
    from ratoon.delivery_warnings import describe_offer
    from ratoon.manifest import Offered

    return describe_offer(Offered(**state["manifest"]))


def _print(state: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(state)
        return
    print(f"stable: version {state['stable']}" if state["stable"] else "stable: no model yet")
    if rollout := state["rollout"]:
        reach = f"{rollout['percent']}% and canaries" if rollout["percent"] else "canaries"
        stop = ", paused" if rollout["paused"] else ", held by reports of failures" if state["held"] else ""
        print(f"rollout: version {rollout['version']} to {reach}{stop}")
    if not state["published"]:
        print(f"not published yet: {_still_offered(state)}")
    if state["waiting"]:
        print(f"waiting for that to end: version {state['waiting']}")
    print("version {version} runs on {running} of {devices} devices, and failed on {failed}".format(**state["reports"]))
    for cause, devices in state["failures"].items():
        print(f"  {devices}: {cause!r}")
    for version, reason in state["reverted"].items():
        print(f"reverted: version {version}, as {reason}")


@key.command("show")
def show_key(name: ProjectName, as_json: AsJson = True) -> None:
    """Print the public key, as a JWK that an app can ship."""
    from ratoon import projects
    from ratoon.errors import NotFound
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        public_key = projects.find(session, name).public_key
    if public_key is None:
        raise NotFound("the project has no key yet; the sweep makes it when it first signs")
    print_json(public_key)


@key.command()
def rotate(
    name: ProjectName,
    lost: Annotated[
        bool, typer.Option("--lost", help="The old key is gone. Devices update again once their app ships the new one.")
    ] = False,
    as_json: AsJson = True,
) -> None:
    """Replace the key, and print the new public key. Devices follow by themselves. Run it where the worker runs."""
    from ratoon import keys, projects, publishing
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.write() as session:
        project = projects.find(session, name, lock=True)
        old = keys.rotate(stores.config, project, lost=lost)
        publishing.sign(stores, session, project)
    if old:
        old.unlink(missing_ok=True)
    note("Run `ratoon backup` now: once devices follow this key, a backup without it cannot update them.")
    print_json(project.public_key)
