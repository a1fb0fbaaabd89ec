"""Counts the work that this process has done, as `time.process_time` counts its time. Experiments read it."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

# Forward passes of one photo, by backbone and side. A pass that is trained on counts as three.
passes: Counter[tuple[str, int]] = Counter()
cpu_seconds: dict[str, float] = {"export": 0.0}


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.process_time()
    try:
        yield
    finally:
        cpu_seconds[name] += time.process_time() - start
