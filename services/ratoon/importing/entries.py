"""What every kind of source is read into."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field

from ratoon.submission import Submission
from ratoon.tables import Split
from ratoon.taxon_edits import Label, Locale, Toxicity
from ratoon.text import Link, Name
from ratoon_edge import media


@dataclass(frozen=True)
class Skipped:
    where: str
    reason: str


class Naming(BaseModel):
    """What a source says of a taxon."""

    model_config = ConfigDict(frozen=True)

    name: Label
    synonyms: tuple[Label, ...] = ()
    gbif_key: int | None = Field(None, ge=1, lt=2**31)
    genus: Name | None = None
    family: Name | None = None
    # The first in each locale is the one to display.
    common_names: tuple[tuple[Locale | None, Label], ...] = ()
    toxicity: Toxicity | None = None
    sensitive: bool | None = None
    look_alikes: tuple[Label, ...] = ()


class Details(Submission):
    """What a source says of a photo, but for its label."""

    licence: Name | None = None
    creator: Link | None = None
    source: Link | None = None
    verified: bool = True
    fit_to_train: bool = True
    # From Ratoon's own exports: the split, and the hash of the photo before its tags were taken off.
    split: Split | None = None
    sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")


@dataclass(frozen=True)
class Entry:
    where: str
    # Reads the photo, or is its URL.
    photo: Callable[[], bytes] | str
    taxon: Naming | None
    details: Details = field(default_factory=Details)
    # Reads each measurement that goes with the photo, by role.
    modalities: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)

    def packed(self, photo: bytes) -> bytes:
        return media.pack(photo, **{role: read() for role, read in self.modalities.items()})


@dataclass(frozen=True)
class Listed:
    """A row of a checklist."""

    where: str
    taxon: Naming


Item = Entry | Listed | Skipped
