"""What a contributor says about a photo, checked before anything is stored."""

from datetime import UTC, datetime, timedelta
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from ratoon.errors import Invalid
from ratoon.text import Name, Text

# Covers a phone whose time is right but whose zone is wrong.
CLOCK_SLACK = timedelta(days=2)


class Submission(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: Text | None = Field(None, description="The device's idempotency key, made at capture")
    captured_at: datetime | None = Field(None, description="ISO 8601, best with an offset")
    latitude: float | None = None
    longitude: float | None = None
    label: Name | None = Field(None, description="The proposed label; one that is not known is kept")
    label_source: Name | None = Field(None, description="`user`, or `model` if picked from its suggestions")
    group: Name | None = Field(None, description="The same for this device's photos of one plant")
    domain: Name | None = Field(None, description="A site, crop or camera")

    @field_validator("captured_at", mode="before")
    @classmethod
    def _no_bare_date(cls, value: object) -> object:
        # Pydantic reads digits as Unix time, which would put 20260304 in 1970.
        if isinstance(value, str) and value.isdecimal() and 1 < len(value) <= 8:
            raise ValueError(f"captured_at {value!r} is ambiguous; write it as 2026-03-04T09:30:00+07:00")
        return value

    @model_validator(mode="after")
    def _check_position(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("only one of latitude and longitude was sent; send both or neither")
        if self.latitude is not None and abs(self.latitude) > 90:
            raise ValueError(f"latitude {self.latitude} is outside -90..90; are latitude and longitude swapped?")
        if self.longitude is not None and abs(self.longitude) > 180:
            raise ValueError(f"longitude {self.longitude} is outside -180..180")
        if self.latitude == self.longitude == 0:
            # Android blanks a hidden position to zeros.
            self.latitude = self.longitude = None
        return self

    def check_time(self, now: datetime) -> None:
        if self.captured_at and is_in_future(self.captured_at, now):
            raise Invalid(f"captured_at {self.captured_at.isoformat()} is in the future; is the device's clock right?")


def is_in_future(when: datetime | None, now: datetime) -> bool:
    return when is not None and when.replace(tzinfo=when.tzinfo or UTC) > now + CLOCK_SLACK
