"""Applies the journal's facts about taxa. They go by name, since a backup does not know the ids of later taxa."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from ratoon import taxa, taxon_edits
from ratoon.journal.facts import TaxonFact, TaxonMarked, TaxonMerged, TaxonRenamed
from ratoon.journal.watching import IS_GIVEN
from ratoon.tables import LookAlike, Project, Taxon
from ratoon.taxon_edits import Changes
from ratoon.text import fold


def apply(session: Session, project: Project, fact: TaxonFact, now: datetime) -> bool:
    """Says whether that changed anything. `taxon_edits.follow_up` has to follow the last fact."""
    match fact:
        case TaxonRenamed():
            return _rename(session, project, fact, now)
        case TaxonMerged():
            return _merge(session, project, fact, now)
        case TaxonMarked():
            return _mark(session, project, fact, now)


def _rename(session: Session, project: Project, fact: TaxonRenamed, now: datetime) -> bool:
    taxon = _named(session, project, fact.name)
    if taxon is None or taxon.name == fact.new_name:
        return False
    taxon_edits.change(session, project, _label(taxon), Changes.model_construct(rename=fact.new_name), now)
    return True


def _merge(session: Session, project: Project, fact: TaxonMerged, now: datetime) -> bool:
    if (taxon := _named(session, project, fact.name)) is None:
        return False
    if (successor := _named_or_added(session, project, fact.into)) is taxon:
        return False
    taxon_edits.merge(session, project, _label(taxon), _label(successor), now)
    return True


def _mark(session: Session, project: Project, fact: TaxonMarked, now: datetime) -> bool:
    existing = _named(session, project, fact.name)
    if existing is None and not (fact.toxicity == "toxic" or fact.sensitive or fact.look_alikes):
        return False
    taxon = existing or taxa.add(session, project, fact.name)
    wanted = {_named_or_added(session, project, name).id for name in fact.look_alikes}
    paired = set(session.scalars(select(LookAlike.other_id).where(LookAlike.taxon_id == taxon.id, IS_GIVEN)))
    is_changed = (taxon.toxicity, taxon.sensitive, paired) != (fact.toxicity, fact.sensitive, wanted)
    taxon.toxicity = fact.toxicity
    taxon.sensitive = fact.sensitive
    taxon.listed_as = fact.listed_as
    taxon.is_distinct = fact.is_distinct
    if paired - wanted:
        taxon_edits.change(session, project, _label(taxon), Changes(look_alikes=[]), now)
    taxon_edits.pair(session, taxon, sorted(wanted))
    return is_changed


def _named(session: Session, project: Project, name: str) -> Taxon | None:
    """By its name, or else a synonym. A genus must not be taken for a species that has it as a common name."""
    meant = taxa.meanings(session, project, name, by_number=False)
    by_name = [taxon for taxon in meant if fold(taxon.name) == fold(name)]
    by_synonym = [taxon for taxon in meant if fold(name) in map(fold, taxon.synonyms)]
    return taxa.sole(by_name or by_synonym)


def _named_or_added(session: Session, project: Project, name: str) -> Taxon:
    return _named(session, project, name) or taxa.add(session, project, name)


def _label(taxon: Taxon) -> str:
    return f"taxon:{taxon.id}"
