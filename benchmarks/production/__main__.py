"""The service under load and at scale. Each figure is a ratio against a baseline from the same run.

    python -m benchmarks.production [serving] [runs] [paging] [bulk] [--seed N] [--embedded] [--label-studio FOLDER]

It starts PostgreSQL, Valkey and SeaweedFS on loopback, as the tests do; --embedded takes the embedded stores instead.
All photos and rows are synthetic, and drawn from a new seed unless one is given. Run it on an idle machine.
FOLDER is a virtual environment with label-studio and gunicorn; Label Studio's image import then takes the uploads too.
"""

import argparse
import random
from importlib import import_module
from pathlib import Path

PARTS = ("serving", "runs", "paging", "bulk")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=PARTS)
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
either = parser.add_mutually_exclusive_group()
either.add_argument("--embedded", action="store_true")
either.add_argument("--label-studio", type=lambda path: Path(path).absolute(), metavar="FOLDER")
arguments = parser.parse_args()
print(f"seed {arguments.seed}")
for part in arguments.parts:
    import_module(f"benchmarks.production.{part}").main(arguments)
