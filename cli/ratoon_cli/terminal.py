"""What commands print. Results go to stdout, and progress to stderr."""

import getpass
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
ProjectName = Annotated[str, typer.Argument(metavar="NAME", help="The project.")]

# Where stderr is a file or a pipe, progress is a line at most this often.
LOG_SECONDS = 3.0
SHOWN = 30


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
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(str(cell) for cell in row))
    # Without markup, users' text stays text.
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(table)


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
