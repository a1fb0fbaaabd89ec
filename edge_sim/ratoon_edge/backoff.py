"""Exponential backoff with jitter, so that a fleet does not return all at once after an outage."""

import random
from datetime import timedelta

from ratoon_edge.clock import Clock

FIRST_DELAY = 5.0
LONGEST_DELAY = 3600.0


def delay(failures: int, rng: random.Random) -> float:
    """Seconds to wait after this many failures in a row."""
    return min(LONGEST_DELAY, FIRST_DELAY * 2.0 ** min(failures - 1, 20)) * rng.uniform(0.5, 1.0)


class Backoff:
    def __init__(self, clock: Clock, rng: random.Random) -> None:
        self._clock = clock
        self._rng = rng
        self.reset()

    def reset(self) -> None:
        self._failures = 0
        self._since = self._until = self._clock()

    def due(self) -> bool:
        # A clock that was set back ends the wait; otherwise it could last for years.
        return not self._since <= self._clock() < self._until

    def failed(self, retry_after: float = 0.0) -> None:
        self._failures += 1
        self._since = self._clock()
        seconds = min(retry_after, LONGEST_DELAY) + delay(self._failures, self._rng)
        self._until = self._since + timedelta(seconds=seconds)
