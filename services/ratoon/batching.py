"""Work in batches: on a stream that is never held whole, or on requests that arrive together."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

from ratoon.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")

LINGER_SECONDS = 0.04


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def ahead(threads: Executor, work: Callable[[T], R], items: Iterable[T], most: int) -> Iterator[R]:
    """In order, with this many under way while the caller uses one."""
    waiting: deque[Future[R]] = deque()
    for item in items:
        waiting.append(threads.submit(work, item))
        if len(waiting) > most:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


class Batcher(Generic[T, R]):
    """Does together whatever arrived while the last batch was being done. A batch waits only for what is expected."""

    def __init__(self, work: Callable[[Sequence[T]], Sequence[R | Exception]], most: int = 256) -> None:
        """`work` returns each item's result, or the exception to raise for it."""
        self._work = work
        self._most = most
        self._waiting: deque[tuple[T, Future[R]]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._is_called = False
        self._expected = 0
        self._arrivals = threading.Condition()

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """Within the block an item is being made ready, and a batch waits a little for it."""
        with self._arrivals:
            self._expected += 1
        try:
            yield
        finally:
            with self._arrivals:
                self._expected -= 1
                self._arrivals.notify()

    def submit(self, item: T) -> Future[R]:
        self._waiting.append((item, future := Future[R]()))
        if not self._is_called:
            self._is_called = True
            self._thread.submit(self._drain)
        return future

    def _drain(self) -> None:
        self._is_called = False
        while self._waiting:
            with self._arrivals:
                self._arrivals.wait_for(lambda: not self._expected, LINGER_SECONDS)
            taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._most))]
            if batch := [one for one in taken if one[1].set_running_or_notify_cancel()]:
                self._do(batch)

    def _do(self, batch: list[tuple[T, Future[R]]]) -> None:
        try:
            results = self._work([item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Unavailable):
                # One item's fault must not fail the others.
                for one in batch:
                    self._do([one])
                return
            results = [error] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
