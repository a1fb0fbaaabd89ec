"""Whether a certificate's dates will do, on a device whose clock may be years wrong.

Nothing that the peer says about the time counts here. Only these do: the device's clock, the date of this library,
and the date of the newest manifest that the project has signed.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

# It is certainly later than this. Move it on with each release of the library.
LIBRARY_DATE = datetime(2027, 1, 1, tzinfo=UTC)
# A certificate that the device's clock says expired less long ago than this is taken to have expired.
FAR_AHEAD = timedelta(days=365)


@dataclass(frozen=True)
class Knowledge:
    """What the device knew before it connected."""

    # When the newest manifest that it has accepted was signed.
    signed_at: datetime | None = None
    has_pinned_key: bool = False


def objection(expiry: datetime, clock: datetime, known: Knowledge) -> str | None:
    """Why a certificate with this expiry is refused, or None if it may well be valid.

    A certificate that seems not to be valid yet is no danger: its authority has vouched for it already.
    """
    past = max(LIBRARY_DATE, known.signed_at or LIBRARY_DATE)
    if expiry < past:
        return f"the certificate expired on {expiry:%Y-%m-%d}, and it is {past:%Y-%m-%d} or later"
    if clock <= expiry:
        return None
    expired = f"the certificate expired on {expiry:%Y-%m-%d}, and by the device's clock it is {clock:%Y-%m-%d}"
    if clock - expiry < FAR_AHEAD:
        return f"{expired}; renew the certificate, or set the clock"
    # The clock may be right after all. Without a pinned key, the peer could then supply its own, and a model.
    if not known.has_pinned_key:
        return f"{expired}; set the clock, or give the app the project's public key"
    return None
