"""`ratoon backup`, `restore`, `check` and `clean`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ratoon_cli.terminal import AsJson, note, print_json, print_list, progress
from ratoon_edge.errors import RatoonError

if TYPE_CHECKING:
    from ratoon.stores import Stores
    from ratoon.upkeep.backups import Report

app = typer.Typer()

Chosen = Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: every project.")]


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier backup to bring up to date.")],
    as_json: AsJson = False,
) -> None:
    """Copy every project, with its photos, models and signing key. The service may go on running."""
    from ratoon.stores import Stores
    from ratoon.upkeep import backups

    with Stores() as stores, progress() as show:
        report = backups.backup(stores, folder.absolute(), show)
    _conclude(report, "Backed up", as_json)


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="A backup, or an embedded home.")],
    reuse_objects: Annotated[
        bool, typer.Option("--reuse-objects", help="The object store has later objects, and nothing else uses it.")
    ] = False,
    keep_staff: Annotated[
        bool, typer.Option("--keep-staff", help="The service was stopped before this backup, and has not run since.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fill the configured stores, which have to be empty. This also moves a home to PostgreSQL and S3.

    Revocations, erasures, rollbacks and toxic marks since the backup are made again. Where some may be unknown, every
    curator and admin loses their access.
    """
    from ratoon.stores import Stores
    from ratoon.upkeep import backups

    with Stores() as stores, progress() as show:
        report = backups.restore(stores, folder.absolute(), show, reuse_objects, keep_staff)
    note(f"The signing keys are in {stores.config.keys_folder()}, which every worker and sweep has to see.")
    note("Once the service runs on these stores, run `ratoon backup`.")
    _conclude(report, "Restored", as_json)


@app.command()
def check(
    name: Chosen = None,
    quick: Annotated[bool, typer.Option("--quick", help="Only look whether each object is there.")] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without the lost photos, however many.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Verify that every photo and model that the database names is stored, and whole."""
    from ratoon.stores import Stores
    from ratoon.upkeep import checks

    with Stores() as stores, progress() as show:
        found = [checks.check(stores, one, show, quick, accept_loss) for one in _names(stores, name)]
    problems = [f"{one.project}: {problem}" for one in found for problem in one.problems]
    if as_json:
        print_json({"ok": not problems, "projects": [asdict(one) for one in found]})
    else:
        print_list("Problems", problems)
        print(f"Checked {sum(one.photos for one in found)} photos and {sum(one.files for one in found)} other files.")
    if problems:
        raise RatoonError(f"the check found {len(problems)} problems, such as {problems[0]}")


@app.command()
def clean(
    name: Chosen = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete what nothing has needed for a week, and photos rejected `rejected_days` ago. A worker does so daily."""
    from ratoon.stores import Stores
    from ratoon.upkeep import cleanup

    with Stores() as stores, progress() as show:
        freed = {one: cleanup.clean(stores, one, show, dry_run) for one in _names(stores, name)}
    if as_json:
        print_json(freed)
        return
    for project, one in freed.items():
        what = f"{one['photos']} photos, {one['models']} model files and {one['scratch']} of scratch"
        print(f"{project}: {'would delete' if dry_run else 'deleted'} {what}, {one['bytes'] / 1e6:.1f} MB.")


def _names(stores: "Stores", name: str | None) -> list[str]:
    from ratoon import projects

    with stores.database.read() as session:
        return [name] if name else projects.names(session)


def _conclude(report: "Report", done: str, as_json: bool) -> None:
    for remark in report.notes:
        note(f"{remark}.")
    if as_json:
        print_json(asdict(report))
    else:
        print_list("Damaged, and copied anew", report.repaired)
        print_list("Missing or damaged", report.missing)
        print(f"{done} {', '.join(report.projects)}: {report.objects} objects, of which {report.copied} were new.")
    if report.missing:
        raise RatoonError(
            f"all else was copied, but {len(report.missing)} are missing or damaged, such as {report.missing[0]}"
        )
