"""Limits on requests a minute, counted across gateways in the database.

A gateway reports a caller's requests a twentieth of the limit at a time. So ordinary callers cost no write, and each
gateway lets at most that many more through than the limit.
"""

import math
import time
from collections import Counter
from collections.abc import Callable

from sqlalchemy import delete
from sqlalchemy.dialects import postgresql, sqlite

from ratoon.database import Database
from ratoon.errors import TooMany
from ratoon.tables import RateCount

WINDOW_SECONDS, STEPS = 60, 20


class Rates:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._clock = clock
        self._window = 0
        self._own: Counter[str] = Counter()
        self._spent: set[str] = set()

    def count(self, key: str, limit: int) -> Callable[[], None] | None:
        """Raises TooMany. Now and then it returns a report, which the caller has to run where it may block."""
        if (window := int(self._clock() // WINDOW_SECONDS)) != self._window:
            self._window, self._own, self._spent = window, Counter(), set()
        if key in self._spent:
            wait = math.ceil(WINDOW_SECONDS - self._clock() % WINDOW_SECONDS)
            raise TooMany(f"the limit is {limit} such requests a minute; try again in {wait} s", wait)
        self._own[key] += 1
        step, spent = max(limit // STEPS, 1), self._spent

        def report() -> None:
            if self._add(key, window, step) >= limit:
                spent.add(key)

        return None if self._own[key] % step else report

    def _add(self, key: str, window: int, requests: int) -> int:
        with self._database.write() as session:
            session.execute(delete(RateCount).where(RateCount.minute < window - 1))
            insert = postgresql.insert if session.get_bind().dialect.name == "postgresql" else sqlite.insert
            row = insert(RateCount).values(key=key, minute=window, requests=requests)
            added = row.on_conflict_do_update(
                index_elements=["minute", "key"], set_={"requests": RateCount.requests + requests}
            )
            return session.scalars(added.returning(RateCount.requests)).one()
