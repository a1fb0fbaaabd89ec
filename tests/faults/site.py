"""An installation as separate processes, and the things that can befall it."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import select, update

from ratoon import broker, jobs, projects
from ratoon.errors import Unavailable
from ratoon.tables import Job, Lane
from tests.harness import eventually

LEASE_SECONDS = 4
# Under way when a fault comes, and again while it lasts.
UPLOADS = 25
# What a job does at each point, as `trap/sitecustomize.py` sees it.
POINTS = {
    "training": r"(PUT \S*|mkstemp .*)/checkpoints-",
    "export": r"^import litert_torch",
    "gate": r"^open .*/timm-.*METADATA",
    "publish": r"^open .*/keys/.*\.pem",
}


@contextmanager
def small_disk(folder):
    """Yields whether the folder is now a file system of its own, which only root may mount."""
    folder.mkdir(exist_ok=True)
    is_mounted = not subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1500m", "tmpfs", folder], capture_output=True
    ).returncode
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


class Site:
    def __init__(self, stores, servers, workers, disk, trap, crowd, rng):
        self.stores, self.servers, self.workers, self.disk = stores, servers, workers, disk
        self.trap, self.crowd, self.rng = Path(trap), crowd, rng

    def restart(self):
        """What an init system does."""
        for server in (*self.servers.values(), *self.workers):
            if server.process.poll() is not None:
                server.start()

    def patiently(self, action):
        def tried():
            self.restart()
            with suppress(Unavailable):
                return [action()]

        return eventually(tried)[0]

    def kill(self, name):
        self.servers[name].kill()
        self._meanwhile(self.rng.uniform(0.3, 0.8))

    def kill_worker(self, point=None):
        job = point and self._stop_at(point)
        (self._parent_of(job) if job else self.rng.choice(self.workers)).kill()
        self._meanwhile(0)

    def pause_worker(self, point):
        worker = self._parent_of(self._stop_at(point))
        worker.signal(signal.SIGSTOP)
        # Within its last transaction, it also holds the project's lock, until PostgreSQL ends its session.
        self._meanwhile(LEASE_SECONDS + (8 if point == "publish" else 4))
        worker.signal(signal.SIGCONT)

    def fill_disk(self):
        with (ballast := self.disk / "ballast").open("wb", buffering=0) as file:
            os.posix_fallocate(file.fileno(), 0, (room := os.statvfs(self.disk)).f_bavail * room.f_frsize - 2**24)
            file.seek(0, os.SEEK_END)
            with suppress(OSError):
                while True:
                    file.write(bytes(4096))
            self._meanwhile(1.5)
        ballast.unlink()

    def double_messages(self):
        """Each HTTP request, and a wake-up for every lane."""
        self.crowd.wire.is_doubling, app = True, broker.celery_app(self.stores.config)
        self.patiently(lambda: self._queue("run"))
        for lane in (*Lane, *Lane):
            broker.wake(app, lane)
        self._meanwhile(1)
        self.crowd.wire.is_doubling = False

    def _meanwhile(self, seconds):
        self.crowd.capture(UPLOADS)
        time.sleep(seconds)

    def _stop_at(self, point):
        self.trap.with_name("next").write_text(POINTS[point])
        self.trap.with_name("next").rename(self.trap)

        def caught():
            if found := list(self.trap.parent.glob(f"{self.trap.name}.*")):
                found[0].unlink()
                return int(found[0].suffix[1:])
            if self.trap.exists():
                self.patiently(lambda: self._queue("deep" if point in ("training", "export") else "run"))
                time.sleep(0.3)

        return eventually(caught, 400)

    def _queue(self, kind):
        with self.stores.database.write() as session:
            project = projects.find(session, "plants", lock=True)
            if not session.scalar(select(Job.id).where(Job.kind == kind, Job.state.in_(jobs.UNFINISHED))):
                jobs.queue(session, project, kind, self.stores.clock(), "fault")
        self.skip_backoff()

    def skip_backoff(self):
        """As if the minutes had passed that a job waits after it has failed several times."""
        with self.stores.database.write() as session:
            session.execute(
                update(Job).where(Job.state == "queued", Job.failures > 0).values(due_at=self.stores.clock())
            )

    def _parent_of(self, job):
        return next(worker for worker in self.workers if worker.process.pid == os.getsid(job))
