"""What an import did, or would do."""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from ratoon import nomenclature, readiness, taxa
from ratoon.importing.entries import Skipped
from ratoon.tables import Project, Split

# Looking for a likely misspelling takes time with the square of the names.
SPELLCHECKED, LIKENESS = 200, 0.88


@dataclass(frozen=True)
class Unmatched:
    """A name that the project did not know. On a verified photo or in a checklist, it makes a new taxon."""

    label: str
    photos: int
    like: str | None


@dataclass(frozen=True)
class Small:
    label: str
    training_photos: int


@dataclass
class Report:
    # The names that a checklist marks as toxic, and that reach no class.
    unreached: list[str] = field(default_factory=list)
    # The unconfirmed labels that are nearly the name of a taxon, each with that name.
    similar: dict[str, str] = field(default_factory=dict)
    imported: int = 0
    # How many of those went to the review queue.
    unverified: int = 0
    duplicates: int = 0
    # A checklist's rows that were taken.
    taxa: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    # The labels that stand for a taxon of another name.
    matched: dict[str, str] = field(default_factory=dict)
    unmatched: list[Unmatched] = field(default_factory=list)
    too_small: list[Small] = field(default_factory=list)
    columns: Mapping[str, str] = field(default_factory=dict)
    ignored_columns: Sequence[str] = ()

    def conclude(self, session: Session, project: Project, unmatched: Counter[str]) -> None:
        if project.settings.counts:
            return
        known = {one.id: one.name for one in taxa.listed(session, project).values() if not one.merged_into}
        by_key = {nomenclature.key(name): name for name in known.values()}
        for place, (label, photos) in enumerate(unmatched.most_common()):
            others = [name for name in known.values() if name != label] if place < SPELLCHECKED else []
            like = [by_key[key] for key in nomenclature.wider(label) if key in by_key]
            like += difflib.get_close_matches(label, others, n=1, cutoff=LIKENESS)
            self.unmatched.append(Unmatched(label, photos, next(iter(like), None)))
        sizes, least = readiness.sizes(session, project), project.settings.min_class_photos
        photographed, train = {taxon for counts in sizes.values() for taxon in counts}, sizes[Split.TRAIN]
        self.too_small = [Small(known[taxon], train[taxon]) for taxon in sorted(photographed) if train[taxon] < least]
