"""`ratoon import`, as a command: against a plain script on 12-megapixel JPEGs, and from 7,000 to 70,000 files.

    python benchmarks/importing.py PHOTOS [speed|growth]

The large photos are synthetic mosaics of real ones, which keep the detail, and so the bytes, of a phone's JPEG.
The small ones are random crops of real ones. The script has two processes, and Ratoon two threads.
"""

import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from ratoon_cli.terminal import print_table

LARGE, SIZE, TILE, ROUNDS = 300, (4000, 3000), 250, 3
COUNTS, CLASSES = (7_000, 70_000), 100


def mosaic(job):
    path, sources = job
    picture = Image.new("RGB", SIZE)
    corners = [(x, y) for x in range(0, SIZE[0], TILE) for y in range(0, SIZE[1], TILE)]
    for corner, source in zip(corners, sources, strict=False):
        picture.paste(Image.open(source).resize((TILE, TILE)), corner)
    picture.save(path, quality=90)


def crops(job):
    source, paths = job
    picture, rng = Image.open(source), random.Random(str(paths[0]))
    for path in paths:
        x, y = (rng.randrange(side - 96) for side in picture.size)
        picture.crop((x, y, x + 96, y + 96)).rotate(rng.uniform(-10, 10) + 90 * rng.randrange(4)).save(path)


def plainly(job):
    source, target = job
    Image.open(source).resize((512, 384)).save(target)


def places(folder, count):
    for number in range(CLASSES):
        (folder / f"class {number}").mkdir(parents=True)
    return [folder / f"class {number % CLASSES}" / f"{number}.jpg" for number in range(count)]


def imported(folder, scratch, count):
    """Seconds and peak megabytes, with start-up, into a fresh project."""
    with tempfile.TemporaryDirectory(dir=scratch) as home:
        command = [sys.executable, "-m", "ratoon_cli"]
        options = {"env": os.environ | {"RATOON_HOME": home, "RATOON_THREADS": "2"}, "stdout": subprocess.PIPE}
        subprocess.run([*command, "project", "create", "p"], check=True, **options)
        started = time.monotonic()
        with subprocess.Popen([*command, "import", "p", folder, "--json"], **options) as process:
            report, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
        assert report["imported"] + report["duplicates"] + len(report["skipped"]) == count
        assert report["imported"] > 0.99 * count
        return time.monotonic() - started, usage.ru_maxrss / 1024


def speed(real, scratch, workers, rng):
    paths = places(scratch / "large", LARGE)
    workers.map(mosaic, [(path, rng.choices(real, k=200)) for path in paths])
    os.sync()
    rounds = []
    for _ in range(ROUNDS):
        started = time.monotonic()
        workers.map(plainly, [(path, scratch / path.name) for path in paths], chunksize=1)
        rounds.append((time.monotonic() - started, imported(scratch / "large", scratch, LARGE)[0]))
    theirs, ours = (sorted(times)[ROUNDS // 2] for times in zip(*rounds, strict=True))
    megabytes = sum(path.stat().st_size for path in paths) / LARGE / 1e6
    row = [f"{LARGE} of {megabytes:.1f} MB", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x"]
    print_table(["12-megapixel JPEGs", "script, s", "Ratoon, s", "ratio"], [row])


def growth(real, scratch, workers, rng):
    rows = []
    for count in COUNTS:
        paths, sources = places(scratch / str(count), count), rng.sample(real, min(count, len(real)))
        workers.map(crops, [(source, paths[n :: len(sources)]) for n, source in enumerate(sources)])
        os.sync()
        seconds, megabytes = imported(scratch / str(count), scratch, count)
        rows.append((count, f"{seconds:.1f}", f"{1000 * seconds / count:.2f}", f"{megabytes:.0f}"))
    print_table(["files", "seconds", "ms a file", "peak MB"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(2) as pool:
        for part in (part for part in (speed, growth) if part.__name__ in (sys.argv[2:] or [part.__name__])):
            part(sorted(Path(sys.argv[1]).glob("*/*.jpg")), Path(folder), pool, random.Random(0))
