"""One installation's database, object store and clock."""

import threading
from functools import cached_property
from typing import Self

from ratoon.config import Config, load_config
from ratoon.journal.database import JournalledDatabase
from ratoon.objects import Folder, Objects, Shelf
from ratoon_edge.clock import Clock, system_clock


class Stores:
    def __init__(self, config: Config | None = None, clock: Clock = system_clock) -> None:
        self.config = config = config or load_config()
        self.clock = clock
        if not (config.database_url and config.s3_url and config.broker_url):
            # Photos and their positions are private.
            config.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Held while a photo is decoded: one can take hundreds of megabytes, and a fleet sends many at once.
        self.decoding = threading.BoundedSemaphore(config.threads)
        self.database = JournalledDatabase(
            config.database(), config.lease_seconds, objects=lambda: self.objects, clock=lambda: self.clock()
        )

    @cached_property
    def objects(self) -> Objects:
        if self.config.s3_url is None:
            return Folder(self.config.home / "objects")
        from ratoon.bucket import Bucket  # Slow to import, and an embedded home never needs it.

        return Bucket(self.config.s3_url, self.config)

    def photos(self, project: str) -> Shelf:
        return Shelf(self.objects, f"{project}/photos")

    def models(self, project: str) -> Shelf:
        """Artifacts, and the state that strategies carry from release to release."""
        return Shelf(self.objects, f"{project}/models")

    def scratch(self, project: str) -> str:
        """The folder of what a run needs only while it lasts: checkpoints, and the results of its shares."""
        return f"{project}/scratch"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
