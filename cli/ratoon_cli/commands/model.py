"""Commands that adopt, fetch and run models."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ratoon_cli.terminal import AsJson, NewTaxa, ProjectName, note, print_json, progress, report
from ratoon_edge.errors import PhotoError, RatoonError

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from ratoon.tables import Job, Project
    from ratoon_edge.answers import Answer

app = typer.Typer()
files = typer.Typer(help="Adopt a model, or get a release's file, card and provenance.", no_args_is_help=True)

SAYINGS = {
    "species": "{}",
    "genus": "one of the genus {}",
    "family": "one of the family {}",
    "unsure": "not sure",
    "unknown": "not a plant I know",
}

Version = Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="Default: the current release.")]


@files.command("import")
def adopt(
    name: ProjectName,
    model_file: Annotated[Path, typer.Argument(metavar="FILE.tflite")],
    labels: Annotated[Path | None, typer.Option(help="One label a line. Default: those inside the file.")] = None,
    normalisation: Annotated[
        Literal["-1..1", "0..1", "0..255", "imagenet"] | None,
        typer.Option(help="How a float model expects its pixels, if its metadata does not say."),
    ] = None,
    new_taxa: NewTaxa = False,
    as_json: AsJson = False,
) -> None:
    """Adopt an existing classifier as version 1, which later candidates have to match."""
    from ratoon import jobs, label_file
    from ratoon.stores import Stores
    from ratoon_trainer.execution import do_now

    model = model_file.read_bytes()
    request = {"labels": label_file.read(model, labels), "normalisation": normalisation, "new_taxa": new_taxa}

    def queue(session: "Session", project: "Project") -> "Job":
        file = stores.models(name).put(model)
        return jobs.queue(session, project, "adopt", stores.clock(), "manual", file=file, **request)

    with Stores() as stores, progress() as show:
        result = do_now(stores, name, queue, show)
    if as_json:
        print_json(result)
    else:
        score = "" if result["top1"] is None else f"; top-1 {result['top1']:.1%} on the holdout"
        print(f"Adopted as version 1, with {result['classes']} classes{score}.")
        if new := result["new_labels"]:
            print(f"{len(new)} labels match no class of the project yet, such as {new[0]!r}.")


@files.command()
def export(
    name: ProjectName,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The .tflite file to write.")],
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Write a release's .tflite file."""
    from ratoon import projects, publishing, releases
    from ratoon.stores import Stores

    with Stores() as stores:
        publishing.catch_up(stores, name)
        with stores.database.read() as session:
            release = releases.find(session, projects.find(session, name), version)
        output.write_bytes(stores.models(name).get(release.sha256))
    if as_json:
        print_json({"version": release.version, "file": str(output), "sha256": release.sha256, "size": release.size})
    else:
        print(f"Wrote version {release.version} to {output} ({release.size / 1e6:.1f} MB).")


@files.command()
def provenance(name: ProjectName, version: Version = None, as_json: AsJson = True) -> None:
    """Print, as JSON, the observations, settings and code that made a release."""
    import gzip
    import json

    from ratoon import projects, releases
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        release = releases.find(session, projects.find(session, name), version)
        record = json.loads(gzip.decompress(stores.models(name).get(release.provenance)))
    print_json({"version": release.version, **record})


@files.command()
def card(name: ProjectName, version: Version = None, as_json: AsJson = False) -> None:
    """Print a release's model card, in Markdown."""
    from ratoon import model_card, projects, releases
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
        found = model_card.read(stores, name, releases.find(session, projects.find(session, name), version))
    report(found, model_card.markdown(found), as_json)


@app.command()
def identify(
    model_file: Annotated[Path, typer.Argument(metavar="FILE.tflite")],
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO...")],
    together: Annotated[bool, typer.Option("--together", help="The photos, up to five, are of one plant.")] = False,
    locale: Annotated[str | None, typer.Option(help="The language of names, such as vi.")] = None,
    top: Annotated[int | None, typer.Option(min=1, help="This many candidates, instead of the shortlist.")] = None,
    depth: Annotated[list[Path] | None, typer.Option(help="For a count: a depth picture for each photo.")] = None,
    thermal: Annotated[list[Path] | None, typer.Option(help="For a count: a thermal picture for each photo.")] = None,
    as_json: AsJson = False,
) -> None:
    """Name the plant in each photo, or count its leaves, offline, as a device would."""
    from ratoon_edge import media
    from ratoon_edge.answers import Answer, Count
    from ratoon_edge.model import Model

    model = Model(model_file.read_bytes())
    extras = {role: paths for role, paths in zip(media.MODALITIES, (depth, thermal), strict=True) if paths}
    for role, paths in extras.items():
        if len(paths) != len(photos):
            raise RatoonError(f"there are {len(photos)} photos and {len(paths)} --{role} pictures; give one for each")
        if role not in model.modalities:
            note(f"This model does not read {role} pictures.")
    answers: list[tuple[str, Answer | Count]] = []
    for plant in [range(len(photos))] if together else [range(n, n + 1) for n in range(len(photos))]:
        where = ", ".join(str(photos[n]) for n in plant)
        try:
            views = [
                media.checked(photos[n].read_bytes(), **{role: paths[n].read_bytes() for role, paths in extras.items()})
                for n in plant
            ]
            answers.append(
                (where, model.count(*views) if model.counts else model.identify(*views, locale=locale, top=top))
            )
        except PhotoError as error:
            raise RatoonError(f"{where}: {error}") from error
    if as_json:
        print_json([{"photo": where, **asdict(found)} for where, found in answers])
        return
    for where, found in answers:
        if isinstance(found, Count):
            print(f"{where}: {found.count} leaves ({found.estimate:.1f})")
        else:
            _print_answer(where, found, bool(top))
    if not model.counts:
        print("Never eat or use a plant on this answer alone.")


def _print_answer(where: str, found: "Answer", always_lists: bool) -> None:
    print(f"{where}: {SAYINGS[found.kind].format(found.name)}")
    for one in found.candidates if found.kind != "unknown" or always_lists else []:
        print(f"  {one.score:6.1%}  {one.name}" + (f" ({one.label})" if one.name != one.label else ""))
    for toxic in found.toxic_warnings:
        alike = f" and is taken for {toxic.look_alike}" if toxic.look_alike else ""
        print(f"  WARNING: this could be {toxic.name}, which is toxic{alike}")
