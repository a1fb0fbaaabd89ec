"""`ratoon demo`"""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ratoon_cli import overrides, processes
from ratoon_cli.commands.run import describe_score
from ratoon_cli.commands.services import LISTENING
from ratoon_cli.scratch import SYNTHETIC_NOTE, cast_photos, scratch_home
from ratoon_cli.terminal import AsJson, print_json, print_table, progress
from ratoon_edge.errors import RatoonError

if TYPE_CHECKING:
    from ratoon.stores import Stores

app = typer.Typer()


@app.command()
def demo(
    photos: Annotated[
        Path | None, typer.Argument(help="Class folders, or a table of counts. Default: synthetic plants.")
    ] = None,
    task: Annotated[Literal["classify", "count"] | None, typer.Option(help="Default: by what PHOTOS holds.")] = None,
    devices: Annotated[int, typer.Option(min=1, max=500, help="Simulated devices.")] = 8,
    seed: Annotated[int, typer.Option(help="For the division of the photos, and for the links.")] = 42,
    setting: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A project setting.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole loop in a scratch home, with a simulated fleet and curator."""
    from ratoon.stores import Stores
    from ratoon.survey import holds_counts

    settings = [f"task={task or ('count' if photos and holds_counts(photos) else 'classify')}", *(setting or [])]
    with scratch_home() as scratch, Stores() as stores, _server(scratch / "server.log") as url:
        report = play(stores, url, "demo", photos, settings, devices=devices, updates=4, seed=seed)
    if as_json:
        print_json(report)
    else:
        print_report(report)
    if report["stored"] != report["captured"] or report["devices_current"] != report["devices"]:
        raise RatoonError("the demo ended with observations missing or devices behind")


def play(
    stores: "Stores",
    url: str,
    name: str,
    photos: Path | None,
    settings: list[str],
    *,
    devices: int,
    updates: int,
    seed: int,
) -> dict[str, Any]:
    from ratoon_sim.demo import Demo

    with tempfile.TemporaryDirectory(prefix="ratoon-fleet-") as scratch, progress() as show:
        changes = overrides.parse(settings)
        divided = cast_photos(photos, Path(scratch), seed, show, changes.get("task") == "count")
        loop = Demo(stores, url, name, divided, lambda stage, done: show(stage, done, len(divided.stream)))
        report = loop.run(Path(scratch), devices, updates, seed, changes)
    return {"synthetic": photos is None, **report}


def print_report(report: dict[str, Any]) -> None:
    causes = {"manual": f"the import of {report['imported']} photos", "increment": "verification"}
    print_table(
        ["version", f"on {report['unseen']} unseen photos", "size", "started by"],
        [
            (
                one["version"],
                describe_score(one["top1"], one.get("mse")),
                f"{one['size'] / 1e6:.1f} MB",
                causes.get(one["trigger"], "the gate"),
            )
            for one in report["releases"]
        ],
    )
    moved = ", ".join(f"{count / 1e6:.1f} MB {kind.replace('_', ' by ')}" for kind, count in report["bytes"].items())
    print(f"\nCaptured {report['captured']}, stored {report['stored']}, lost {report['captured'] - report['stored']}.")
    print(f"The simulated curator relabelled {report['relabelled']}; the gate refused {report['refused']} candidates.")
    print(f"{report['devices_current']} of {report['devices']} simulated devices run the last version.")
    print(f"Moved {moved}.")
    print("Simulated link faults:", ", ".join(f"{count} {fault}" for fault, count in report["faults"].items()) + ".")
    for one in report["skipped"]:
        print(f"skipped {one['where']!r}: {one['reason']}")
    if report["synthetic"]:
        print(SYNTHETIC_NOTE)


@contextmanager
def _server(log: Path) -> Iterator[str]:
    with log.open("ab") as output, processes.child("serve", "--port", "0", output=output) as process:
        while not (found := re.search(f"{LISTENING}(\\S+)\n", log.read_text())):
            if process.poll() is not None:
                raise RatoonError(f"the demo's server did not start: {log.read_text()[-300:]}")
            time.sleep(0.05)
        yield found[1]
