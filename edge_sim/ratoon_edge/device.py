"""What an app uses: `identify` and `capture` work offline, and `sync` does all that needs a network."""

import random
import threading
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Self

import httpx

from ratoon_edge.backoff import Backoff
from ratoon_edge.client import Client
from ratoon_edge.clock import Clock, system_clock
from ratoon_edge.credentials import Credentials
from ratoon_edge.durable import make_folder
from ratoon_edge.errors import ModelError, Refused, SyncError
from ratoon_edge.model import TOP, Answer
from ratoon_edge.outbox import Outbox
from ratoon_edge.updater import Updater


@dataclass
class SyncReport:
    uploaded: int = 0
    set_aside: int = 0
    updated: bool = False
    errors: list[str] = field(default_factory=list)


class Device:
    """`project_url` ends in `/v1/projects/NAME`. Give a device `token`, or an `enrolment_key` to get one."""

    def __init__(
        self,
        folder: Path | str,
        project_url: str,
        *,
        token: str | None = None,
        enrolment_key: str | None = None,
        transport: httpx.BaseTransport | None = None,
        clock: Clock = system_clock,
        rng: random.Random | None = None,
    ) -> None:
        folder = Path(folder)
        make_folder(folder)
        self._clock = clock
        self._client = Client(project_url, transport)
        self._credentials = Credentials(folder / "credentials.json", self._client, token, enrolment_key)
        self._updater = Updater(folder / "models", self._client)
        self._syncing = threading.Lock()
        # Apart, so that failing uploads never delay a model, nor the reverse.
        self._steps = [(step, Backoff(clock, rng or random.Random())) for step in (self._upload, self._update)]
        self.outbox = Outbox(folder / "outbox.sqlite")

    @property
    def version(self) -> int:
        """The installed release, or 0 before the first."""
        return self._updater.version

    def identify(self, photo: bytes, *more: bytes, top: int = TOP) -> Answer:
        if (installed := self._updater.current) is None:
            raise ModelError("no model is installed yet; call sync() once the project has a release")
        return installed.model.identify(photo, *more, top=top)

    def capture(
        self,
        photo: bytes,
        *,
        label: str | None = None,
        label_source: str | None = None,
        latitude: float | None = None,
        longitude: float | None = None,
        captured_at: datetime | None = None,
        group: str | None = None,
        domain: str | None = None,
    ) -> str:
        """Queues an observation on disk, and returns its id."""
        fields = {
            "captured_at": (captured_at or self._clock()).isoformat(),
            "label": label,
            "label_source": label_source,
            "latitude": latitude,
            "longitude": longitude,
            "group": group,
            "domain": domain,
        }
        return self.outbox.add(photo, {name: str(value) for name, value in fields.items() if value is not None})

    def sync(self) -> SyncReport:
        """Sends the outbox and looks for a model. After a failure, calls do nothing until the backoff ends."""
        report = SyncReport()
        with self._syncing:
            for step, backoff in self._steps:
                if not backoff.due():
                    continue
                try:
                    self._credentials.authorise()
                    step(report)
                    backoff.reset()
                except (SyncError, ModelError, OSError) as error:
                    backoff.failed(error.retry_after if isinstance(error, SyncError) else 0.0)
                    if isinstance(error, SyncError) and error.status == httpx.codes.UNAUTHORIZED:
                        self._credentials.refused()
                    report.errors.append(str(error))
        return report

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _upload(self, report: SyncReport) -> None:
        for key in self.outbox.waiting():
            try:
                self._client.upload(self.outbox.get(key))
            except Refused as refusal:
                self.outbox.set_aside(key, str(refusal))
                report.set_aside += 1
            except SyncError:
                self.outbox.postpone(key)
                raise
            else:
                self.outbox.acknowledge(key)
                report.uploaded += 1

    def _update(self, report: SyncReport) -> None:
        report.updated = self._updater.update()
