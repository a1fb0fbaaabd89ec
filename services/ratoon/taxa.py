"""A project's taxa. An id is for good: renaming keeps it, and merging leaves it pointing at its successor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from ratoon.errors import Invalid, NotFound
from ratoon.tables import LookAlike, Project, Taxon, TaxonKey
from ratoon.text import fold, plain


@dataclass(frozen=True)
class Class:
    """A taxon as an artifact and the API describe it."""

    id: int
    name: str
    # What nobody has assessed is unknown, and never harmless.
    toxicity: str = "unknown"
    names: Mapping[str, str] = field(default_factory=dict)
    synonyms: Sequence[str] = ()
    genus: str | None = None
    family: str | None = None
    gbif_key: int | None = None
    sensitive: bool = False
    look_alikes: Sequence[int] = ()
    merged_into: int | None = None


def meanings(session: Session, project: Project, label: str) -> Sequence[Taxon]:
    """The taxon with this name or synonym, in any case or composition; or else those with this display name."""
    keyed = select(Taxon).join(TaxonKey).where(TaxonKey.project_id == project.id)
    if exact := session.scalars(keyed.where(TaxonKey.exact, TaxonKey.key == fold(label))).all():
        return exact
    alike = session.scalars(keyed.where(~TaxonKey.exact, TaxonKey.key == plain(label)))
    return [taxon for taxon in alike if fold(label) in map(fold, taxon.names.values())]


def named(session: Session, project: Project, label: str) -> Taxon | None:
    """None also for a common name that several taxa share."""
    found = meanings(session, project, label)
    return found[0] if len(found) == 1 else None


def find(session: Session, project: Project, label: str) -> Taxon:
    if (taxon := named(session, project, label)) is None:
        raise NotFound(f"the project has no taxon {label!r}; `ratoon taxon list` shows them")
    return taxon


def resolve(session: Session, project: Project, label: str) -> Taxon:
    """The taxon of this name, added if it is new. Only curators and operators get here, under the project's lock."""
    found = meanings(session, project, label)
    if len(found) > 1:
        raise Invalid(f"{label!r} could be {' or '.join(sorted(one.name for one in found))}; give the scientific name")
    taxon = next(iter(found), None)
    if taxon is None:
        taxon = Taxon(project_id=project.id, name=label, toxicity="unknown", names={}, synonyms=[])
        session.add(taxon)
        session.flush()
        index(session, taxon)
    return taxon


def current(session: Session, taxon_id: int) -> Taxon:
    """What this id stands for now."""
    taxon = session.get_one(Taxon, taxon_id)
    return session.get_one(Taxon, taxon.merged_into) if taxon.merged_into else taxon


def index(session: Session, taxon: Taxon) -> None:
    """Writes the keys by which it is resolved and searched for: its names, from each word on."""
    session.execute(delete(TaxonKey).where(TaxonKey.taxon_id == taxon.id))
    if taxon.merged_into:
        return
    exact = [taxon.name, *taxon.synonyms]
    searched = [plain(name).split() for name in (*exact, *taxon.names.values())]
    keys = {(True, fold(name)) for name in exact}
    keys |= {(False, " ".join(words[start:])) for words in searched for start in range(len(words))}
    owner = {"project_id": taxon.project_id, "taxon_id": taxon.id}
    session.execute(insert(TaxonKey), [{"exact": is_exact, "key": key, **owner} for is_exact, key in keys])


def search(session: Session, project: Project, query: str, limit: int) -> list[Class]:
    """Taxa with a name that has a word starting like this, with or without diacritics."""
    start = plain(query)
    keys = select(TaxonKey.taxon_id).where(TaxonKey.project_id == project.id, ~TaxonKey.exact)
    within = keys.where(TaxonKey.key >= start, TaxonKey.key < start + "\U0010ffff").order_by(TaxonKey.key)
    ids = list(dict.fromkeys(session.scalars(within.limit(8 * limit))))[:limit]
    found = describe(session, session.scalars(select(Taxon).where(Taxon.id.in_(ids))).all())
    return sorted(found, key=lambda taxon: ids.index(taxon.id))


def listed(session: Session, project: Project) -> dict[int, Class]:
    found = session.scalars(select(Taxon).where(Taxon.project_id == project.id).order_by(Taxon.id)).all()
    return {taxon.id: taxon for taxon in describe(session, found)}


def describe(session: Session, found: Sequence[Taxon]) -> list[Class]:
    alike: dict[int, list[int]] = {taxon.id: [] for taxon in found}
    for pair in session.scalars(select(LookAlike).where(LookAlike.taxon_id.in_(alike), LookAlike.listed)):
        alike[pair.taxon_id].append(pair.other_id)
    columns = Class.__annotations__.keys() - {"look_alikes"}
    return [Class(**{name: getattr(one, name) for name in columns}, look_alikes=alike[one.id]) for one in found]
