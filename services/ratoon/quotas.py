"""Daily quotas on what uploads may store, for each contributor and for each enrolment key.

An upload is admitted before its object is stored, and charged in the transaction that records it. In between, its
gateway counts it as under way, so that uploads sent side by side cannot outrun a quota. A day is one of UTC.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Self

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from ratoon.errors import TooMany
from ratoon.settings import Settings
from ratoon.tables import Contributor, DailyUsage, Role, Token

MEGABYTE = 1_000_000
# The most of a key's quota that one contributor may use, whatever their own quota is.
SHARE_OF_KEY = 0.5
# Contributors with this many more right labels than wrong ones may go on when their key's quota is used up.
# Anyone can enrol many times over, and could otherwise shut out all who use the app.
PROVEN_LABELS = 3
# How long to wait when only uploads that are still under way, and may yet fail, stand in the way.
SHORT_WAIT_SECONDS = 10

_USAGE = select(DailyUsage).where(DailyUsage.holder.in_(bindparam("holders", expanding=True)))


@dataclass(frozen=True)
class Amount:
    photos: int = 0
    size: int = 0

    def __add__(self, other: Self) -> "Amount":
        return Amount(self.photos + other.photos, self.size + other.size)


@dataclass(frozen=True)
class Quota:
    # Whose it is: the key of its row of `DailyUsage`.
    holder: str
    limit: Amount
    is_shared: bool = False

    def has_room(self, used: Amount, size: int) -> bool:
        """A day's first photo always fits, or one that is larger than the quota would wait for ever."""
        return not used.photos or (used.photos < self.limit.photos and used.size + size <= self.limit.size)


def of_token(token: Token, settings: Settings) -> list[Quota]:
    """The quotas that an upload with this token counts against. An admin, who can change them, has none."""
    if token.role == Role.ADMIN:
        return []
    own = Amount(settings.contributor_daily_photos, round(settings.contributor_daily_mb * MEGABYTE))
    if token.enrolled_by is None:
        return [Quota(_holder(token.contributor_id), own)]
    shared = Amount(settings.key_daily_photos, round(settings.key_daily_mb * MEGABYTE))
    own = Amount(min(own.photos, int(shared.photos * SHARE_OF_KEY)), min(own.size, int(shared.size * SHARE_OF_KEY)))
    return [Quota(_holder(token.contributor_id), own), Quota(f"key {token.enrolled_by}", shared, is_shared=True)]


def refusal(
    quota: Quota, used: Mapping[str, Amount], under_way: Mapping[str, Amount], size: int, now: datetime
) -> TooMany | None:
    """The error for a photo of `size` bytes that the quota has no room for."""
    stored = used.get(quota.holder, Amount())
    if quota.has_room(stored + under_way.get(quota.holder, Amount()), size):
        return None
    midnight = datetime.combine(now.astimezone(UTC).date() + timedelta(days=1), time(), UTC)
    wait = SHORT_WAIT_SECONDS if quota.has_room(stored, size) else math.ceil((midnight - now).total_seconds())
    whose = "the devices of one enrolment key" if quota.is_shared else "one contributor"
    allowed = f"{quota.limit.photos} photos and {quota.limit.size / MEGABYTE:g} MB"
    return TooMany(f"the daily quota of {whose} is {allowed}; keep this photo, and send it again in {wait} s", wait)


def is_proven(session: Session, token: Token) -> bool:
    contributor = session.get_one(Contributor, token.contributor_id)
    return contributor.right - contributor.wrong >= PROVEN_LABELS


def used_today(session: Session, holders: Collection[str], now: datetime) -> dict[str, Amount]:
    if not holders:
        return {}
    rows = session.scalars(_USAGE, {"holders": list(holders)})
    return {row.holder: Amount(row.photos, row.size) for row in rows if row.day == _day(now)}


def totals(uploads: Sequence[tuple[Sequence[Quota], int]]) -> dict[str, Amount]:
    """What these uploads, each given as its quotas and its size, add up to for each holder."""
    amounts: dict[str, Amount] = {}
    for own_quotas, size in uploads:
        for quota in own_quotas:
            amounts[quota.holder] = amounts.get(quota.holder, Amount()) + Amount(1, size)
    return amounts


def charge(session: Session, amounts: Mapping[str, Amount], now: datetime) -> None:
    """Adds to each holder's usage of today. The caller holds the project's lock."""
    if not amounts:
        return
    rows = {row.holder: row for row in session.scalars(_USAGE, {"holders": list(amounts)})}
    for holder, amount in amounts.items():
        row = rows.get(holder) or DailyUsage(holder=holder)
        if row.day == _day(now):
            amount += Amount(row.photos, row.size)
        row.day, row.photos, row.size = _day(now), amount.photos, amount.size
        session.add(row)


def carry_over(session: Session, earlier: Sequence[Token], token: Token, now: datetime) -> None:
    """Starts a device that has enrolled again at what it had used today.

    The usage is copied and not shared, or a stolen phone could go on using up the quota of its owner's other devices.
    """
    used = used_today(session, {_holder(old.contributor_id) for old in earlier}, now).values()
    if used:
        most = Amount(max(amount.photos for amount in used), max(amount.size for amount in used))
        charge(session, {_holder(token.contributor_id): most}, now)


def _holder(contributor_id: int | None) -> str:
    return f"contributor {contributor_id}"


def _day(now: datetime) -> int:
    return now.astimezone(UTC).toordinal()
