"""`python killed.py FOLDER URL`: for each n, copies the device in FOLDER and kills its sync at step n.

The steps are the instants just before and just after each call that touches a file or a socket. It stops at the
first n that the sync outlives.
"""

import itertools
import os
import shutil
import sys
from pathlib import Path

import httpx

from ratoon_edge.device import Device

STEPS = {"write", "flush", "fsync", "replace", "unlink", "open", "truncate", "recv", "send", "close"}


def die_at(step):
    counter = itertools.count()

    def watch(frame, event, function):
        if event in ("c_call", "c_return") and function.__name__ in STEPS and next(counter) == step:
            os._exit(9)

    sys.setprofile(watch)


if __name__ == "__main__":
    folder, url = Path(sys.argv[1]), sys.argv[2]
    for step in itertools.count():
        copy = shutil.copytree(folder, folder.with_name(f"killed-{step}"))
        if os.fork() == 0:
            device = Device(copy, url, transport=httpx.HTTPTransport(verify=False))
            die_at(step)
            device.sync()
            os._exit(0)
        if os.wait()[1] == 0:
            break
