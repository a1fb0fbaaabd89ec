"""What commands print. Results go to stdout, and progress to stderr."""

import getpass
import json
import os
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ProjectName = Annotated[str, typer.Argument(metavar="NAME", help="The project.")]
NewTaxa = Annotated[
    bool, typer.Option("--new-taxa", help="Labels that are nearly names of the project's taxa are other plants.")
]

# Where stderr is a file or a pipe, progress is a line at most this often.
LOG_SECONDS = 3.0
SHOWN = 30
LEAST_WRAPPED = 20
# What a terminal would obey: control characters, and those that turn the direction of writing.
STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def report(document: object, text: str, as_json: bool) -> None:
    print(json.dumps(document, indent=2) if as_json else text)


def user() -> str:
    """Who is giving a command, for the record."""
    try:
        return f"user {getpass.getuser()}"
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def note(text: str) -> None:
    print(text, file=sys.stderr)


def print_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        more = [f"and {len(lines) - SHOWN} more, which --json lists"] * (len(lines) > SHOWN)
        print(f"{title}:", *(f"  {line}" for line in (*lines[:SHOWN], *more)), sep="\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line for each row, except that on a terminal a long last column is wrapped."""
    from rich.cells import cell_len, set_cell_size

    lines = [[STEERING.sub("?", " ".join(str(cell).split())) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)][:-1]
    room = shutil.get_terminal_size().columns - sum(widths) if sys.stdout.isatty() else 0
    for *cells, last in lines:
        if len(last) > room >= LEAST_WRAPPED:
            last = f"\n{' ' * sum(widths)}".join(textwrap.wrap(last, room))
        print(("".join(map(set_cell_size, cells, widths)) + last).rstrip())


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields `show(stage, done, total)`. Meanwhile, whatever a library prints goes to stderr."""
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    live = sys.stderr.isatty()
    logged = 0.0
    with (
        redirect_stdout(sys.stderr),
        bars.Progress(*columns, console=Console(stderr=True), transient=True, disable=not live) as bar,
    ):
        task = bar.add_task("starting", total=None)

        def show(stage: str, done: int, total: int) -> None:
            nonlocal logged
            if total != bar.tasks[task].total or done < bar.tasks[task].completed:
                bar.reset(task)  # The pace of one count says nothing of the next.
            bar.update(task, description=stage, completed=done, total=total)
            if not live and time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                left = bar.tasks[task].time_remaining
                note(f"{stage}, {done / max(total, 1):.0%}" + (f", about {left:.0f} s left" if left else ""))

        yield show
