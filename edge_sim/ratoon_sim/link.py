"""A seeded model of a phone's network, as an httpx transport. Its faults happen on real connections."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import cast

import httpx

from ratoon_edge.clock import Clock
from ratoon_edge.policy import Conditions

OFFLINE, WIFI, CELLULAR = "offline", "wifi", "cellular"


@dataclass(frozen=True)
class Profile:
    offline_hours: float = 10.0
    online_hours: float = 14.0
    wifi_share: float = 0.3
    # The chance, for each transfer over cellular, that it breaks partway, or that the reply never arrives.
    drop: float = 0.08
    lost_reply: float = 0.05
    # Wi-Fi fails this many times as often.
    wifi_faults: float = 0.25


PROFILES = {
    "rural": Profile(),
    "town": Profile(offline_hours=1, online_hours=12, wifi_share=0.6, drop=0.02, lost_reply=0.01),
    "remote": Profile(offline_hours=120, online_hours=24, wifi_share=0.1, drop=0.2, lost_reply=0.1),
    "cellular": Profile(wifi_share=0),
}


class Link(httpx.BaseTransport):
    def __init__(self, profile: Profile, clock: Clock, rng: random.Random, wire: httpx.BaseTransport) -> None:
        self._profile = profile
        self._clock = clock
        self._rng = rng
        self._wire = wire
        self._kind, self._until = OFFLINE, clock()
        # Body bytes by (direction, kind of network), and faults by name.
        self.bytes: Counter[tuple[str, str]] = Counter()
        self.faults: Counter[str] = Counter()

    def kind(self) -> str:
        """Spells of each kind have exponentially distributed lengths."""
        while self._until <= self._clock():
            if self._kind == OFFLINE:
                self._kind = WIFI if self._rng.random() < self._profile.wifi_share else CELLULAR
                hours = self._profile.online_hours
            else:
                self._kind, hours = OFFLINE, self._profile.offline_hours
            self._until += timedelta(hours=hours * self._rng.expovariate(1))
        return self._kind

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if (kind := self.kind()) == OFFLINE:
            self.faults["offline"] += 1
            raise httpx.ConnectError("the simulated link is offline")
        request.stream = self._carry(request, "up", kind)
        response = self._wire.handle_request(request)
        if self._strikes(self._profile.lost_reply, kind):
            response.close()
            self.faults["lost reply"] += 1
            raise httpx.ReadTimeout("the simulated link lost the reply")
        response.stream = self._carry(response, "down", kind)
        return response

    def conditions(self) -> Conditions:
        return Conditions(metered=self.kind() != WIFI)

    def _strikes(self, chance: float, kind: str) -> bool:
        return self._rng.random() < chance * (self._profile.wifi_faults if kind == WIFI else 1)

    def _carry(self, message: httpx.Request | httpx.Response, direction: str, kind: str) -> httpx.SyncByteStream:
        length = int(message.headers.get("Content-Length", 0))
        cut = int(self._rng.random() * length) if length and self._strikes(self._profile.drop, kind) else None
        stream = cast(httpx.SyncByteStream, message.stream)
        return _Stream(self._chunks(stream, cut, (direction, kind)), stream)

    def _chunks(self, stream: Iterable[bytes], cut: int | None, account: tuple[str, str]) -> Iterator[bytes]:
        carried = 0
        for whole in stream:
            chunk = whole if cut is None else whole[: cut - carried]
            carried += len(chunk)
            self.bytes[account] += len(chunk)
            yield chunk
            if carried == cut:
                self.faults["dropped"] += 1
                raise httpx.ReadError("the simulated link dropped the connection")


class _Stream(httpx.SyncByteStream):
    def __init__(self, chunks: Iterator[bytes], source: httpx.SyncByteStream) -> None:
        self._chunks = chunks
        self._source = source

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def close(self) -> None:
        self._source.close()
