"""Commands that make, fetch and run models."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ratoon_cli import overrides
from ratoon_cli.terminal import AsJson, ProjectName, print_json, progress
from ratoon_edge.errors import PhotoError, RatoonError

app = typer.Typer()
files = typer.Typer(help="Get a release's file, or the record of what made it.", no_args_is_help=True)

Version = Annotated[int | None, typer.Option(min=1, max=2**31 - 1, help="Default: the current release.")]


@app.command(context_settings=overrides.TAKES_SETTINGS)
def train(
    context: typer.Context,
    name: ProjectName,
    strategy: Annotated[str | None, typer.Option(help="For this run only, as is any other setting.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run now on all that is verified, and wait. A candidate that passes the gate is released."""
    from ratoon.stores import Stores
    from ratoon_trainer.execution import train_now

    changes = overrides.parse(context.args) | ({"strategy": strategy} if strategy else {})
    with Stores() as stores, progress() as show:
        result = train_now(stores, name, changes, show)
    if result["gate"] is None:
        raise RatoonError("; ".join(result["reasons"]))
    if as_json:
        print_json(result)
    else:
        print(describe_result(result))


def describe_result(result: dict[str, Any]) -> str:
    if result["released"]:
        gate = result["gate"]
        return f"released version {result['version']}: top-1 {gate['top1']:.1%} on {gate['photos']} holdout photos"
    return f"{'refused' if result['gate'] else 'skipped'}: {'; '.join(result['reasons'])}"


@files.command()
def export(
    name: ProjectName,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The .tflite file to write.")],
    version: Version = None,
    as_json: AsJson = False,
) -> None:
    """Write a release's .tflite file."""
    from ratoon import projects, releases
    from ratoon.stores import Stores

    with Stores() as stores, stores.database.read() as session:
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


@app.command()
def identify(
    model_file: Annotated[Path, typer.Argument(metavar="FILE.tflite")],
    photos: Annotated[list[Path], typer.Argument(metavar="PHOTO...")],
    top: Annotated[int, typer.Option(min=1, help="Candidates for each photo.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Name the plant in each photo, offline, as a device would."""
    from ratoon_edge.model import Model

    model = Model(model_file.read_bytes())
    answers = []
    for photo in photos:
        try:
            answers.append((photo, model.identify(photo.read_bytes(), top=top)))
        except PhotoError as error:
            raise RatoonError(f"{photo}: {error}") from error
    if as_json:
        print_json([{"photo": str(photo), "candidates": [asdict(one) for one in found]} for photo, found in answers])
    else:
        for photo, found in answers:
            print(photo, *(f"  {one.score:6.1%}  {one.label}" for one in found), sep="\n")
