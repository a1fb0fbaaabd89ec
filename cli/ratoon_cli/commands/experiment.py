"""`ratoon experiment`"""

import shutil
from pathlib import Path
from typing import Annotated, Literal

import typer

from ratoon_cli import overrides
from ratoon_cli.terminal import AsJson, note, print_json, print_table, progress
from ratoon_edge.errors import RatoonError

app = typer.Typer()

CONVERGED_EPOCHS = 40
STRATEGIES = {"classify": "auto,naive,replay,lwf", "count": "auto,naive,replay,mclc"}
BUFFERED = ("replay", "expand", "mclc", "derpp", "gem", "agem")


@app.command()
def experiment(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Class folders, or folders with a table of counts. Several are tasks, in order."
        ),
    ],
    task: Annotated[
        Literal["classify", "count"] | None, typer.Option(help="Default: by what the first PATH holds.")
    ] = None,
    order: Annotated[
        Literal["crop", "time", "mixed"], typer.Option(help="Counts: PATH by PATH, domain by domain, or shuffled.")
    ] = "crop",
    buffers: Annotated[
        str | None, typer.Option(help="Sizes to compare for each strategy with a buffer, as in 30,40,50,80.")
    ] = None,
    tasks: Annotated[
        int | None, typer.Option(min=2, max=1000, help="Cut one PATH's classes into this many tasks.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(help="Strategies, with commas between. `replay:replay_per_class=5` changes one alone.")
    ] = None,
    k: Annotated[str, typer.Option(help="Update at every K-th increment. Several, as in 1,2,5, are compared.")] = "2",
    seeds: Annotated[str, typer.Option(help="As in 42,123,456.")] = "42",
    base_photos: Annotated[int, typer.Option(min=1, help="Of each class.")] = 20,
    evaluation_photos: Annotated[int, typer.Option(min=1, help="Of each class.")] = 5,
    increments: Annotated[int, typer.Option(min=0, help="At most.")] = 9,
    increment_photos: Annotated[int, typer.Option(min=1, help="Of each class, in each increment.")] = 10,
    cumulative: Annotated[
        bool,
        typer.Option("--cumulative", help="The paper's strategies train on all increments since their last update."),
    ] = False,
    converged_base: Annotated[
        bool, typer.Option("--converged-base", help="Train their base for up to 40 epochs, stopping on training loss.")
    ] = False,
    full_data: Annotated[
        bool, typer.Option("--full-data", help="Add `joint`: one model trained on all photos at once.")
    ] = False,
    setting: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="For every strategy.")
    ] = None,
    processes: Annotated[int, typer.Option(min=1, help="Strategies to run at once; they share the threads.")] = 1,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: a folder in RATOON_HOME.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare strategies on your photos, as they gain photos or whole tasks. Run it again to resume."""
    from ratoon.config import load_config
    from ratoon.objects import sha256
    from ratoon.survey import holds_counts
    from ratoon_trainer.experiment import report, runner, summary
    from ratoon_trainer.experiment.domains import Domains
    from ratoon_trainer.experiment.protocol import Protocol
    from ratoon_trainer.experiment.tasks import Tasks

    config = load_config()
    task = task or ("count" if holds_counts(paths[0]) else "classify")
    names = list(
        dict.fromkeys([name.strip() for name in (strategy or STRATEGIES[task]).split(",")] + [runner.JOINT] * full_data)
    )
    sizes = [f":buffer_size={size}" for size in overrides.numbers("--buffers", buffers)] if buffers else [""]
    names = [name + size for name in names for size in (sizes if name.partition(":")[0] in BUFFERED else [""])]
    shared: dict[str, object] = {"data_policy": "since_release"} if cumulative else {}
    shared |= {"base_epochs": CONVERGED_EPOCHS, "base_stops_on": "training"} if converged_base else {}
    shared |= overrides.parse(setting or [])
    schedule: runner.Schedule = Protocol(
        base_photos=base_photos,
        evaluation_photos=evaluation_photos,
        increments=increments,
        increment_photos=increment_photos,
    )
    paths = [path.resolve() for path in paths]
    if tasks and len(paths) > 1:
        raise RatoonError(
            "--tasks cuts one PATH into tasks, and several PATHs are tasks already; give one or the other"
        )
    if task == "count":
        if tasks:
            raise RatoonError("--tasks deals out classes; the tasks of counts are the PATHs, and their domains")
        schedule = Domains([(path if path.is_dir() else path.parent).name for path in paths], order)
    elif tasks or len(paths) > 1:
        schedule = (
            Tasks([f"task {n + 1}" for n in range(tasks)], are_cut=True)
            if tasks
            else Tasks([one.name for one in paths])
        )
    asked = sha256(repr((paths, names, k, seeds, schedule, shared)).encode())[:8]
    folder = output or config.home / "experiments" / f"{paths[0].name}-{asked}"
    steps = folder / f".steps-{asked}"
    with progress() as show:
        found = runner.run(
            paths,
            names,
            ks=overrides.numbers("--k", k),
            seeds=overrides.numbers("--seeds", seeds),
            schedule=schedule,
            shared=shared,
            folder=steps,
            processes=processes,
            threads=max(config.threads // processes, 1),
            progress=show,
        )
    report.save(found, folder)
    shutil.rmtree(steps)
    for label, photos in found["left_out"].items():
        note(f"left out {label!r}: only {photos} photos")
    if skipped := found["skipped"]:
        note(f"skipped {len(skipped)}, which the report lists, such as {skipped[0]['where']!r}: {skipped[0]['reason']}")
    if task == "count":
        note(f"The tasks, in order: {'; '.join(found['tasks'])}")
    note(f"Wrote results.json and report.html in {folder}")
    if as_json:
        print_json(found | {"report": str(folder / "report.html")})
        return
    if task == "count":
        print_table(["strategy", "AMSE", "BWT", "FWT", "MAE", "exact, %", "CPU s"], summary.count_table(found))
        return
    shares = {"mean_accuracy": "mean over tasks"} if found["tasks"] else {"base": "base top-1"}
    shares |= {"final": "final top-1", "mean_forgetting": "mean forgetting", "final_forgetting": "final forgetting"}
    print_table(
        ["strategy", "K", *shares.values(), "base CPU s", "update CPU s"],
        [
            [row["strategy"], row["k"]]
            + [summary.describe(row[figure]) for figure in shares]
            + [f"{row[figure]['mean']:.1f}" for figure in ("base_cpu_s", "update_cpu_s")]
            for row in found["summary"]
        ],
    )
