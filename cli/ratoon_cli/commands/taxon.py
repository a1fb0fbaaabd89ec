"""`ratoon taxon ...`"""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from ratoon_cli.terminal import AsJson, ProjectName, print_json, print_table

app = typer.Typer(
    help="List a project's classes, mark the toxic ones, and give them display names.", no_args_is_help=True
)


@app.command("list")
def list_taxa(name: ProjectName, as_json: AsJson = False) -> None:
    """List the taxa."""
    from ratoon import projects, taxa
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        found = taxa.listed(session, projects.find(session, name)).values()
    if as_json:
        print_json([asdict(taxon) for taxon in found])
    else:
        print_table(["id", "name", "toxicity"], [(taxon.id, taxon.name, taxon.toxicity) for taxon in found])


@app.command("set")
def change(
    name: ProjectName,
    label: Annotated[str, typer.Argument(metavar="TAXON", help="Its name.")],
    toxicity: Annotated[Literal["toxic", "harmless", "unknown"] | None, typer.Option()] = None,
    display_name: Annotated[list[str] | None, typer.Option(metavar="LOCALE=NAME", help="As in vi=Sả.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record what is known of a taxon. Devices learn of it with the next release."""
    from ratoon import projects, taxa
    from ratoon.errors import checked
    from ratoon.stores import Stores

    names = {locale: text for locale, _, text in (word.partition("=") for word in display_name or [])}
    changes = checked(taxa.Changes, {"toxicity": toxicity, "names": names})
    with Stores() as stores, stores.database.write() as session:
        taxon = taxa.change(session, projects.find(session, name), label, changes)
    if as_json:
        print_json(asdict(taxon))
    else:
        print(
            f"{taxon.name}: toxicity {taxon.toxicity}",
            *(f"{code}: {text}" for code, text in taxon.names.items()),
            sep="; ",
        )
