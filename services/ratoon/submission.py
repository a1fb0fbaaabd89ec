"""What a contributor says about a photo, checked before anything is stored."""

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from ratoon.errors import Invalid
from ratoon.settings import Settings
from ratoon.text import Name, Text

# Covers a phone whose time is right but whose zone is wrong.
CLOCK_SLACK = timedelta(days=2)
MAX_COUNT = 10_000
# Programs write 7 as 7.0; but 7.000 is seven thousand in much of the world.
WHOLE = re.compile(r"\+?(\d{1,9})([.,](0{1,2}|0{4,}))?")
# As NumPy saves it, and a spreadsheet's scientific format.
EXPONENT = re.compile(r"\+?\d([.,]\d{1,30})?[eE]\+?0{0,2}\d")


def _whole(value: object) -> int:
    if EXPONENT.fullmatch(text := str(value).strip()):
        text = str(float(text.replace(",", ".")))
    if not (found := WHOLE.fullmatch(text)) or int(found[1]) > MAX_COUNT:
        raise ValueError(f"the count {value!r:.40} is not a whole number of leaves from 0 to {MAX_COUNT}")
    return int(found[1])


LeafCount = Annotated[int, Field(ge=0, le=MAX_COUNT), BeforeValidator(_whole)]


def check_fits(settings: Settings, label: object, count: object, modalities: Collection[str] = ()) -> None:
    """Raises for what the project has no use for, since it would otherwise be dropped without a word."""
    if count is not None and not settings.counts:
        raise Invalid("this project classifies photos, and takes no `count`")
    if label and settings.counts:
        raise Invalid("this project counts leaves, and takes no `label`; send `count`, and a crop's name as `domain`")
    for role in (role for role in modalities if role not in settings.modalities):
        takes = " and ".join(["photos", *settings.modalities])
        raise Invalid(f"this project takes no `{role}`, only {takes}; the setting is `modalities`")


class Submission(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    id: Text | None = Field(None, description="The device's idempotency key, made at capture")
    captured_at: datetime | None = Field(None, description="ISO 8601, best with an offset")
    latitude: float | None = None
    longitude: float | None = None
    label: Name | None = Field(None, description="The proposed label; one that is not known is kept")
    label_source: Name | None = Field(None, description="`user`, or `model` if picked from its suggestions")
    count: LeafCount | None = Field(None, description="The proposed number of leaves")
    group: Name | None = Field(None, description="The same for photos of one plant")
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
