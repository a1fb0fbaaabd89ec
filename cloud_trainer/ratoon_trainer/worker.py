"""The Celery worker. Its one task claims jobs until none is due.

Each job gets a process of its own, so that its memory is given back afterwards, and so that a crash in a
native library, or the kernel's out-of-memory killer, ends one attempt and not the worker.
"""

import contextlib
import logging
import os
import subprocess
import sys
import threading

from celery import signals

from ratoon import broker, jobs
from ratoon.errors import Unavailable
from ratoon.jobs import Claim, LeaseLost
from ratoon.stores import Stores
from ratoon.tables import Lane

# While the broker is down, jobs still start within this time.
POLL_SECONDS = 60

log = logging.getLogger(__name__)


def work(stores: Stores) -> None:
    """Blocks until the process is told to stop."""
    app = broker.celery_app(stores.config)
    stopping = threading.Event()

    # One thread for each lane, so that a deep run never holds up a refit.
    busy = {lane: threading.Lock() for lane in Lane}

    def take(lane: Lane) -> bool:
        if not busy[lane].acquire(blocking=False):
            return False
        try:
            if claim := jobs.claim_next(stores, [lane]):
                _carry_out(stores, claim, lane, stopping)
            return claim is not None
        finally:
            busy[lane].release()

    def claim_jobs() -> None:
        while not stopping.is_set() and any(take(lane) for lane in Lane):
            pass

    def poll() -> None:
        while not stopping.wait(POLL_SECONDS):
            try:
                claim_jobs()
            except Unavailable as outage:
                log.warning("could not look for jobs: %s", outage)

    for _ in Lane:
        threading.Thread(target=poll, daemon=True).start()
    app.task(name=broker.WORK)(claim_jobs)
    signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    # Logging is already set up; a receiver for this signal keeps Celery from replacing it.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    options = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    app.Worker(pool="threads", concurrency=len(Lane), quiet=True, redirect_stdouts=False, **options).start()


def _carry_out(stores: Stores, claim: Claim, lane: Lane, stopping: threading.Event) -> None:
    log.info("run %d started", claim.job_id)
    command = [sys.executable, "-P", "-m", "ratoon_trainer.job", str(claim.job_id), str(claim.attempt)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as process:
        if lane in (Lane.DEEP, Lane.TRIAGE):
            os.setpriority(os.PRIO_PROCESS, process.pid, max(10, os.nice(0)))
        while process.poll() is None:
            if stopping.wait(0.1):
                process.kill()
                break
    cause = "the worker was stopped" if stopping.is_set() else f"its process ended with status {process.returncode}"
    # A process that recorded its own result or failure has given up the lease.
    with contextlib.suppress(LeaseLost):
        jobs.fail(stores, claim, cause)
    log.info("run %d ended", claim.job_id)
