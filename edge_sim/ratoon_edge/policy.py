"""What a device may spend: its owner's data, battery and storage."""

from dataclasses import dataclass
from datetime import timedelta

MONTH = timedelta(days=30)


@dataclass(frozen=True)
class Conditions:
    metered: bool = False
    battery: float = 1.0
    charging: bool = False


@dataclass(frozen=True)
class Policy:
    # Bytes of updates a month over a metered network. What is not spent is saved up, for at most
    # `saving_months`, so that a phone that never sees Wi-Fi still gets a large update in the end.
    cellular_budget: int = 2_000_000
    saving_months: float = 6
    # How long a photo waits for Wi-Fi before it goes over a metered network; None waits for good.
    wifi_wait: timedelta | None = timedelta(days=3)
    battery_floor: float = 0.2
    photo_side: int = 1600
    outbox_bytes: int = 500_000_000

    def has_power(self, conditions: Conditions) -> bool:
        return conditions.charging or conditions.battery >= self.battery_floor

    def may_upload(self, conditions: Conditions, waited: timedelta) -> bool:
        # A negative wait means that the clock was set back, and the true wait is unknown.
        return not conditions.metered or (self.wifi_wait is not None and not timedelta() <= waited < self.wifi_wait)

    def may_download(self, size: int, balance: float) -> bool:
        """A file too large ever to save up for goes once the savings are full, and is paid off afterwards."""
        return size <= balance or 0 < self.cellular_budget * self.saving_months <= balance

    def saved_up(self, balance: float, elapsed: timedelta) -> float:
        earned = self.cellular_budget * max(elapsed / MONTH, 0)
        return min(balance + earned, self.cellular_budget * self.saving_months)
