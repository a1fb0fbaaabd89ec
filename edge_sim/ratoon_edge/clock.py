"""Time is passed in, so that months can be simulated. A device's own may be years wrong."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], datetime]

# A wrong time zone is less than this.
WRONG_BY = timedelta(days=1)


def system_clock() -> datetime:
    return datetime.now(UTC)


def corrected(taken: datetime, device_now: datetime, server_now: datetime) -> datetime | None:
    """A time of capture, moved by the device's error if it was read off the same wrong clock. None if it is unknown."""
    instant = taken.replace(tzinfo=taken.tzinfo or UTC)
    error = server_now - device_now
    shift = error if abs(error) > WRONG_BY and abs(instant - device_now) < abs(instant - server_now) else timedelta()
    return taken + shift if instant + shift < server_now + WRONG_BY else None
