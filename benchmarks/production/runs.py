"""A refit and its gate as the pool grows tenfold, embedding with one worker and with two, and then every interface.

The photos are in the embedded folder, whatever the database.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.production import interfaces, trained
from benchmarks.production.stack import stack
from ratoon import broker, jobs, projects
from ratoon.stores import Stores
from ratoon.tables import Job
from ratoon_cli.terminal import print_table
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from tests import servers
from tests.harness import Plants, eventually, ratoon

SIZES, NEW_SPECIES, NEW_PHOTOS = (31_000, 310_000), 50, 4


def refit(stores, seed, folder):
    """Seconds from the command's start to the gate's verdict, and its peak bytes, after the same new photos."""
    for kind, number in ((kind, number) for kind in range(NEW_SPECIES) for number in range(NEW_PHOTOS)):
        (path := folder / f"new/species {kind + 1}/{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(synthetic.draw(kind, seed + 100 + number))
    Plants(stores).import_folder(folder / "new")
    start, command = stores.clock(), [sys.executable, "-m", "ratoon_cli", "train", "plants"]
    # Its memory is read as it runs, since a child's own peak starts from that of this process.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        peak = 0
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(
                [peak, *(1024 * int(line.split()[1]) for line in status.splitlines() if line.startswith("VmHWM"))]
            )
            time.sleep(0.1)
    run = Plants(stores).status().runs[0]
    assert run.result["gate"], run
    print("the gate", "passed" if run.result["released"] else "refused", "the refit")
    # With some seeds the drawings make a worse model, and the later timings need a second release.
    if not run.result["released"]:
        ratoon("run", "override", "plants", run.id, "--reason", "timing")
    return (run.finished_at - start).total_seconds(), peak


def embedding(stores, workers):
    """Seconds from a run's first share to its last, with these one-thread workers, and an empty cache."""
    for key in stores.objects.keys(f"{stores.models('plants').prefix}/embeddings"):
        stores.objects.delete(key)

    def shares():
        with stores.database.read() as session:
            return session.query(Job).filter_by(kind="share").order_by(Job.id).first()

    with ExitStack() as started:
        variables = os.environ | {"RATOON_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        for _ in range(workers):
            started.enter_context(servers.worker(env=variables))
        time.sleep(5)
        with stores.database.write() as session:
            run = jobs.queue_run(session, projects.find(session, "plants"), stores.clock(), "manual").id
        broker.wake(broker.celery_app(stores.config))
        first, start = eventually(shares).id, time.perf_counter()
        eventually(lambda: getattr(shares(), "id", None) != first or time.sleep(0.1), 600)
        seconds = time.perf_counter() - start
        with stores.database.write() as session:
            jobs.cancel(session, projects.find(session, "plants"), run, stores.clock())
    return seconds


def main(options):
    seed = options.seed
    with ExitStack() as started:
        drawings = trained.Drawings(Path(started.enter_context(tempfile.TemporaryDirectory())), seed)
        figures, subjects = [], []
        for size in SIZES:
            folder, stores = started.enter_context(stack(options.embedded, s3=False)), started.enter_context(Stores())
            trained.create(stores, size, seed, drawings)
            figures.append(refit(stores, seed, folder))
            print(f"{size:,}: a refit took {figures[-1][0]:.1f} s", file=sys.stderr)
            if size == SIZES[0]:
                one, two = (embedding(stores, workers) for workers in (1, 2))
                print(f"embedding took {one:.1f} s with one worker, and {two:.1f} s with two", file=sys.stderr)
            subjects.append(
                interfaces.Subject(stores, started.enter_context(serving(stores)), folder, dict(os.environ))
            )
        (small, least), (large, most) = figures
        rows = [
            ("seconds to embed the smaller pool's training photos, one worker against two", one, two),
            ("a refit and its gate, seconds, 310,000 against 31,000", large, small),
            ("its peak memory, GB", most / 1e9, least / 1e9),
        ]
        print_table(
            ["", "", "against", "ratio"], [(name, f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}") for name, a, b in rows]
        )
        interfaces.compare(subjects, [f"{size:,}" for size in SIZES])
