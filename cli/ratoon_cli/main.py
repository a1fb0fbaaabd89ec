"""Puts the commands together, and turns a failure into one line and a non-zero exit."""

import sys

import typer

from ratoon_cli.commands import data, demo, model, project, services, status, token
from ratoon_edge.errors import RatoonError

app = typer.Typer(
    help="Ratoon keeps an on-device plant model improving from its users' photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (demo, services, data, model, status):
    app.add_typer(commands.app)
app.add_typer(project.app, name="project")
app.add_typer(token.app, name="token")
app.add_typer(model.files, name="model")


def main() -> None:
    try:
        app(prog_name="ratoon")
    except (RatoonError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        sys.exit(1)
