"""Many devices, each the real library behind its own simulated link, used by a simulated person."""

import random
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_sim.clock import SimulatedClock
from ratoon_sim.link import Link, Profile

# How often a simulated person proposes the wrong label.
MISTAKES = 0.1


class Fleet:
    def __init__(
        self, folder: Path, project_url: str, enrolment_key: str, size: int, seed: int, profile: Profile | None = None
    ) -> None:
        # The simulation starts in the past, so that no photo is taken in the server's future.
        self.clock = SimulatedClock(system_clock() - timedelta(days=3 * 365))
        self.captured = 0
        self._rng = random.Random(seed)
        self.links = [Link(profile or Profile(), self.clock, random.Random(f"{seed}/link/{n}")) for n in range(size)]
        self.devices = [
            Device(
                folder / f"device-{n}",
                project_url,
                enrolment_key=enrolment_key,
                transport=link,
                clock=self.clock,
                rng=random.Random(f"{seed}/backoff/{n}"),
            )
            for n, link in enumerate(self.links)
        ]

    def capture(self, photo: bytes, label: str, labels: Sequence[str]) -> None:
        """Somebody photographs a plant whose true label is `label`."""
        self._rng.choice(self.devices).capture(
            photo,
            label=self._rng.choice(labels) if self._rng.random() < MISTAKES else label,
            label_source="user",
            latitude=round(self._rng.uniform(10, 22), 5),
            longitude=round(self._rng.uniform(104, 108), 5),
        )
        self.captured += 1

    def tick(self, step: timedelta) -> None:
        self.clock.advance(step)
        for device in self.devices:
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
        for device in self.devices:
            device.close()
