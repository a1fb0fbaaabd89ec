"""Dates as people spell them. The machine's own zone and locale never matter."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

from dateutil import parser

from ratoon.errors import Invalid

Order = Literal["dmy", "mdy"]

# Day and month in either order, and then the year.
EITHER_WAY = re.compile(r"(?<![\d:/.-])(\d\d?) ?([/. -]) ?(\d\d?) ?[/. -] ?(\d{4}|\d\d)(?![\d:])[.,-]?")
# Darwin Core allows a year, a month, and a range from one date to another.
VAGUE, RANGE = re.compile(r"(1[6-9]|20)\d\d(-\d\d)?(/.*)?"), re.compile(r"^(\d{4}-\d\d-\d\d[^/]*)/.*")
DEFAULTS = (datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03"))
EXAMPLE = "write it as 2026-03-04, or 2026-03-04T09:30+07:00"


def order_of(texts: Iterable[str]) -> Order | None:
    """The one order in which all of a column's dates can be read, if they show it."""
    pairs = [(int(found[1]) > 12, int(found[3]) > 12) for text in texts if (found := EITHER_WAY.search(text))]
    day_first, month_first = (True, False) in pairs, (False, True) in pairs
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def parse(text: str, order: Order | None) -> datetime | None:
    """None for a year or a month, which is a right date but not a day."""
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # As EXIF has it.
    text = re.sub(r"(?<=\d)([ T]\d\d?)[.h](\d\d)$", r"\1:\2", text)
    if not re.fullmatch(r"\d{4}/\d\d?/.*", text) and VAGUE.fullmatch(text):
        return None
    if re.fullmatch(r"\d{1,7}([.,]\d+)?|\d{9,13}", text):
        raise Invalid(f"the date {text!r} is a bare number, such as a spreadsheet's day count; {EXAMPLE}")
    try:
        return datetime.fromisoformat(RANGE.sub(r"\1", text))
    except ValueError:
        spelling = EITHER_WAY.sub(lambda found: _year_first(found, order), text, count=1)
    # dateutil takes GMT+7 the POSIX way, as seven hours behind.
    spelling = re.sub(r"(GMT|UTC)\s*(?=[+-])|\(.*\)$", "", spelling)
    try:
        # It fills in what is missing from the default, so two defaults show whether anything is.
        first, second = (parser.parse(spelling, default=default, tzinfos=_zone) for default in DEFAULTS)
        swapped = parser.parse(spelling, default=DEFAULTS[0], tzinfos=_zone, dayfirst=True)
    except (ValueError, OverflowError) as error:
        raise Invalid(f"{text!r} is not a date ({error}); {EXAMPLE}") from error
    if first != second:
        raise Invalid(f"the date {text!r} lacks its day, month or year; {EXAMPLE}")
    if swapped != first and not re.search(r"\d{4}[/.-]\d\d?[/.-]\d", spelling):
        raise Invalid(f"the date {text!r} is ambiguous; {EXAMPLE}")
    return first


def _year_first(found: re.Match[str], order: Order | None) -> str:
    first, second = int(found[1]), int(found[3])
    if order is None and first != second and max(first, second) <= 12 and found[2] != ".":
        raise Invalid(f"the date {found[0]!r} is ambiguous: day or month first? Give --date-order dmy or mdy")
    day, month = (second, first) if order == "mdy" or (order is None and second > 12) else (first, second)
    if month > 12:
        raise Invalid(f"the date {found[0]!r} has no month {month}; is --date-order {order or 'dmy'} right?")
    return f"{parser.parserinfo().convertyear(int(found[4]))}-{month:02}-{day:02} "


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(f"the zone {name} means different things in different places")
    return None if offset is None else timezone(timedelta(seconds=offset)) if offset else UTC
