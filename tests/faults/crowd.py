"""Real devices and a curator that keep at it whatever the server does, and remember what they were told."""

import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import httpx

from ratoon.objects import sha256
from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock

DEVICES, SPECIES = 8, 4


class Wire(httpx.HTTPTransport):
    def __init__(self):
        super().__init__(verify=False)
        self.statuses, self.is_doubling = Counter(), False

    def handle_request(self, request):
        request.read()
        if self.is_doubling:
            super().handle_request(request).close()
        response = super().handle_request(request)
        self.statuses[response.status_code, "Retry-After" in response.headers] += 1
        return response


class Crowd:
    def __init__(self, plants, folder):
        self.wire, self._clock, key = Wire(), SimulatedClock(system_clock()), plants.token("enrol")
        options = {"enrolment_key": key, "transport": self.wire, "clock": self._clock}
        self.devices = [Device(folder / str(number), plants.url, **options) for number in range(DEVICES)]
        headers = {"Authorization": f"Bearer {plants.token('curator')}"}
        self._curator = httpx.Client(base_url=plants.url, headers=headers, transport=self.wire, timeout=90)
        # Each photo's true label, by its hash; the reviews that were acknowledged; and what must never happen.
        self.labels, self.reviewed, self.failures = {}, set(), []
        self._stop = threading.Event()
        works = [self._review, *(lambda half=half: self._sync(self.devices[half::2]) for half in (0, 1))]
        self._threads = [threading.Thread(target=self._repeat, args=[work]) for work in works]

    def __enter__(self):
        for device in self.devices:
            assert device.sync().updated
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def capture(self, photos):
        for number in range(len(self.labels), len(self.labels) + photos):
            photo, label = synthetic.draw(number % SPECIES, 10_000 + number), synthetic.label(number % SPECIES)
            self.labels[sha256(photo)] = label
            self.devices[number % DEVICES].capture(
                photo, label=label, group=f"{label} {number // 64}", latitude=10.7625, longitude=106.6602
            )

    def waiting(self):
        return sum(len(device.outbox.waiting()) for device in self.devices)

    def _repeat(self, work):
        while not self._stop.wait(0.3):
            try:
                work()
            except Exception as error:
                self.failures.append(repr(error))

    def _sync(self, devices):
        # Past any backoff.
        self._clock.advance(timedelta(hours=3))
        for device in devices:
            self.failures += ["an observation was refused"] * device.sync().set_aside
            # It raises if the device has no model.
            device.identify(synthetic.draw(0, 0))
            time.sleep(0.05)

    def _review(self):
        with suppress(httpx.HTTPError):
            items = self._curator.get("review-queue").raise_for_status().json()["items"]
            self.failures += ["a review was lost" for item in items if item["id"] in self.reviewed]
            for label in {item["label"] for item in items}:
                ids = [item["id"] for item in items if item["label"] == label]
                self._curator.post("reviews", json={"decision": "accept", "ids": ids}).raise_for_status()
                self.reviewed.update(ids)
