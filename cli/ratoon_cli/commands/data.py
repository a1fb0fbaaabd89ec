"""`ratoon import`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ratoon_cli.terminal import AsJson, ProjectName, print_json, progress

app = typer.Typer()


@app.command("import")
def import_photos(
    name: ProjectName,
    path: Annotated[Path, typer.Argument(help="A folder that holds a folder of photos for each class.")],
    as_json: AsJson = False,
) -> None:
    """Add your own photos as verified observations. Safe to run again."""
    from ratoon import class_folders, imports
    from ratoon.stores import Stores

    files, skipped = class_folders.scan(path)
    with Stores() as stores, progress() as show:
        report = imports.import_files(stores, name, files, lambda done: show("importing", done, len(files)))
    report.skipped += skipped
    if as_json:
        print_json(asdict(report))
    else:
        for one in report.skipped:
            print(f"skipped {one.where!r}: {one.reason}")
        print(f"Imported {report.imported}; {report.duplicates} were there already; {len(report.skipped)} skipped.")
        if report.imported:
            print(f"`ratoon train {name}` trains on them now.")
