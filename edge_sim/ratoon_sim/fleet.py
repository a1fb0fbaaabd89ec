"""Many devices, each the real library behind its own simulated link, used by a simulated person."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx

from ratoon.objects import sha256
from ratoon.survey import LabelledFile
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_edge.media import IMAGE
from ratoon_edge.model import Model
from ratoon_sim.clock import SimulatedClock
from ratoon_sim.link import PROFILES, Link, Profile

# How often a simulated person proposes the wrong label.
MISTAKES = 0.1


class Fleet:
    """`load` gives device number n its runtime, which is where a simulation breaks some of them."""

    def __init__(
        self,
        folder: Path,
        project_url: str,
        enrolment_key: str,
        size: int,
        seed: int,
        profiles: Sequence[Profile] = (PROFILES["rural"],),
        clock: SimulatedClock | None = None,
        load: Callable[[int], Callable[[bytes], Model]] = lambda _: Model,
    ) -> None:
        self.clock = clock or SimulatedClock(system_clock())
        self.captured = 0
        self._rng = random.Random(seed)
        self._wire = httpx.HTTPTransport()
        self.links = [
            Link(profiles[n % len(profiles)], self.clock, random.Random(f"{seed}/link/{n}"), self._wire)
            for n in range(size)
        ]
        self.devices = [
            Device(
                folder / f"device-{n}",
                project_url,
                enrolment_key=enrolment_key,
                conditions=link.conditions,
                load=load(n),
                transport=link,
                clock=self.clock,
                rng=random.Random(f"{seed}/device/{n}"),
            )
            for n, link in enumerate(self.links)
        ]

    def capture(self, file: LabelledFile, labels: Sequence[str]) -> str:
        """Somebody photographs this plant, and may get it wrong. Returns the hash of what will be sent."""
        device, errs, parts = self._rng.choice(self.devices), self._rng.random() < MISTAKES, file.parts()
        said: dict[str, Any] = {"label": self._rng.choice(labels) if errs else file.label}
        if file.count is not None:
            said = {"count": file.count + errs, "group": file.plant, "domain": file.label}
        said |= parts
        key = device.capture(
            said.pop(IMAGE),
            **said,
            label_source="user",
            latitude=round(self._rng.uniform(10, 22), 5),
            longitude=round(self._rng.uniform(104, 108), 5),
        )
        self.captured += 1
        return sha256(device.outbox.get(key).photo)

    def tick(self, step: timedelta, share: float = 1.0) -> None:
        """Time passes, and this share of the devices' apps run."""
        self.clock.advance(step)
        for device in self.devices:
            if self._rng.random() < share:
                device.sync()

    def waiting(self) -> int:
        return sum(len(device.outbox.waiting()) for device in self.devices)

    def on_version(self, version: int) -> int:
        return sum(device.version == version for device in self.devices)

    def bytes_moved(self) -> Counter[tuple[str, str]]:
        return sum((link.bytes for link in self.links), Counter())

    def faults(self) -> Counter[str]:
        return sum((link.faults for link in self.links), Counter())

    def close(self) -> None:
        self._wire.close()
