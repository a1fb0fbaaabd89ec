"""Decides which taxa a toxic, sensitive or look-alike flag reaches, and writes it on them.

A warning that is missing can poison somebody, and one too many costs a second look, so a flag reaches whatever its
name could mean. Only a taxon that a person has marked harmless is spared. Callers hold the project's lock.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from ratoon import name_matching, nomenclature, taxa
from ratoon.catalogue import Catalogue, common_names
from ratoon.errors import NotFound, SimilarName
from ratoon.tables import LookAlike, Project, Taxon
from ratoon.text import fold


def reach(catalogue: Catalogue, name: str, *, slips: bool = True) -> set[int]:
    """The ids of the taxa that a flag on this name reaches.

    Those are the taxa that have the name, whatever author or remark follows it; all that is within it, if it is a
    family, a genus or a species; and, with `slips`, those whose names differ from it by diacritics or a slip.
    """
    reached = catalogue.every_name.same(name) | catalogue.scientific.narrower(name) | catalogue.groups.same(name)
    misspelt = catalogue.every_name.misspelt(name) if slips else set()
    return reached | {taxon_id for taxon_id in misspelt if not catalogue.taxa[taxon_id].is_distinct}


def reach_of_taxon(catalogue: Catalogue, taxon: Taxon) -> set[int]:
    """The ids of the taxa that a flag on this taxon reaches, by all its names."""
    sure, likely = {taxon.id}, set[int]()
    for name in (taxon.name, *(synonym for synonym in taxon.synonyms if not _is_wider(synonym, taxon.name))):
        sure |= reach(catalogue, name, slips=False)
        likely |= catalogue.every_name.misspelt(name)
    # Two species may share a common name, so it reaches only a class that has no other.
    for name in common_names(taxon):
        likely |= catalogue.main_names.same(name) | catalogue.main_names.misspelt(name)
    return sure | {other for other in likely if not _are_told_apart(taxon, catalogue.taxa[other])}


def _is_wider(synonym: str, name: str) -> bool:
    """Whether it is a genus or a species that the taxon is no longer, as after renaming `Solanum sp.`."""
    former, own = (name_matching.spelling(text).stem.split() for text in (synonym, name))
    return len(former) < len(own) and (len(former) == 1 or former == own[: len(former)])


def _are_told_apart(flagged: Taxon, other: Taxon) -> bool:
    has_another_key = None not in (flagged.gbif_key, other.gbif_key) and flagged.gbif_key != other.gbif_key
    return other.is_distinct or has_another_key


def spread(session: Session, project: Project) -> None:
    """Writes every flag on all the taxa that it reaches. Call it after any change to taxa."""
    catalogue = taxa.catalogue(session, project)
    for entry in {entry for taxon in catalogue.taxa.values() for entry in taxon.listed_as}:
        for listed in (catalogue.taxa[taxon_id] for taxon_id in reach(catalogue, entry, slips=False)):
            if listed.toxicity == "unknown":
                listed.toxicity = "toxic"
                listed.listed_as = list(dict.fromkeys([*listed.listed_as, entry]))
    toxic = [taxon for taxon in catalogue.taxa.values() if taxon.toxicity == "toxic"]
    sensitive = [taxon for taxon in catalogue.taxa.values() if taxon.sensitive]
    # Each list grows as it is walked, since a taxon that is reached passes the flag on under its own names.
    for taxon in toxic:
        for other in (catalogue.taxa[other_id] for other_id in reach_of_taxon(catalogue, taxon)):
            if other.toxicity == "unknown":
                other.toxicity = "toxic"
                toxic.append(other)
    for taxon in sensitive:
        for other in (catalogue.taxa[other_id] for other_id in reach_of_taxon(catalogue, taxon)):
            if not other.sensitive:
                other.sensitive = True
                sensitive.append(other)
    _spread_look_alikes(session, project, catalogue)
    taxa.note_change(project)


def _spread_look_alikes(session: Session, project: Project, catalogue: Catalogue) -> None:
    own = (LookAlike.project_id == project.id, LookAlike.listed)
    session.execute(delete(LookAlike).where(*own, LookAlike.inherited))
    given = {(pair.taxon_id, pair.other_id) for pair in session.scalars(select(LookAlike).where(*own))}
    toxic = {taxon.id: taxon for taxon in catalogue.taxa.values() if taxon.toxicity == "toxic"}
    pairs = {
        (reached, other_id)
        for taxon_id, other_id in given
        if other_id in toxic
        for reached in reach_of_taxon(catalogue, catalogue.taxa[taxon_id])
    }
    # A class that is a whole genus has the genus's toxic species in it, though it is not toxic as a whole.
    for taxon in toxic.values():
        wider = catalogue.main_names.wider(taxon.name)
        pairs |= {(other_id, taxon.id) for other_id in wider if catalogue.taxa[other_id].toxicity == "unknown"}
    rows = [{"taxon_id": first, "other_id": second} for first, second in sorted(pairs - given) if first != second]
    if rows:
        session.execute(insert(LookAlike).values(project_id=project.id, listed=True, inherited=True), rows)


def mark_toxic(session: Session, project: Project, names: Iterable[str], *, by_number: bool) -> dict[str, set[int]]:
    """Marks what each name of a toxic list reaches, and returns the ids by name. `spread` has to follow.

    A name that no taxon surely has becomes one, so that photos which come later, and look-alikes, find it marked.
    """
    catalogue = taxa.catalogue(session, project)
    names = list(dict.fromkeys(names))
    meant = taxa.meanings_of(session, project, names, by_number=by_number)
    reached = {}
    for name in names:
        named = {taxon.id for taxon in meant[name]} | catalogue.scientific.named(name)
        sure = named | reach(catalogue, name, slips=False)
        reached[name] = sure if named or catalogue.every_name.same(name) else sure | reach(catalogue, name)
        for taxon in (session.get_one(Taxon, taxon_id) for taxon_id in reached[name]):
            # A list that names a species overrules `harmless`. One that names its genus leaves the exception.
            if taxon.id in named or taxon.toxicity == "unknown":
                taxon.toxicity = "toxic"
            if taxon.id in sure and fold(name) not in map(fold, (taxon.name, *taxon.listed_as)):
                taxon.listed_as = [*taxon.listed_as, name]
        if not sure:
            added = _taxon_called(session, project, name)
            added.toxicity, added.listed_as = "toxic", [name]
    return reached


def take_back_entries(session: Session, project: Project, taxon: Taxon) -> None:
    """Drops entries of toxic lists, for a taxon that is no longer toxic. Others that they reached stay toxic.

    `harmless` is an exception to the entries for its genus, so only those that name the taxon itself go with it.
    """
    catalogue = taxa.catalogue(session, project)
    entries = {entry for other in catalogue.taxa.values() for entry in other.listed_as}
    if taxon.toxicity == "harmless":
        entries = {entry for entry in entries if taxon.id in catalogue.scientific.named(entry)}
    else:
        entries = {entry for entry in entries if taxon.id in reach(catalogue, entry, slips=False)}
    for other in catalogue.taxa.values():
        if not entries.isdisjoint(other.listed_as):
            other.listed_as = [entry for entry in other.listed_as if entry not in entries]


def look_alikes(session: Session, project: Project, catalogue: Catalogue, name: str, *, adds: bool) -> set[int]:
    """The ids of the taxa to pair with, for a name that is given as a look-alike. `spread` has to follow.

    A genus or a family becomes a taxon, so that its later species warn too. With `adds`, which is for a
    checklist, so does an unknown name, and a number is not taken for an id.
    """
    meant = taxa.meanings(session, project, name, by_number=not adds)
    named = {taxon.id for taxon in meant} | catalogue.every_name.same(name)
    is_group = catalogue.scientific.narrower(name) or catalogue.groups.same(name)
    if named and (catalogue.scientific.same(name) or not is_group):
        return named
    misspelt = set() if named else catalogue.every_name.misspelt(name)
    if not (is_group or adds):
        if not misspelt:
            raise NotFound(f"the project has no taxon {name!r}; `ratoon taxon list` shows them")
        return misspelt
    return named | misspelt | {_taxon_called(session, project, name).id}


def _taxon_called(session: Session, project: Project, entry: str) -> Taxon:
    """The taxon for an entry of a list, which is added unless it has been since the catalogue was loaded."""
    name, synonyms = name_matching.listed_names(entry)
    for taxon in taxa.meanings(session, project, name, by_number=False):
        if nomenclature.key(name) in map(nomenclature.key, (taxon.name, *taxon.synonyms)):
            return taxon
    unclaimed = [synonym for synonym in synonyms if not taxa.meanings(session, project, synonym)]
    return taxa.add(session, project, name, synonyms=unclaimed)


def resolve_label(session: Session, project: Project, label: str, *, is_new: bool = False) -> Taxon:
    """The taxon that a curator's label means, which is added, with the flags that reach it, if there is none.

    A label that is nearly a known name is added only with `is_new`, the person's word that it is another plant.
    """
    if known := taxa.only(taxa.meanings(session, project, label), label):
        return known
    similar = taxa.similar(session, project, label)
    if similar and not is_new:
        raise SimilarName(f"{_describe_similar(label, similar)}. Give that name, or `new_taxon` if it is another plant")
    taxon = taxa.add(session, project, label, is_distinct=bool(similar))
    spread(session, project)
    return taxon


def _describe_similar(label: str, similar: Sequence[Taxon]) -> str:
    """Says which taxa a label nearly names, as the start of a message."""
    names = [f"{taxon.name!r}{' (toxic)' if taxon.toxicity == 'toxic' else ''}" for taxon in similar[:3]]
    return f"{label!r} is nearly a name of {' or '.join(names)}"
