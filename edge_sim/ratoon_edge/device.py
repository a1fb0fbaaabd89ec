"""What an app uses: `identify`, `count` and `capture` work offline, and `sync` and `erase` need a network."""

import random
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self

import httpx

from ratoon_edge import exif, media
from ratoon_edge.answers import Answer, Count
from ratoon_edge.backoff import Backoff
from ratoon_edge.client import Client
from ratoon_edge.clock import Clock, corrected, system_clock
from ratoon_edge.credentials import Credentials, knowledge
from ratoon_edge.durable import make_folder
from ratoon_edge.errors import UNKNOWN_TOKEN, ModelError, Refused, SyncError
from ratoon_edge.model import Model
from ratoon_edge.outbox import Entry, Outbox
from ratoon_edge.photo import shrunk
from ratoon_edge.policy import Conditions, Policy
from ratoon_edge.slots import Installed, Slots
from ratoon_edge.state import State
from ratoon_edge.transport import ClockTolerant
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
        public_key: dict[str, Any] | None = None,
        channel: Literal["stable", "canary"] = "stable",
        policy: Policy | None = None,
        conditions: Callable[[], Conditions] = Conditions,
        load: Callable[[bytes], Model] = Model,
        transport: httpx.BaseTransport | None = None,
        clock: Clock = system_clock,
        rng: random.Random | None = None,
    ) -> None:
        folder, rng = Path(folder), rng or random.Random()
        make_folder(folder)
        state = State(folder)
        state.set(id=state.get("id") or str(uuid.UUID(int=rng.getrandbits(128), version=4)))
        self._policy = policy or Policy()
        self._conditions = conditions
        self._clock = clock
        self._client = Client(project_url, transport or ClockTolerant(lambda: knowledge(state)), clock)
        self._credentials = Credentials(state, self._client, token, enrolment_key, public_key)
        self._slots = Slots(folder / "models")
        self._updater = Updater(self._slots, state, self._client, self._credentials, self._policy, channel, load)
        self._loaded: tuple[Installed, Model] | None = None
        self._syncing = threading.Lock()
        # Apart, so that failing uploads never delay a model, nor the reverse.
        self._steps = [(step, Backoff(clock, rng)) for step in (self._update, self._upload)]
        self.outbox = Outbox(folder / "outbox", self._policy.outbox_bytes)

    @property
    def version(self) -> int:
        """The installed release, or 0 before the first."""
        return self._updater.version

    def identify(self, photo: bytes, *more: bytes, locale: str | None = None, top: int | None = None) -> Answer:
        return self._model().identify(photo, *more, locale=locale, top=top)

    def count(self, photo: bytes, *, depth: bytes | None = None, thermal: bytes | None = None) -> Count:
        return self._model().count(media.checked(photo, depth=depth, thermal=thermal))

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
        count: int | None = None,
        depth: bytes | None = None,
        thermal: bytes | None = None,
    ) -> str:
        """Queues an observation on disk, and returns its id. Place and time default to the photo's own."""
        place, taken = exif.place_and_time(photo)
        if place and latitude is None and longitude is None:
            latitude, longitude = place
        fields = {
            "captured_at": (captured_at or taken or self._clock()).isoformat(),
            "label": label,
            "label_source": label_source,
            "latitude": latitude,
            "longitude": longitude,
            "group": group,
            "domain": domain,
            "count": count,
        }
        given = {name: str(value) for name, value in fields.items() if value is not None}
        pictures = media.checked(shrunk(photo, self._policy.photo_side), depth=depth, thermal=thermal)
        return self.outbox.add(pictures, given, self._clock())

    def sync(self) -> SyncReport:
        """Looks for a model and sends the outbox. After a failure, calls do nothing until the backoff ends."""
        report = SyncReport()
        with self._syncing:
            # The clock may have been set since the last sync.
            self._client.clock_error = None
            for step, backoff in self._steps:
                if not backoff.due() or not self._policy.has_power(self._conditions()):
                    continue
                try:
                    self._credentials.authorise()
                    step(report)
                    backoff.reset()
                except (SyncError, ModelError, OSError) as error:
                    backoff.failed(error.retry_after if isinstance(error, SyncError) else 0.0)
                    if isinstance(error, SyncError) and error.status == httpx.codes.UNAUTHORIZED:
                        self._credentials.refused(error.kind == UNKNOWN_TOKEN)
                    report.errors.append(str(error))
        return report

    def erase(self, id: str) -> int:
        """Erases the observation that `capture` gave this id, from the outbox and from the server.

        Returns how many photos the server erased. Raises SyncError if it could not be asked; call it again later.
        """
        with self._syncing:
            self.outbox.remove(id)
            return self._erase_on_server(id)

    def erase_all(self) -> int:
        """As `erase`, for the whole outbox and all that this contributor has sent, from paired devices too."""
        with self._syncing:
            for key in [*self.outbox.waiting(), *self.outbox.refused()]:
                self.outbox.remove(key)
            return self._erase_on_server(None)

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _model(self) -> Model:
        while current := self._slots.current:
            if self._loaded and self._loaded[0] == current:
                return self._loaded[1]
            if content := self._slots.read(current):
                self._loaded = current, self._updater.load(content)
        raise ModelError("no model is installed yet; call sync() once the project has a release")

    def _erase_on_server(self, upload_id: str | None) -> int:
        self._credentials.authorise()
        try:
            return self._client.erase(upload_id)
        except SyncError as error:
            if error.status != httpx.codes.UNAUTHORIZED:
                raise
            self._credentials.refused(error.kind == UNKNOWN_TOKEN)
        # The device may be able to enrol again.
        self._credentials.authorise()
        return self._client.erase(upload_id)

    def _update(self, report: SyncReport) -> None:
        try:
            report.updated = self._updater.update(self._conditions().metered)
        except ModelError:
            # The model that failed may have brought warnings for the one that stays.
            self._loaded = None
            raise

    def _upload(self, report: SyncReport) -> None:
        for key in self.outbox.waiting():
            waited = timedelta(seconds=self._clock().timestamp() - self.outbox.added_at(key))
            if not self._policy.may_upload(self._conditions(), waited):
                continue
            try:
                self._client.upload(self._with_true_time(self.outbox.get(key)))
            except Refused as refusal:
                self.outbox.set_aside(key, str(refusal))
                report.set_aside += 1
            except SyncError:
                self.outbox.postpone(key)
                raise
            else:
                self.outbox.remove(key)
                report.uploaded += 1

    def _with_true_time(self, entry: Entry) -> Entry:
        if self._client.clock_error is None:
            self._client.public_key()  # Any reply tells the time.
        taken = corrected(datetime.fromisoformat(entry.fields["captured_at"]), self._clock(), self._client.now())
        return replace(entry, fields=entry.fields | {"captured_at": taken.isoformat() if taken else ""})
