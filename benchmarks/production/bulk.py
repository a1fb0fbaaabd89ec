"""The commands that read or write every photo, on 1,000 photos and on 10,000. Their time should grow no faster."""

import os
from contextlib import ExitStack

from benchmarks.production import timing
from benchmarks.production.stack import stack
from ratoon_sim import synthetic
from tests.harness import ratoon

SIZES = (1000, 10_000)
COMMANDS = {
    "import": "import plants {}/photos",
    "export": "export plants -o {}/export.zip",
    "check": "check",
    "backup": "backup {}/backup",
    "backup again": "backup {}/backup",
}


def main(options):
    with ExitStack() as started:
        subjects = []
        for size in SIZES:
            folder = started.enter_context(stack(options.embedded))
            synthetic.write_folder(folder / "photos", 20, size // 20)
            ratoon("project", "create", "plants")
            subjects.append((folder, dict(os.environ)))
        calls = {
            name: lambda one, line=line: ratoon(*line.format(one[0]).split(), env=one[1])
            for name, line in COMMANDS.items()
        }
        calls["restore, into a home"] = lambda one: ratoon(
            "restore", one[0] / "backup", env={"RATOON_HOME": one[0] / "again"}
        )
        timing.compare(calls, subjects, [f"{size:,}" for size in SIZES], rounds=1)
