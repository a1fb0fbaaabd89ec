"""`ratoon rollout ...` and `ratoon key ...`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ratoon_cli.terminal import AsJson, ProjectName, note, print_json, user

if TYPE_CHECKING:
    from ratoon.rollouts import Action

app = typer.Typer(help="Show and steer a release's way to the fleet.", no_args_is_help=True)
key = typer.Typer(help="Show and rotate the key that signs manifests.", no_args_is_help=True)


@app.command()
def show(name: ProjectName, as_json: AsJson = False) -> None:
    """Show the stable release, the rollout, and what devices report."""
    from ratoon import projects, rollouts
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        _print(rollouts.describe(session, projects.find(session, name), stores.clock()), as_json)


@app.command()
def pause(name: ProjectName, as_json: AsJson = False) -> None:
    """Offer the release to no more devices. Those that have it keep it."""
    _steer(name, "pause", None, as_json)


@app.command()
def resume(name: ProjectName, as_json: AsJson = False) -> None:
    """Go on with a paused rollout."""
    _steer(name, "resume", None, as_json)


@app.command()
def promote(name: ProjectName, as_json: AsJson = False) -> None:
    """Make the release stable now, for every device."""
    _steer(name, "promote", None, as_json)


@app.command()
def rollback(
    name: ProjectName,
    to: Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="Default: one step back.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send devices back to an older release. Training goes on from that one."""
    _steer(name, "rollback", to, as_json)


def _steer(name: str, action: "Action", to: int | None, as_json: bool) -> None:
    from ratoon import projects, publishing, rollouts
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.write() as session:
        project = projects.find(session, name, lock=True)
        rollouts.steer(session, project, action, to, user(), stores.clock())
        publishing.sign_if_possible(stores, session, project)
        state = rollouts.describe(session, project, stores.clock())
    _print(state, as_json)


def _print(state: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(state)
        return
    print(f"stable: version {state['stable']}" if state["stable"] else "stable: no model yet")
    if rollout := state["rollout"]:
        reach = f"{rollout['percent']}% and canaries" if rollout["percent"] else "canaries"
        print(f"rollout: version {rollout['version']} to {reach}{', paused' * rollout['paused']}")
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
