"""Puts the commands together, and turns a failure into one line and a non-zero exit."""

import io
import sys

import typer

from ratoon_cli.commands import (
    data,
    demo,
    experiment,
    fleet,
    model,
    people,
    project,
    rollout,
    run,
    services,
    stack,
    status,
    taxon,
    token,
    upkeep,
)
from ratoon_edge.errors import RatoonError

app = typer.Typer(
    help="Ratoon keeps an on-device plant model improving from its users' photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (demo, services, data, run, model, status, upkeep, experiment, fleet):
    app.add_typer(commands.app)
app.add_typer(project.app, name="project")
app.add_typer(token.app, name="token")
app.add_typer(people.curators, name="curator")
app.add_typer(people.contributors, name="contributor")
app.add_typer(taxon.app, name="taxon")
app.add_typer(run.runs, name="run")
app.add_typer(rollout.app, name="rollout")
app.add_typer(rollout.key, name="key")
app.add_typer(model.files, name="model")
app.add_typer(stack.app, name="stack")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that this terminal cannot show must not stop a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(prog_name="ratoon", standalone_mode=False))
    except typer.TyperException as error:
        if (message := error.format_message()).startswith("Usage:"):
            print(message)
            sys.exit(error.exit_code)
        _fail(message, error.exit_code)
    except (RatoonError, OSError) as error:
        _fail(str(error), 1)
    except ModuleNotFoundError as error:
        _fail(f"{error.name} is not installed here; with Compose, run this command in the worker", 1)


def _fail(cause: str, status: int) -> None:
    print("error:", *cause.split(), file=sys.stderr)
    sys.exit(status)
