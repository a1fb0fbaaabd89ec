"""The Celery worker. It has a queue and a thread for each lane, so that a long run never holds up another kind of job.

Each job gets a process of its own, so that its memory is given back afterwards, and so that a crash in a
native library, or the kernel's out-of-memory killer, ends one attempt and not the worker.
"""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from typing import Any

from celery import signals
from celery.worker import state

from ratoon import broker, jobs
from ratoon.config import Config
from ratoon.errors import Unavailable
from ratoon.jobs import Claim, LeaseLost
from ratoon.stores import Stores
from ratoon.tables import Lane
from ratoon_trainer.team import MEETING_VARIABLE

# Every job yields to a gateway on the same machine, and those that nobody waits for yield to the others.
NICENESS = {Lane.DEEP: 19, Lane.CLEANUP: 19, Lane.TRIAGE: 15}
LEAST_NICENESS = 10
LOOK_SECONDS = 60

log = logging.getLogger(__name__)


def work(stores: Stores, lanes: Collection[Lane] = tuple(Lane)) -> None:
    """Blocks until the process is told to stop."""
    app = broker.celery_app(stores.config)
    stopping, busy = threading.Event(), {lane: threading.Lock() for lane in Lane}
    called = {lane: threading.Event() for lane in lanes}

    # The leader of a team has only its part of the threads.
    sharing = [Lane.RELEASE, *[Lane.DEEP] * (stores.config.training_processes == 1)]

    def take(lane: Lane) -> bool:
        # A run does its own shares, with all this worker's threads.
        if lane == Lane.SHARE and any(busy[one].locked() for one in sharing):
            return False
        if claim := jobs.claim_next(stores, [lane]):
            with busy[lane]:
                _carry_out(stores, claim, lane, stopping)
            # It may have queued another.
            for one in called.values():
                one.set()
        return claim is not None

    def serve(lane: Lane) -> None:
        while not stopping.is_set():
            called[lane].clear()
            try:
                if take(lane):
                    continue
            except Unavailable as outage:
                log.warning("could not look for jobs: %s", outage)
            except Exception:  # A lane must outlast whatever befalls one job.
                log.exception("a job could not be started")
            # While the broker is down, jobs still start within a lease's time.
            called[lane].wait(stores.config.lease_seconds)

    def call(lane: Lane) -> None:
        called[lane].set()

    def stop(**_: object) -> None:
        for event in (stopping, *called.values()):
            event.set()

    def stop_early(*_: object) -> None:
        """Does what Celery's handler will once it is installed. An exit raised while Celery starts can be swallowed."""
        stop()
        state.should_stop = os.EX_OK

    signal.signal(signal.SIGTERM, stop_early)
    threads = [threading.Thread(target=serve, args=[lane], daemon=True) for lane in lanes]
    app.task(name=broker.WORK)(call)
    signals.worker_shutting_down.connect(stop, weak=False)
    # Logging is already set up; a receiver for this signal keeps Celery from replacing it.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    options = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True, "redirect_stdouts": False}
    try:
        for thread in threads:
            thread.start()
        app.Worker(pool="solo", queues=[broker.queue_of(lane) for lane in lanes], quiet=True, **options).start()
    finally:
        stop()
        for thread in threads:
            thread.join(15)


def _carry_out(stores: Stores, claim: Claim, lane: Lane, stopping: threading.Event) -> None:
    log.info("job started", extra={"job": claim.job_id, "lane": lane})
    with tempfile.TemporaryDirectory(prefix="ratoon-job-") as folder:
        launcher, variables = _torchrun(stores.config, folder) if lane == Lane.DEEP else ([], {})
        command = [sys.executable, "-P", *launcher, "-m", "ratoon_trainer.job", str(claim.job_id), str(claim.attempt)]
        # In a group of its own, so that Ctrl-C reaches only the worker, which then hands the job back.
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr, "process_group": 0}
        with subprocess.Popen(command, env=os.environ | variables, **streams) as process:
            with contextlib.suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, process.pid, max(NICENESS.get(lane, LEAST_NICENESS), os.nice(0)))
            _watch(stores, claim, lane, process, stopping)
    # A process that recorded its own result or failure has given up the lease.
    with contextlib.suppress(LeaseLost):
        if stopping.is_set():
            jobs.give_back(stores, claim)
        else:
            jobs.fail(stores, claim, f"its process ended with status {process.returncode}")
    log.info("job ended", extra={"job": claim.job_id, "lane": lane, "status": process.returncode})


def _watch(
    stores: Stores, claim: Claim, lane: Lane, process: subprocess.Popen[bytes], stopping: threading.Event
) -> None:
    """Returns once the process has ended, or has been told to."""
    looked, strikes = time.monotonic(), 0
    while process.poll() is None:
        # A share's process goes on to other shares.
        if lane != Lane.SHARE and time.monotonic() - looked > LOOK_SECONDS:
            with contextlib.suppress(Unavailable):
                looked, strikes = time.monotonic(), 0 if jobs.is_alive(stores, claim) else strikes + 1
        # One that has lost its lease ends by itself, unless it hangs.
        if stopping.wait(0.1) or strikes > 1:
            # Not a kill, which torchrun could not pass on.
            return process.terminate()


def _torchrun(config: Config, folder: str) -> tuple[list[str], dict[str, str]]:
    """Its arguments and variables. The processes meet through files, and then talk over loopback alone."""
    if (processes := config.training_processes) == 1:
        return [], {}
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={folder}/agent", "--rdzv-conf=store_type=file"]
    threads = str(max(config.threads // processes, 1))
    variables = {MEETING_VARIABLE: f"{folder}/team", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    variables |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    variables |= {"RATOON_THREADS": threads, "OMP_NUM_THREADS": threads}
    return [
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={processes}",
        "--local-addr=127.0.0.1",
        *meeting,
    ], variables
