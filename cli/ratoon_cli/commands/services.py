"""Commands that run until they are stopped."""

import gc
import signal
import socket
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ratoon_cli import processes
from ratoon_cli.terminal import note
from ratoon_edge.errors import RatoonError

if TYPE_CHECKING:
    from ratoon.stores import Stores

app = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on. Put HTTPS in front of any but loopback.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")]
LISTENING = "Ratoon is listening on "


@app.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the gateway, a worker and the sweep."""
    _listen(host, port, processes.supervised("worker"))


@app.command()
def gateway(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the HTTP service alone."""
    _listen(host, port, nullcontext())


@app.command()
def worker(
    sweep: Annotated[bool, typer.Option(help="Also run the sweep.")] = True,
    lanes: Annotated[str, typer.Option(help="The kinds of job to take, as in deep,share. Default: all.")] = "",
) -> None:
    """Run a Celery worker, which trains, gates and publishes."""
    from ratoon.tables import Lane
    from ratoon_trainer.worker import work

    names = [name.strip() for name in lanes.split(",")] if lanes else list(Lane)
    for name in set(names) - set(Lane):
        raise RatoonError(f"there is no lane {name!r}; the lanes are {', '.join(Lane)}")
    with _start() as stores:
        if sweep:
            threading.Thread(target=_sweep, args=[stores], daemon=True).start()
        work(stores, set(map(Lane, names)))


@app.command()
def sweep() -> None:
    """Run the sweep alone. It seals aged increments and finds work whose message was lost."""
    with _start() as stores:
        _sweep(stores)


@app.command()
def migrate() -> None:
    """Bring the database up to date and create the bucket. Other commands do so too, when they must."""
    with _start() as stores:
        stores.objects.check()
    note("The stores are ready.")


def _start() -> "Stores":
    from ratoon import logs
    from ratoon.stores import Stores

    logs.configure()
    # An exit, unlike the default, unwinds the stack and so stops child processes.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    processes.exit_with_parent()
    return Stores()


def _sweep(stores: "Stores") -> None:
    from ratoon import broker
    from ratoon.sweep import sweep_forever

    sweep_forever(stores, partial(broker.wake, broker.celery_app(stores.config)))


def _listen(host: str, port: int, beside: AbstractContextManager[None]) -> None:
    from ratoon_gateway.server import server

    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RatoonError(f"cannot listen on {host}:{port}: {error.strerror}; try another --port") from error
    with listener, _start() as stores:
        stores.objects.check()
        with beside:
            note(f"{LISTENING}http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            running = server(stores)
            # What is loaded by now stays for good, and the collector need not walk it again and again.
            gc.freeze()
            running.run([listener])
