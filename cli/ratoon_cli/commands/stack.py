"""`ratoon stack ...`: the one-off steps of `docker compose up`. Each is safe to run at every start."""

import os
import secrets
import signal
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ratoon_cli import overrides
from ratoon_cli.commands.demo import play, print_report
from ratoon_cli.terminal import note

if TYPE_CHECKING:
    from ratoon.stores import Stores

app = typer.Typer(help="The steps that `docker compose up` runs.", no_args_is_help=True)

SECRETS = ("ratoon_database_password", "ratoon_broker_password", "ratoon_s3_access_key", "ratoon_s3_secret_key")
DEMO_PROJECT = "synthetic-demo"


@app.command("secrets")
def generate_secrets(folder: Annotated[Path, typer.Argument(help="What RATOON_SECRETS_DIR will name.")]) -> None:
    """Generate the stores' passwords and keys. One that exists is never changed."""
    folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    made = [name for name in SECRETS if _create(folder / name, secrets.token_hex(20))]
    # A store that was set up with a secret is locked for good if a power cut then takes the file.
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)
    note(f"Generated {', '.join(made)}." if made else "The secrets exist already.")


@app.command()
def seed(
    gateway: Annotated[str, typer.Argument(metavar="URL", help="The gateway, as the simulated fleet reaches it.")],
    demo: Annotated[bool, typer.Option(envvar="RATOON_DEMO", help="Without it, only say how to go on.")] = True,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", envvar="RATOON_DEMO_SETTINGS", help="A project setting."),
    ] = None,
) -> None:
    """Run a simulated fleet through the synthetic demo project, once, on the configured stores."""
    from ratoon.stores import Stores

    # An exit, unlike the default, revokes the demo's tokens.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with Stores() as stores:
        if demo:
            _seed(stores, gateway, setting or [])
        url = str(stores.config.public_url or gateway).rstrip("/")
    print(f"\nRatoon is at {url}, and its API is described at {url}/docs")
    if not demo:
        print("For a project:      docker compose exec gateway ratoon project create NAME")
    name = DEMO_PROJECT if demo else "NAME"
    print(f"For an admin token: docker compose exec gateway ratoon token create {name} --role admin")


def _seed(stores: "Stores", gateway: str, settings: list[str]) -> None:
    from ratoon import projects

    with stores.database.write() as session:
        if DEMO_PROJECT in projects.names(session):
            if projects.find(session, DEMO_PROJECT).version > 1:
                print(f"{DEMO_PROJECT} is seeded already.")
                return
            # An attempt that ended before its first update is taken up again, with the settings that may mend it.
            projects.change(session, DEMO_PROJECT, overrides.parse(settings), stores.clock())
    print_report(play(stores, gateway, DEMO_PROJECT, None, settings, devices=8, updates=2, seed=42))


def _create(path: Path, secret: str) -> bool:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".") as file:
        # Each server runs as a user of its own, and reads through the group.
        os.fchmod(file.fileno(), 0o440)
        file.write(secret)
        file.flush()
        os.fsync(file.fileno())
        try:
            # A link appears whole or not at all, and unlike a rename it replaces nothing.
            path.hardlink_to(file.name)
        except FileExistsError:
            return False
    return True
