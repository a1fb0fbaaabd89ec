"""`ratoon fleet`"""

import shutil
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ratoon_cli import overrides
from ratoon_cli.scratch import cast_photos, scratch_home
from ratoon_cli.terminal import AsJson, note, print_json, print_table, progress
from ratoon_edge.errors import RatoonError

app = typer.Typer()


@app.command()
def fleet(
    photos: Annotated[Path | None, typer.Argument(help="A folder of class folders. Default: synthetic leaves.")] = None,
    devices: Annotated[int, typer.Option(min=1, max=20_000, help="Each needs about 6 MB of scratch disk.")] = 1000,
    days: Annotated[int, typer.Option(min=15, max=3650, help="An increment arrives every 14.")] = 90,
    k: Annotated[str, typer.Option(help="The values of K to compare.")] = "1,2,5",
    profile: Annotated[str, typer.Option(help="Links, mixed evenly: rural, town, remote, cellular.")] = "rural",
    use: Annotated[float, typer.Option(min=0.01, max=1, help="The chance that an app runs on a day.")] = 0.3,
    seed: int = 42,
    setting: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A project setting.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", dir_okay=False, help="The plots.")] = Path("fleet.png"),
    as_json: AsJson = False,
) -> None:
    """Simulate a fleet through months of releases, and plot adoption, bytes and staleness."""
    from ratoon import projects, survey
    from ratoon.importing import importer
    from ratoon.stores import Stores
    from ratoon_edge.clock import system_clock
    from ratoon_gateway.server import serving
    from ratoon_sim import season, season_report
    from ratoon_sim.clock import SimulatedClock
    from ratoon_sim.link import PROFILES
    from ratoon_trainer.execution import train_now, work_until_idle

    if unknown := set(profile.split(",")) - PROFILES.keys():
        raise RatoonError(f"there is no link profile {unknown.pop()!r}; choose from {', '.join(PROFILES)}")
    if output.suffix not in (".png", ".svg", ".pdf") or not output.parent.is_dir():
        raise RatoonError(f"--output is {output}; name a .png, .svg or .pdf file in a folder that exists")
    plan, results = season.Season(devices, days, profile.split(","), use, seed), []
    clock = SimulatedClock(system_clock())
    with scratch_home() as scratch, Stores(clock=clock) as stores, serving(stores) as url, progress() as show:
        cast = cast_photos(photos, scratch, seed, show)
        for period in overrides.numbers("--k", k):
            name = f"k{period}"
            with stores.database.write() as session:
                projects.create(
                    session, name, {"strategy": "refit", "triage": False, **overrides.parse(setting or [])}, clock()
                )
                projects.change(session, name, {"increment_size": 10**9}, clock())
            importer.run(stores, name, survey.as_source(cast.base))
            if not (first := train_now(stores, name, {}, show))["released"]:
                raise RatoonError(f"the base photos gave no first release: {'; '.join(first['reasons'])}")
            with stores.database.write() as session:
                # From here on each import is one increment; the base set is not one of them.
                projects.change(session, name, {"increment_size": 1, "k": 10**6}, clock()).increments_since_run = 0
                projects.change(session, name, {"k": period}, clock())

            def report(day: int, period: int = period) -> None:
                show(f"K = {period}, day {day + 1}", day, days)

            folder = scratch / name
            work = partial(work_until_idle, stores)
            results.append(season.simulate(stores, clock, url, name, plan, cast.stream, folder, work, report))
            shutil.rmtree(folder)

    source = photos.resolve().name if photos else "synthetic photos"
    season_report.plot(results, f"{devices} simulated devices on {profile} links; models from {source}", output)
    note(f"Wrote {output}")
    if as_json:
        print_json({"synthetic": photos is None, "joules_per_mb": season.JOULES_PER_MB, "seasons": results})
        return
    sizes = ("mean_bytes", "mean_cellular_bytes", "whole_file_bytes")
    print_table(
        ["K", "releases", "MB a device", "over cellular", "MB if sent whole", "model age, days", "estimated joules"],
        [
            [one["k"], len(one["releases"]), *(f"{one[size] / 1e6:.2f}" for size in sizes)]
            + [f"{one[figure]:.1f}" for figure in ("mean_model_age_days", "estimated_joules")]
            for one in results
        ],
    )
    costs = " and ".join(f"{joules:g} J a MB by {kind}" for kind, joules in season.JOULES_PER_MB.items())
    print(f"Devices and links are simulated. Energy is an estimate, from {costs}.")
