"""Reads the Retry-After header, which another server may fill with anything."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def seconds(header: str, now: datetime) -> float:
    """How long the header asks a client to wait. It holds a number of seconds or a date; anything else counts as 0."""
    header = header.strip()
    if header.isdecimal():
        return float(header)
    try:
        until = parsedate_to_datetime(header)
        return max((until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds(), 0.0)
    except (ValueError, OverflowError):
        return 0.0
