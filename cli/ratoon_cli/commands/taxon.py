"""`ratoon taxon ...`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from ratoon_cli.terminal import AsJson, ProjectName, print_json, print_list, print_table, report

app = typer.Typer(help="List, describe, rename and merge taxa.", no_args_is_help=True)

Label = Annotated[str, typer.Argument(metavar="TAXON", help="Its name, or a synonym.")]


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
        print_table(
            ["id", "name", "toxicity"],
            [(taxon.id, taxon.name, taxon.toxicity) for taxon in found if not taxon.merged_into],
        )


@app.command("set")
def change(
    name: ProjectName,
    label: Label,
    rename: Annotated[str | None, typer.Option(help="The old name becomes a synonym.")] = None,
    toxicity: Annotated[Literal["toxic", "harmless", "unknown"] | None, typer.Option()] = None,
    display_name: Annotated[list[str] | None, typer.Option(metavar="LOCALE=NAME", help="As in vi=Sả.")] = None,
    synonym: Annotated[list[str] | None, typer.Option(help="All its synonyms, one option each.")] = None,
    look_alike: Annotated[list[str] | None, typer.Option(help="All that it is taken for, one option each.")] = None,
    genus: str | None = None,
    family: str | None = None,
    gbif_key: int | None = None,
    sensitive: Annotated[bool | None, typer.Option(help="Whether where it grows should be kept quiet.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record what is known of a taxon. An empty `--synonym ""` or `--look-alike ""` clears that list."""
    from ratoon import projects, publishing, taxon_edits
    from ratoon.errors import checked
    from ratoon.stores import Stores

    given = {"rename": rename, "toxicity": toxicity, "genus": genus, "family": family, "gbif_key": gbif_key}
    names = {locale: text for locale, _, text in (word.partition("=") for word in display_name or [])}
    lists = {
        key: list(filter(None, words)) for key, words in (("synonyms", synonym), ("look_alikes", look_alike)) if words
    }
    changes = checked(taxon_edits.Changes, {**given, **lists, "names": names, "sensitive": sensitive})
    with Stores() as stores:
        with stores.database.write() as session:
            taxon = taxon_edits.change(session, projects.find(session, name, lock=True), label, changes, stores.clock())
        publishing.catch_up(stores, name)
    report(asdict(taxon), f"Changed {taxon.name}.", as_json)


@app.command()
def merge(
    name: ProjectName,
    label: Label,
    into: Annotated[str, typer.Argument(help="The one that stays.")],
    as_json: AsJson = False,
) -> None:
    """Make two taxa one. The first one's names become synonyms."""
    from ratoon import projects, publishing, taxon_edits
    from ratoon.stores import Stores

    with Stores() as stores:
        with stores.database.write() as session:
            taxon = taxon_edits.merge(session, projects.find(session, name, lock=True), label, into, stores.clock())
        publishing.catch_up(stores, name)
    report(asdict(taxon), f"Merged into {taxon.name}.", as_json)


@app.command()
def toxic(
    name: ProjectName, file: Annotated[Path, typer.Argument(help="One name a line.")], as_json: AsJson = False
) -> None:
    """Load the list of toxic species, genera and families, without which nothing is accepted automatically."""
    from ratoon import label_file, projects, publishing, taxon_edits
    from ratoon.stores import Stores

    names = label_file.lines(file.read_bytes())
    with Stores() as stores:
        with stores.database.write() as session:
            loaded = taxon_edits.load_toxic(session, projects.find(session, name, lock=True), names, stores.clock())
        publishing.catch_up(stores, name)
    if as_json:
        print_json({**loaded.model_dump(), "toxic": len(names)})
        return
    print_unreached(loaded.unreached)
    wider = {listed: classes for listed, classes in loaded.classes.items() if classes != [listed]}
    print_list("Taken to mean", [f"{listed!r}: {', '.join(map(repr, classes))}" for listed, classes in wider.items()])
    marked = {marked for classes in loaded.classes.values() for marked in classes}
    print(f"{len(loaded.classes)} of the {len(names)} names reach a class; {len(marked)} classes are toxic by them.")


def print_unreached(names: list[str]) -> None:
    title = "These toxic names reach NO class; check their spelling if you have photos of them"
    print_list(title, [repr(name) for name in names])
