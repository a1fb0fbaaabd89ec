"""`ratoon project ...`"""

from typing import Annotated

import typer

from ratoon_cli import overrides
from ratoon_cli.terminal import AsJson, ProjectName, print_json, print_table
from ratoon_edge.errors import RatoonError

app = typer.Typer(help="Create projects, and read and change their settings.", no_args_is_help=True)


@app.command(context_settings=overrides.TAKES_SETTINGS)
def create(
    context: typer.Context,
    name: ProjectName,
    task: Annotated[str | None, typer.Option(help="classify, or count for leaf counts.")] = None,
    strategy: Annotated[str | None, typer.Option(help="How a run learns.")] = None,
    k: Annotated[int | None, typer.Option(help="Every K-th increment starts a run.")] = None,
    increment_size: Annotated[int | None, typer.Option(help="Verified observations in an increment.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create a project. Every other setting is an option too; `project show` lists them."""
    from ratoon import projects, publishing
    from ratoon.stores import Stores

    named = {"task": task, "strategy": strategy, "k": k, "increment_size": increment_size}
    changes = {key: value for key, value in named.items() if value is not None} | overrides.parse(context.args)
    with Stores() as stores, stores.database.write() as session:
        project = projects.create(session, name, changes, stores.clock())
        publishing.sign_if_possible(stores, session, project)
    if as_json:
        print_json(projects.describe(project))
    else:
        print(f"Created {name}. Next: `ratoon import {name} PHOTOS`, or `ratoon token create {name} --role device`.")


@app.command()
def show(name: ProjectName, as_json: AsJson = False) -> None:
    """Show every setting."""
    from ratoon import projects
    from ratoon.settings import Settings
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        described = projects.describe(projects.find(session, name))
    if as_json:
        print_json(described)
    else:
        rows = [(key, described[key], field.description) for key, field in Settings.model_fields.items()]
        print_table(["setting", "value", "meaning"], rows)


@app.command("set", context_settings=overrides.TAKES_SETTINGS)
def change(context: typer.Context, name: ProjectName, as_json: AsJson = False) -> None:
    """Change settings, as `--increment-size 50` or `increment_size=50`. `none` unsets one."""
    from ratoon import projects
    from ratoon.stores import Stores

    if not (changes := overrides.parse(context.args)):
        raise RatoonError(f"name a setting, as in `ratoon project set {name} --k 3`")
    with Stores() as stores, stores.database.write() as session:
        before = projects.describe(projects.find(session, name, lock=True))
        described = projects.describe(projects.change(session, name, changes, stores.clock()))
    if as_json:
        print_json(described)
    else:
        # A preset, or a task, changes settings that were not named.
        rows = [(key, value) for key, value in described.items() if key in changes or value != before[key]]
        print_table(["setting", "value"], rows)


@app.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List the projects."""
    from ratoon import projects
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        names = projects.names(session)
    if as_json:
        print_json(names)
    else:
        print("\n".join(names) or "There is no project yet; `ratoon project create NAME` makes one.")
