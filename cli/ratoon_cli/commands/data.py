"""`ratoon import` and `ratoon export`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ratoon_cli.commands.taxon import print_unreached
from ratoon_cli.terminal import AsJson, NewTaxa, ProjectName, print_json, print_list, progress

if TYPE_CHECKING:
    from ratoon.importing.report import Report

app = typer.Typer()


@app.command("import")
def import_photos(
    name: ProjectName,
    path: Annotated[Path, typer.Argument(help="Class folders, a CSV or TSV table, a Darwin Core Archive, or a zip.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen; fetch and change nothing.")
    ] = False,
    unverified: Annotated[bool, typer.Option("--unverified", help="Send the photos to the review queue.")] = False,
    date_order: Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="How to read 03/04/2026.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=TITLE", help="The column for a field, as in label=Disease.")
    ] = None,
    locale: Annotated[str, typer.Option(help="The language of a column of common names.")] = "en",
    rate: Annotated[float, typer.Option(min=0.01, max=10_000, help="Requests a second to each host.")] = 2.0,
    allow_private_urls: Annotated[
        bool, typer.Option("--allow-private-urls", help="Also fetch from this machine and its private networks.")
    ] = False,
    new_taxa: NewTaxa = False,
    as_json: AsJson = False,
) -> None:
    """Add your own photos as verified observations, or a checklist of taxa. Safe to run again."""
    from ratoon import projects
    from ratoon.importing import importer, sources
    from ratoon.stores import Stores

    chosen = {field.strip(): title for field, _, title in (word.partition("=") for word in column or [])}
    options = importer.Options(
        unverified=unverified, dry_run=dry_run, rate=rate, allow_private_urls=allow_private_urls, new_taxa=new_taxa
    )
    with Stores() as stores, progress() as show:
        with stores.database.read() as session:
            counts = projects.find(session, name).settings.counts
        with sources.opened(path, sources.Reading(date_order, chosen, locale, counts)) as source:
            report = importer.run(stores, name, source, options, show)
    if as_json:
        print_json(asdict(report) | {"dry_run": dry_run})
        return
    _print_findings(report)
    what = f"{report.imported} photos" + f" ({report.unverified} for review)" * bool(report.unverified)
    what += f" and {report.taxa} taxa" * bool(report.taxa)
    rest = f"{report.duplicates} were there already; {len(report.skipped)} skipped"
    print(f"{'Would import' if dry_run else 'Imported'} {what}; {rest}.")
    if report.imported > report.unverified and not dry_run:
        print(f"`ratoon train {name}` trains on them now.")


def _print_findings(report: "Report") -> None:
    print_unreached(report.unreached)
    print_list(
        "Taken to be doubtful spellings; correct them, or give --new-taxa if they are other plants",
        [f"{label!r} is nearly {name!r}" for label, name in report.similar.items()],
    )
    if report.columns:
        print("Columns:", ", ".join(f"{field}={title!r}" for field, title in report.columns.items()))
    if report.ignored_columns:
        print("Columns not read:", ", ".join(map(repr, report.ignored_columns)))
    print_list(
        "Matched to a taxon of another name", [f"{label!r} is {name!r}" for label, name in report.matched.items()]
    )
    print_list(
        "Not known to the project",
        [
            repr(one.label)
            + f", {one.photos} photos" * bool(one.photos)
            + (f"; is it {one.like!r}?" if one.like else "")
            for one in sorted(report.unmatched, key=lambda one: not one.like)
        ],
    )
    print_list(
        "Too small to train", [f"{one.label!r}, {one.training_photos} training photos" for one in report.too_small]
    )
    print_list("Skipped", [f"{one.where!r}: {one.reason}" for one in report.skipped])


@app.command()
def export(
    name: ProjectName,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder, or a .zip file.")],
    form: Annotated[
        Literal["folders", "dwca"],
        typer.Option("--format", help="Class folders with a CSV, or a Darwin Core Archive."),
    ] = "folders",
    pending: Annotated[bool, typer.Option("--pending", help="Also the photos that await review.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write out the verified observations and the taxa. Records of sensitive taxa do not tell where they grow."""
    from ratoon.exporting import credits, exporter
    from ratoon.stores import Stores

    with Stores() as stores, progress() as show:
        report = exporter.run(stores, name, output.absolute(), form, pending, show)
    if as_json:
        print_json(asdict(report))
        return
    print_list("Skipped", [f"{one.where}: {one.reason}" for one in report.skipped])
    rest = f"{report.obscured} positions obscured; {report.excluded} left out for their licence"
    print(f"Wrote {report.exported} photos to {output}; {rest}.")
    if report.sensitive:
        print(f"{report.sensitive} records of sensitive taxa have no time or credit; keep {credits.FILE} with them.")
