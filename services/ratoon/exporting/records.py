"""A project's observations and taxa as rows, under the column names that an import knows.

Nothing in the record of a sensitive taxon, nor its place among the others, may tie it to a record with an exact
position: a walker's next photo is taken a few steps away.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from sqlalchemy import ColumnElement, Row, func, select
from sqlalchemy.orm import Session

from ratoon import positions, readiness, taxa
from ratoon.contributors import CREATOR
from ratoon.exporting import credits
from ratoon.importing.class_folders import PART
from ratoon.importing.trees import is_clutter
from ratoon.objects import sha256
from ratoon.tables import Contributor, Observation, Project, State
from ratoon.taxa import Class

Cells = Mapping[str, str | float | bool | None]

# What some file system refuses in a name, or reads as something else.
UNSAFE = re.compile(r'[<>:"/\\|?*]|^[.\s]|[.\s]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
LONGEST_FOLDER = 200
UNVERIFIED, COUNTED = "_unverified", "pictures"
# All that the record of a sensitive taxon keeps as it is. Any other column, a future one too, is left empty.
HARMLESS = ("label", "count", "fit_to_train", "ratoon_state", "ratoon_sha256")
WITHHELD = f"Sensitive taxon: time, site and credit are withheld; see {credits.FILE}"


@dataclass(frozen=True)
class Record:
    id: str
    photo: str
    taxon: Class | None
    cells: Cells
    # For the credits of the whole export, even where the cells leave them out.
    creator: str | None
    licence: str | None
    is_sensitive: bool = False

    @property
    def folder(self) -> str:
        if self.taxon is None:
            return COUNTED if "count" in self.cells else UNVERIFIED
        name = UNSAFE.sub("_", self.taxon.name).encode()[:LONGEST_FOLDER].decode(errors="ignore")
        is_changed = name != self.taxon.name or PART.fullmatch(name) or name == UNVERIFIED or is_clutter(name)
        if not is_changed and not name.lower().endswith((".csv", ".xml")):
            return name
        # The hash keeps apart two names that only differed in what was replaced. An id would date the taxon.
        return f"{name} ({sha256(self.taxon.name.encode())[:8]})"


def counts(session: Session, project: Project, pending: bool) -> tuple[int, int]:
    """How many there are to export, and how many more are left out for their licence."""
    count = select(func.count()).select_from(Observation).where(_wanted(pending))
    every = session.scalars(count.where(Observation.project_id == project.id)).one()
    allowed = session.scalars(count.where(readiness.licensed(session, project))).one()
    return allowed, every - allowed


def of_observations(session: Session, project: Project, pending: bool) -> Iterator[Record]:
    """The records in the order of their arrival, and then those of sensitive taxa in the order of their random ids."""
    known, guarded = taxa.listed(session, project), positions.sensitive_groups(session, project)
    is_counting = project.settings.counts
    query = select(Observation.__table__, CREATOR.label("credited")).outerjoin(Contributor)
    query = query.where(readiness.licensed(session, project), _wanted(pending)).order_by(Observation.id)
    sensitive = []
    aliases: defaultdict[str, str] = defaultdict(lambda: str(uuid.uuid4()))
    for row in session.execute(query.execution_options(yield_per=1000)):
        record = _record(row, known.get(row.taxon_id) if row.state == State.VERIFIED else None, is_counting)
        if row.group_id in guarded:
            sensitive.append(_concealed(record, row.latitude, row.longitude, aliases[row.group_id]))
        else:
            yield record
    yield from sorted(sensitive, key=attrgetter("id"))


def _record(row: Row[Any], taxon: Class | None, is_counting: bool) -> Record:
    count = row.count if row.state == State.VERIFIED else row.proposed_count
    cells = {
        **({"count": count} if is_counting else {"label": taxon.name if taxon else row.proposed_label}),
        "captured_at": row.captured_at,
        "latitude": row.latitude,
        "longitude": row.longitude,
        "coordinates_obscured": False,
        # A contributor's name for a group holds only among their own photos.
        "group": f"{row.contributor_id}/{row.group_name}"[:255]
        if row.contributor_id and row.group_name and not is_counting
        else row.group_name,
        "domain": row.domain,
        "licence": row.licence,
        "creator": row.credited,
        "source": row.source,
        "fit_to_train": row.fit_to_train,
        "ratoon_state": row.state,
        "ratoon_split": row.split,
        "ratoon_sha256": row.sha256,
        "information_withheld": None,
    }
    return Record(row.public_id, row.sha256, taxon, cells, row.credited, row.licence)


def _concealed(record: Record, latitude: float | None, longitude: float | None, group_alias: str) -> Record:
    """The record as the public may see it. One with no position is concealed too, as its time would lead to one."""
    cells = {name: cell if name in HARMLESS else None for name, cell in record.cells.items()}
    cells |= {"group": group_alias, "information_withheld": WITHHELD, "coordinates_obscured": latitude is not None}
    if latitude is not None and longitude is not None:
        cells["latitude"], cells["longitude"] = positions.obscured(latitude, longitude)
    return replace(record, cells=cells, is_sensitive=True)


def of_taxa(session: Session, project: Project) -> list[Cells]:
    """The checklist, by name: the order in which taxa were added tells between which records each was first seen."""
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
            "look_alikes": _joined(*sorted(known[other].name for other in taxon.look_alikes)),
            **{f"name:{locale}": _joined(*filter(None, [taxon.names.get(locale)])) for locale in locales},
            "other_names": _joined(*(name for name in taxon.common_names if name not in taxon.names.values())),
        }
        for taxon in sorted(known.values(), key=attrgetter("name"))
    ]


def _joined(*names: str) -> str:
    """A bar anywhere in a cell tells an import that its commas and semicolons are part of the names."""
    return " | ".join(names) + (" |" if len(names) == 1 and re.search("[,;]", names[0]) else "")


def _wanted(pending: bool) -> ColumnElement[bool]:
    return Observation.state.in_([State.VERIFIED, *[State.PENDING] * pending])
