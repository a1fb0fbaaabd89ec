"""Stops a job's process at a chosen point, for a test to kill or to wake. Python imports this by its name.

The file that TRAP names holds a pattern. The first job that does something that matches takes the file away,
leaves its process id beside it, and stops.
"""

import os
import re
import signal
import sys
from pathlib import Path

WATCHED = ("open", "import", "tempfile.mkstemp", "http.client.send")


def watch(event, arguments):
    if event in WATCHED and arguments[0] != str(TRAP) and not str(arguments[0]).endswith(".pyc"):
        subject = arguments[1][:300] if event == "http.client.send" else arguments[0]
        try:
            if not re.search(TRAP.read_text(), f"{event} {subject}"):
                return
            TRAP.unlink()
        except FileNotFoundError:
            return
        TRAP.with_suffix(f".{os.getpid()}").touch()
        os.kill(os.getpid(), signal.SIGSTOP)


if "ratoon_trainer.job" in sys.orig_argv:
    TRAP = Path(os.environ["TRAP"])
    sys.addaudithook(watch)
