"""A project's observations and taxa as rows, under the column names that an import knows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from ratoon import positions, readiness, taxa
from ratoon.contributors import CREATOR
from ratoon.importing.class_folders import PART
from ratoon.importing.trees import is_clutter
from ratoon.tables import Contributor, Observation, Project, State
from ratoon.taxa import Class

Cells = Mapping[str, str | float | bool | None]

# What some file system refuses in a name, or reads as something else.
UNSAFE = re.compile(r'[<>:"/\\|?*]|^[.\s]|[.\s]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
LONGEST_FOLDER = 200
UNVERIFIED, COUNTED = "_unverified", "pictures"


@dataclass(frozen=True)
class Record:
    id: str
    photo: str
    taxon: Class | None
    cells: Cells

    @property
    def folder(self) -> str:
        if self.taxon is None:
            return COUNTED if "count" in self.cells else UNVERIFIED
        name = UNSAFE.sub("_", self.taxon.name).encode()[:LONGEST_FOLDER].decode(errors="ignore")
        is_changed = name != self.taxon.name or PART.fullmatch(name) or name == UNVERIFIED or is_clutter(name)
        # The id keeps apart two names that only differed in what was replaced.
        return f"{name} ({self.taxon.id})" if is_changed or name.lower().endswith((".csv", ".xml")) else name


def counts(session: Session, project: Project, pending: bool) -> tuple[int, int]:
    """How many there are to export, and how many more are left out for their licence."""
    count = select(func.count()).select_from(Observation).where(_wanted(pending))
    every = session.scalars(count.where(Observation.project_id == project.id)).one()
    allowed = session.scalars(count.where(readiness.licensed(session, project))).one()
    return allowed, every - allowed


def of_observations(session: Session, project: Project, pending: bool) -> Iterator[Record]:
    known, guarded = taxa.listed(session, project), positions.sensitive_groups(session, project)
    is_counting = project.settings.counts
    query = select(Observation.__table__, CREATOR.label("credited")).outerjoin(Contributor)
    query = query.where(readiness.licensed(session, project), _wanted(pending)).order_by(Observation.id)
    for one in session.execute(query.execution_options(yield_per=1000)):
        taxon = known.get(one.taxon_id) if one.state == State.VERIFIED else None
        is_obscured = one.group_id in guarded and one.latitude is not None
        latitude, longitude = (
            positions.obscured(one.latitude, one.longitude) if is_obscured else (one.latitude, one.longitude)
        )
        count = one.count if one.state == State.VERIFIED else one.proposed_count
        cells = {
            **({"count": count} if is_counting else {"label": taxon.name if taxon else one.proposed_label}),
            "captured_at": one.captured_at,
            "latitude": latitude,
            "longitude": longitude,
            "coordinates_obscured": is_obscured,
            # A contributor's name for a group holds only among their own photos.
            "group": f"{one.contributor_id}/{one.group_name}"[:255]
            if one.contributor_id and one.group_name and not is_counting
            else one.group_name,
            "domain": one.domain,
            "licence": one.licence,
            "creator": one.credited,
            "source": one.source,
            "fit_to_train": one.fit_to_train,
            "ratoon_state": one.state,
            "ratoon_split": one.split,
            "ratoon_sha256": one.sha256,
        }
        yield Record(one.public_id, one.sha256, taxon, cells)


def of_taxa(session: Session, project: Project) -> list[Cells]:
    known = {id: taxon for id, taxon in taxa.listed(session, project).items() if not taxon.merged_into}
    locales = sorted({locale for taxon in known.values() for locale in taxon.names})
    return [
        {
            "label": taxon.name,
            "synonyms": _joined(*taxon.synonyms),
            "gbif_key": taxon.gbif_key,
            "genus": taxon.genus,
            "family": taxon.family,
            "toxicity": taxon.toxicity,
            "sensitive": taxon.sensitive or None,
            "look_alikes": _joined(*(known[other].name for other in taxon.look_alikes)),
            **{f"name:{locale}": _joined(*filter(None, [taxon.names.get(locale)])) for locale in locales},
            "other_names": _joined(*(name for name in taxon.common_names if name not in taxon.names.values())),
        }
        for taxon in known.values()
    ]


def _joined(*names: str) -> str:
    """A bar anywhere in a cell tells an import that its commas and semicolons are part of the names."""
    return " | ".join(names) + (" |" if len(names) == 1 and re.search("[,;]", names[0]) else "")


def _wanted(pending: bool) -> ColumnElement[bool]:
    return Observation.state.in_([State.VERIFIED, *[State.PENDING] * pending])
