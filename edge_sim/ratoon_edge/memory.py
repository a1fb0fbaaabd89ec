"""The memory that all of a process's decoding shares. A picture waits until there is room for it."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

MB = 10**6
# Ordinary photos have a budget of their own, so that they never wait behind huge ones.
SMALL_PICTURE_BYTES, SMALL_BUDGET_BYTES = 150 * MB, 500 * MB
LARGE_BUDGET_BYTES = 1500 * MB


class Budget:
    """Lends bytes to threads in the order in which they ask, so that a large request is not passed over for ever."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._free = capacity
        self._waiting: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def reserved(self, size: int) -> Iterator[None]:
        """Holds `size` bytes for the length of a block, within which the thread must not ask for more."""
        if size > self._capacity:
            raise ValueError(f"{size} bytes can never fit in a budget of {self._capacity}")
        self._take(size)
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()

    def _take(self, size: int) -> None:
        ticket = object()
        with self._changed:
            self._waiting.append(ticket)
            try:
                self._changed.wait_for(lambda: self._waiting[0] is ticket and size <= self._free)
                self._free -= size
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()


_small, _large = Budget(SMALL_BUDGET_BYTES), Budget(LARGE_BUDGET_BYTES)


def reserved(size: int) -> AbstractContextManager[None]:
    """Holds `size` bytes of this process's budget for the length of a block."""
    return (_small if size <= SMALL_PICTURE_BYTES else _large).reserved(size)
