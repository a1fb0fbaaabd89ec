"""Runs the gateway under uvicorn."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from ratoon.stores import Stores
from ratoon_gateway.app import create_app
from ratoon_gateway.forwarding import LOOPBACK, Forwarded, Proxies
from ratoon_gateway.limits import BoundedHead
from ratoon_gateway.shortcut import Shortcut


def server(stores: Stores) -> uvicorn.Server:
    proxies = Proxies.parse(os.environ.get("FORWARDED_ALLOW_IPS", LOOPBACK))
    # The app writes Date itself, from the stores' clock, since devices go by it.
    options = uvicorn.Config(
        Forwarded(Shortcut(create_app(stores)), proxies),
        # With `*`, uvicorn would take the first address of X-Forwarded-For, which the caller wrote.
        proxy_headers=False,
        http=BoundedHead,
        ws="none",
        server_header=False,
        log_config=None,
        access_log=False,
        date_header=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(options)


@contextmanager
def serving(stores: Stores) -> Iterator[str]:
    """On a thread and a free loopback port, sharing the caller's clock. Yields the URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = server(stores)
        thread = threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            running.should_exit = True
            thread.join()
