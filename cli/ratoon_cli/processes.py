"""Child processes that end with their parent."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO

PARENT_VARIABLE = "RATOON_EXIT_WITH_PARENT"
RESTART_SECONDS = 3.0

log = logging.getLogger(__name__)


@contextmanager
def child(
    *arguments: str, environment: Mapping[str, str] = os.environ, output: IO[bytes] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `ratoon ARGUMENTS` for the length of the block."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "ratoon_cli", *arguments],
        env={**environment, PARENT_VARIABLE: "1"},
        stdin=subprocess.PIPE,
        stdout=output or sys.stderr,
        stderr=output,
        # Ctrl-C reaches only the parent, which stops its children in order.
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()


@contextmanager
def supervised(*arguments: str) -> Iterator[None]:
    """Like `child`, but starts it again whenever it ends."""
    stop = threading.Event()

    def keep_running() -> None:
        while not stop.is_set():
            with child(*arguments) as process:
                while process.poll() is None:
                    if stop.wait(0.2):
                        return
            log.error("`ratoon %s` ended with status %s; starting it again", arguments[0], process.returncode)
            stop.wait(RESTART_SECONDS)

    thread = threading.Thread(target=keep_running)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def exit_with_parent() -> None:
    """In a child: its stdin closes however the parent ends, `kill -9` included."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    if os.environ.pop(PARENT_VARIABLE, None):
        threading.Thread(target=watch, daemon=True).start()
