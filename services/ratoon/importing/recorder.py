"""Writes an import's taxa and observations, a batch in each transaction, and keeps its report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import contributors, flags, ingest, splits, taxa, taxon_edits, verdicts
from ratoon.errors import Invalid
from ratoon.importing import checklist
from ratoon.importing.entries import Entry, Listed, Naming, Skipped
from ratoon.importing.report import Report
from ratoon.ingest import StoredPhoto
from ratoon.objects import sha256
from ratoon.tables import Contributor, Observation, Project, State, Taxon
from ratoon.text import fold

CONTESTED = ("doubt", "disputed", "second_opinion")


class Recorder:
    """Callers hold the project's lock."""

    def __init__(
        self, shared_names: set[str], told_apart: set[str], similar: Mapping[str, str], unverified: bool, new_taxa: bool
    ) -> None:
        """`similar` has the labels that are nearly a known name, which only `new_taxa` lets become taxa."""
        self.report, self.unmatched = Report(), Counter[str]()
        # The ids of the taxa that each of a checklist's toxic names has reached, and the names that are yet to.
        self.reached: dict[str, set[int]] = {}
        self._unmarked: list[str] = []
        self.added_taxa = 0
        self._shared, self._unverified = shared_names, unverified
        self._told_apart = told_apart
        self._similar, self._new_taxa = similar, new_taxa
        self._ids: dict[Naming, int] = {}
        self._pairs: list[tuple[str, int, str]] = []

    def taxa(self, session: Session, project: Project, rows: Sequence[Listed]) -> None:
        """Takes rows of a checklist."""
        for row in rows:
            try:
                # A row that says no more than `toxic` is a line of a toxic list, and may well name a whole genus.
                if row.taxon != Naming(name=row.taxon.name, toxicity="toxic"):
                    self._taxon(session, project, row)
            except Invalid as error:
                self.report.skipped.append(Skipped(row.where, str(error)))
                continue
            self.report.taxa += 1
            if row.taxon.toxicity == "toxic":
                self._unmarked.append(row.taxon.name)

    @property
    def has_unmarked_names(self) -> bool:
        return bool(self._unmarked)

    def mark_toxic(self, session: Session, project: Project) -> None:
        """Marks all that the toxic rows so far reach. It follows the last row, which may spare a species of a genus."""
        if self._unmarked:
            self.reached |= flags.mark_toxic(session, project, self._unmarked, by_number=False)
            self._unmarked = []

    def _taxon(self, session: Session, project: Project, row: Listed) -> None:
        found = checklist.candidates(session, project, row.taxon, self._shared)
        found = found or checklist.annotated(session, project, row.taxon)
        checklist.check(found, row.taxon)
        self._take(session, project, row.where, row.taxon, next(iter(found), None))

    def photos(
        self, session: Session, project: Project, batch: Sequence[tuple[Entry, StoredPhoto]], now: datetime
    ) -> None:
        own = select(Observation).where(Observation.project_id == project.id)
        stored = session.scalars(own.where(Observation.sha256.in_([photo.sha256 for _, photo in batch])))
        known, arrivals = {one.sha256: one for one in stored}, []
        for entry, photo in batch:
            if entry.taxon and self._awaits_confirmation(entry):
                self.report.similar[entry.taxon.name] = self._similar[entry.taxon.name]
            try:
                if earlier := known.get(photo.sha256):
                    self._again(session, project, entry, earlier, now)
                else:
                    arrivals.append(known.setdefault(photo.sha256, self._new(session, project, entry, photo, now)))
            except Invalid as error:
                self.report.skipped.append(Skipped(entry.where, str(error)))
        splits.place(session, project, arrivals)

    @property
    def has_look_alikes(self) -> bool:
        return bool(self._pairs)

    def pair_look_alikes(self, session: Session, project: Project) -> None:
        """Last, since a row may name a taxon that a later row describes."""
        known = taxa.catalogue(session, project)
        for where, taxon_id, name in self._pairs:
            try:
                others = flags.look_alikes(session, project, known, name, adds=True)
                taxon_edits.pair(session, taxa.current(session, taxon_id), others)
            except Invalid as error:
                self.report.skipped.append(Skipped(where, f"its look-alike is left out: {error}"))
        # A look-alike that the project did not know may be misspelt.
        added = taxa.catalogue(session, project).taxa
        self.unmatched.update({added[taxon_id].name: 0 for taxon_id in added.keys() - known.taxa.keys()})

    def is_verified(self, entry: Entry) -> bool:
        return entry.details.verified and not self._unverified and not self._awaits_confirmation(entry)

    def _awaits_confirmation(self, entry: Entry) -> bool:
        """Whether the label is nearly a known name, and nothing else in its row says which plant it is."""
        is_bare = entry.taxon and entry.taxon == Naming(name=entry.taxon.name)
        return bool(entry.taxon and is_bare and entry.taxon.name in self._similar and not self._new_taxa)

    def _new(self, session: Session, project: Project, entry: Entry, photo: StoredPhoto, now: datetime) -> Observation:
        entry.details.check_time(now)
        contributor = None if self.is_verified(entry) else contributors.backlog(session, project)
        # A warning holds even while the photo's label is in question.
        is_flagged = entry.taxon and (entry.taxon.toxicity == "toxic" or entry.taxon.sensitive)
        taxon = (self._verdict if contributor is None or is_flagged else self._known)(session, project, entry)
        label = taxon.name if taxon else entry.taxon.name if entry.taxon else None
        observation = ingest.new(
            project, photo, entry.details.model_copy(update={"label": label}), label, contributor, now
        )
        if entry.details.split:
            observation.split = entry.details.split
        _fill_in(observation, entry)
        if contributor is None:
            self._verify(session, project, entry, observation, now)
        if label and (taxon is None or label in self.unmatched):
            self.unmatched[label] += 1
        self.report.imported += 1
        self.report.unverified += contributor is not None
        return observation

    def _again(self, session: Session, project: Project, entry: Entry, earlier: Observation, now: datetime) -> None:
        if earlier.erased:
            raise Invalid("its contributor had this photo erased")
        # Running an import again must not overrule the doubts that its labels have met since.
        if not self.is_verified(entry) or (earlier.state == State.PENDING and earlier.reason in CONTESTED):
            self.report.duplicates += 1
        elif earlier.state == State.PENDING:
            self._verify(session, project, entry, earlier, now)
            self.report.imported += 1
        elif earlier.taxon and earlier.taxon is not self._known(session, project, entry):
            raise Invalid(f"the same photo is already in the project as {earlier.taxon.name!r}")
        elif earlier.count not in (None, entry.details.count):
            raise Invalid(f"the same photo is already in the project, with {earlier.count} leaves")
        else:
            self.report.duplicates += 1
            if earlier.taxon:
                self._verdict(session, project, entry)
        if earlier.contributor_id is None or session.get_one(Contributor, earlier.contributor_id).is_backlog:
            _fill_in(earlier, entry)
            if earlier.id and entry.details.group and earlier.group_name is None:
                splits.name_group(session, project, earlier, entry.details.group)

    def _verify(
        self, session: Session, project: Project, entry: Entry, observation: Observation, now: datetime
    ) -> None:
        taxon, fit, count = self._verdict(session, project, entry), entry.details.fit_to_train, entry.details.count
        verdicts.settle(session, project, observation, State.VERIFIED, now, taxon, "import", fit, count)

    def _verdict(self, session: Session, project: Project, entry: Entry) -> Taxon | None:
        return self._resolved(session, project, entry.where, entry.taxon) if entry.taxon else None

    def _resolved(self, session: Session, project: Project, where: str, naming: Naming) -> Taxon:
        if naming in self._ids:
            return taxa.current(session, self._ids[naming])
        found = checklist.candidates(session, project, naming, self._shared)
        return self._take(session, project, where, naming, next(iter(found), None))

    def _known(self, session: Session, project: Project, entry: Entry) -> Taxon | None:
        """Changes no taxon. A name that several share is left to a curator."""
        if entry.taxon is None:
            return None
        if entry.taxon in self._ids:
            return taxa.current(session, self._ids[entry.taxon])
        try:
            return next(iter(checklist.candidates(session, project, entry.taxon, self._shared)), None)
        except Invalid:
            return None

    def _take(self, session: Session, project: Project, where: str, naming: Naming, taxon: Taxon | None) -> Taxon:
        if taxon is None:
            is_similar = naming.name in self._similar
            is_distinct = self._new_taxa if is_similar else naming.name in self._told_apart
            if is_similar and not is_distinct:
                self.report.similar[naming.name] = self._similar[naming.name]
            taxon = taxa.add(session, project, naming.name, is_distinct=is_distinct)
            self.added_taxa += 1
            self.unmatched[taxon.name] += 0
        if naming != Naming(name=naming.name):
            checklist.describe(session, project, taxon, checklist.unshared(naming, self._shared))
        if fold(taxon.name) != fold(naming.name):
            self.report.matched[naming.name] = taxon.name
        self._ids[naming] = taxon.id
        self._pairs += [(where, taxon.id, name) for name in naming.look_alikes]
        return taxon


def url_hash(entry: Entry) -> str | None:
    """A URL may hold a secret, and be too long for an index."""
    return sha256(entry.photo.encode()) if isinstance(entry.photo, str) else None


def _fill_in(observation: Observation, entry: Entry) -> None:
    """Adds what the observation lacks, so that a table can follow the folder that it describes."""
    details = entry.details
    given = {
        name: getattr(details, name) for name in ("licence", "creator", "source", "domain", "latitude", "longitude")
    }
    given |= {"captured_at": details.captured_at and details.captured_at.isoformat(), "url_hash": url_hash(entry)}
    for name, value in given.items():
        if value is not None and getattr(observation, name) is None:
            setattr(observation, name, value)
