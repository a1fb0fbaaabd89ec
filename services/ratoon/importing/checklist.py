"""Finds the taxon that a source means, and adds what the source knows of it. Callers hold the project's lock.

An import adds to a taxon. It never renames one that has a name, nor takes back that it is toxic or sensitive.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from sqlalchemy.orm import Session

from ratoon import guards, nomenclature, taxa, taxon_edits
from ratoon.errors import Invalid, checked
from ratoon.importing.entries import Naming
from ratoon.name_matching import NameIndex
from ratoon.tables import Project, Taxon
from ratoon.text import fold
from ratoon_edge import answers

# A class that is named by a smaller number than this is just numbered, and not named by its GBIF key.
LEAST_SPECIES_KEY = 100_000


def shared_names(namings: Iterable[Naming]) -> set[str]:
    """The names and keys that a source gives to more than one taxon, and which therefore identify none."""
    bearers = defaultdict(set)
    for naming in namings:
        common = [name for _, name in naming.common_names]
        for name in (naming.name, *naming.synonyms, *common, f"gbif:{naming.gbif_key}"):
            bearers[nomenclature.key(name)].add(nomenclature.key(naming.name))
    return {name for name, names in bearers.items() if len(names) > 1}


def similar_labels(session: Session, project: Project, labels: Collection[str]) -> dict[str, str]:
    """The source's labels that are nearly, but not quite, the name of a taxon, each with that name.

    A source that has both spellings tells them apart itself. That is believed unless a warning hangs on it.
    """
    meant = taxa.meanings_of(session, project, labels, by_number=False)
    unknown = [label for label in labels if not meant[label]]
    if not unknown:
        return {}
    risky = guards.dangerous(session, project)
    in_source = {taxon for found in meant.values() for taxon in found if taxon.id not in risky and not taxon.sensitive}
    return {
        label: taxon.name
        for label in unknown
        for taxon in reversed(taxa.similar(session, project, label))
        if taxon not in in_source
    }


def told_apart(rows: Collection[Naming]) -> set[str]:
    """The names in a checklist that are nearly that of a flagged row in it. Two rows are two plants."""
    names = sorted({row.name for row in rows})
    flagged = {row.name for row in rows if row.toxicity == "toxic" or row.sensitive}
    index = NameIndex(enumerate(names))
    return {names[other] for name in flagged for other in index.misspelt(name)} - flagged


def unshared(naming: Naming, shared: set[str]) -> Naming:
    """Without the synonyms that other taxa have too: homonyms, or the crop that several diseases are of."""
    synonyms = tuple(name for name in naming.synonyms if nomenclature.key(name) not in shared)
    is_foreign = synonyms != naming.synonyms and f"gbif:{naming.gbif_key}" in shared
    return naming.model_copy(update={"synonyms": synonyms, "gbif_key": None if is_foreign else naming.gbif_key})


def candidates(session: Session, project: Project, naming: Naming, shared: set[str]) -> list[Taxon]:
    """The project's taxa that it is, the surest first. More than one means that the project has one species twice."""

    def meant(label: str) -> list[Taxon]:
        return list(taxa.meanings(session, project, label, by_number=False))

    def fits(taxon: Taxon) -> bool:
        is_other = naming.gbif_key and taxon.gbif_key not in (None, naming.gbif_key)
        return not is_other or nomenclature.key(taxon.name) == nomenclature.key(naming.name)

    naming = unshared(naming, shared)
    key = naming.gbif_key or 0
    found = meant(str(key) if key >= LEAST_SPECIES_KEY else f"gbif:{key}") if key else []
    own = list(filter(fits, meant(naming.name)))
    found += [] if found and len(own) > 1 else filter(None, [taxa.only(own, naming.name)])
    found += [taxon for name in naming.synonyms for taxon in meant(name) if fits(taxon)]
    # The project's class may go by a common name.
    names = [name for _, name in naming.common_names if nomenclature.key(name) not in shared]
    found += [one for name in names for one in meant(name) if _is_bare(one) and _goes_by(one, name)]
    return list(dict.fromkeys(found))


def annotated(session: Session, project: Project, naming: Naming) -> list[Taxon]:
    """The one class that has this name and a remark, as in `Azadirachta Indica (Neem)`, if there is just one."""
    longer = [session.get_one(Taxon, one.id) for one in taxa.search(session, project, naming.name, 2)]
    is_it = len(longer) == 1 and nomenclature.key(longer[0].name.partition(" (")[0]) == nomenclature.key(naming.name)
    return longer if is_it and _is_bare(longer[0]) and " " in naming.name else []


def check(found: list[Taxon], naming: Naming) -> None:
    """Raises if a checklist's row cannot be taken as it stands."""
    if len(found) > 1:
        names = " and ".join(repr(taxon.name) for taxon in found)
        raise Invalid(f"by this row {names} are one species; `ratoon taxon merge` them, and import it again")
    for taxon in found:
        is_lowered = (taxon.toxicity, naming.toxicity) == ("toxic", "harmless")
        if is_lowered or (taxon.sensitive and naming.sensitive is False):
            flag = "toxic" if is_lowered else "sensitive"
            raise Invalid(f"{taxon.name!r} is marked {flag}, which only `ratoon taxon set` takes back")


def describe(session: Session, project: Project, taxon: Taxon, naming: Naming) -> None:
    names = [name for name in (naming.name, *naming.synonyms) if not taxa.NUMBERED.fullmatch(fold(name))]
    if taxon.name == str(naming.gbif_key) and names:
        taxon.name, names = names[0], [taxon.name, *names]
    known = {fold(name) for name in (taxon.name, *taxon.synonyms, *taxon.common_names, *taxon.names.values())}
    new = [name for name in {fold(name): name for name in names}.values() if fold(name) not in known]
    unclaimed = [name for name in new if set(taxa.meanings(session, project, name)) <= {taxon}]
    taxon.synonyms = [*taxon.synonyms, *unclaimed]
    taxon.names = {locale: name for locale, name in reversed(naming.common_names) if locale} | taxon.names
    taxon.common_names = list(dict.fromkeys([*taxon.common_names, *(name for _, name in naming.common_names)]))
    for field in ("genus", "family", "gbif_key"):
        setattr(taxon, field, getattr(taxon, field) or getattr(naming, field))
    if naming.toxicity == "toxic" or taxon.toxicity == "unknown":
        taxon.toxicity = naming.toxicity or taxon.toxicity
    taxon.sensitive = taxon.sensitive or bool(naming.sensitive)
    taxa.index(session, taxon)


def take_from_model(
    session: Session, project: Project, classes: Sequence[Taxon], described: Sequence[answers.Taxon], now: datetime
) -> None:
    """Adds what one of Ratoon's model files says of its taxa. `described` starts with those of `classes`."""
    untaught = [taxa.resolve(session, project, other.name, by_number=False) for other in described[len(classes) :]]
    by_id = {entry.id: taxon for entry, taxon in zip(described, [*classes, *untaught], strict=True)}
    for entry in described:
        taxon = by_id[entry.id]
        fields = {
            "name": taxon.name,
            "genus": entry.genus,
            "family": entry.family,
            "toxicity": entry.toxicity,
            # A class with no name in some language has its label there.
            "common_names": [(locale, name) for locale, name in entry.names.items() if name != entry.name],
        }
        describe(session, project, taxon, checked(Naming, fields))
        taxon_edits.pair(session, taxon, [by_id[toxic_id].id for toxic_id in entry.resembles])
    for entry in described[: len(classes)]:
        if entry.merged_into:
            successor = taxa.resolve(session, project, entry.name, by_number=False)
            if successor is not by_id[entry.id]:
                taxon_edits.merge(session, project, f"taxon:{by_id[entry.id].id}", f"taxon:{successor.id}", now)


def _goes_by(taxon: Taxon, name: str) -> bool:
    return nomenclature.key(taxon.name) == nomenclature.key(name)


def _is_bare(taxon: Taxon) -> bool:
    return not (taxon.gbif_key or taxon.synonyms or taxon.genus)
