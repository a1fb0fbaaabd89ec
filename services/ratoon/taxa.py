"""A project's taxa. An id is for good: renaming keeps it, and merging leaves it pointing at its successor."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.orm import Session

from ratoon import nomenclature
from ratoon.batching import chunks
from ratoon.catalogue import Catalogue, common_names
from ratoon.errors import Invalid, NotFound
from ratoon.tables import LookAlike, Project, Taxon, TaxonKey
from ratoon.text import fold, plain

NUMBERED = re.compile(r"(?:(taxon|gbif): ?)?([0-9]{1,9})")
KEYED = (
    select(TaxonKey.key, Taxon)
    .join_from(TaxonKey, Taxon)
    .where(TaxonKey.project_id == bindparam("project"), TaxonKey.exact == bindparam("exact"))
    .where(TaxonKey.key.in_(bindparam("keys", expanding=True)))
)


@dataclass(frozen=True)
class Class:
    """A taxon as an artifact and the API describe it."""

    id: int
    name: str
    # What nobody has assessed is unknown, and never harmless.
    toxicity: str = "unknown"
    names: Mapping[str, str] = field(default_factory=dict)
    synonyms: Sequence[str] = ()
    common_names: Sequence[str] = ()
    genus: str | None = None
    family: str | None = None
    gbif_key: int | None = None
    sensitive: bool = False
    look_alikes: Sequence[int] = ()
    merged_into: int | None = None


def meanings(session: Session, project: Project, label: str, *, by_number: bool = True) -> Sequence[Taxon]:
    """The taxa that a label could mean, by the first of these that fits: a name or synonym, the same but for
    authorship, a GBIF key or an id, and a common name.

    Data sets number their classes as they like, so for those a bare number is not taken for an id: `by_number`.
    """
    return meanings_of(session, project, [label], by_number=by_number)[label]


def meanings_of(
    session: Session, project: Project, labels: Iterable[str], *, by_number: bool = True
) -> dict[str, Sequence[Taxon]]:
    """The same for many labels, whose names and synonyms are looked up together."""
    keys = {label: _exact_keys(label) for label in set(labels)}
    holders = _holders(session, project, True, {key for own in keys.values() for key in own})
    found = {label: list(dict.fromkeys(taxon for key in own for taxon in holders[key])) for label, own in keys.items()}
    return {label: _meant(session, project, label, keyed, by_number) for label, keyed in found.items()}


def _exact_keys(label: str) -> list[str]:
    numbered = NUMBERED.fullmatch(fold(label))
    return [fold(label), nomenclature.key(label), *([f"gbif:{int(numbered[2])}"] if numbered else [])]


def _meant(session: Session, project: Project, label: str, found: Sequence[Taxon], by_number: bool) -> Sequence[Taxon]:
    for form in (fold, nomenclature.key):
        if same := [taxon for taxon in found if form(label) in map(form, (taxon.name, *taxon.synonyms))]:
            return same
    if numbered := NUMBERED.fullmatch(fold(label)):
        return _numbered(session, project, numbered[1], int(numbered[2]), found, by_number)
    alike = _keyed(session, project, False, [plain(label)])
    return [taxon for taxon in alike if fold(label.replace("_", " ")) in map(fold, common_names(taxon))]


def _keyed(session: Session, project: Project, exact: bool, keys: Sequence[str]) -> list[Taxon]:
    return list(dict.fromkeys(taxon for own in _holders(session, project, exact, keys).values() for taxon in own))


def _holders(session: Session, project: Project, exact: bool, keys: Iterable[str]) -> defaultdict[str, list[Taxon]]:
    found = defaultdict(list)
    for chunk in chunks(keys, 1000):
        for key, taxon in session.execute(KEYED, {"project": project.id, "exact": exact, "keys": chunk}):
            found[key].append(taxon)
    return found


def _numbered(
    session: Session, project: Project, kind: str | None, number: int, keyed: Sequence[Taxon], by_number: bool
) -> Sequence[Taxon]:
    if kind != "taxon" and (by_key := [taxon for taxon in keyed if taxon.gbif_key == number]):
        return by_key
    if kind is None and by_number:
        names = session.scalars(select(Taxon.name).where(Taxon.project_id == project.id))
        kind = None if any(name.isdecimal() for name in names) else "taxon"
    taxon = session.get(Taxon, number) if kind == "taxon" else None
    return [current(session, number)] if taxon and taxon.project_id == project.id else []


def named(session: Session, project: Project, label: str, *, by_number: bool = True) -> Taxon | None:
    """None also for a common name that several taxa share."""
    return sole(meanings(session, project, label, by_number=by_number))


def sole(found: Sequence[Taxon]) -> Taxon | None:
    return found[0] if len(found) == 1 else None


def find(session: Session, project: Project, label: str) -> Taxon:
    if (taxon := named(session, project, label)) is None:
        raise NotFound(f"the project has no taxon {label!r}; `ratoon taxon list` shows them")
    return taxon


def resolve(session: Session, project: Project, label: str, *, by_number: bool = True) -> Taxon:
    """The taxon of this name, added if it is new. The caller holds the project's lock."""
    return only(meanings(session, project, label, by_number=by_number), label) or add(session, project, label)


def only(found: Sequence[Taxon], label: str) -> Taxon | None:
    if len(found) > 1:
        raise Invalid(f"{label!r} could be {' or '.join(sorted(one.name for one in found))}; give the scientific name")
    return next(iter(found), None)


def add(
    session: Session, project: Project, name: str, *, synonyms: Sequence[str] = (), is_distinct: bool = False
) -> Taxon:
    """Adds a taxon. `flags.spread` has to follow, which gives it the flags that reach its name."""
    if (numbered := NUMBERED.fullmatch(fold(name))) and numbered[1]:
        raise Invalid(f"no taxon of the project is {name}; import a checklist that names it first")
    taxon = Taxon(project_id=project.id, name=name, toxicity="unknown", names={}, common_names=[])
    taxon.synonyms = list(synonyms)
    taxon.is_distinct = is_distinct
    session.add(taxon)
    session.flush()
    index(session, taxon)
    return taxon


def catalogue(session: Session, project: Project) -> Catalogue:
    """The project's taxa, but for merged ones. It is loaded once in a transaction, and again when a name changes."""
    loaded: dict[int, Catalogue] = session.info.setdefault(Catalogue, {})
    if project.id not in loaded:
        query = select(Taxon).where(Taxon.project_id == project.id, Taxon.merged_into.is_(None))
        loaded[project.id] = Catalogue(session.scalars(query.order_by(Taxon.id)))
    return loaded[project.id]


def similar(session: Session, project: Project, label: str) -> list[Taxon]:
    """The taxa with a name that differs from the label only by diacritics, an author or a slip, toxic ones first."""
    known = catalogue(session, project)
    found = [known.taxa[taxon_id] for taxon_id in sorted(known.every_name.similar(label))]
    return sorted(found, key=lambda taxon: taxon.toxicity != "toxic")


def note_change(project: Project) -> None:
    """Has the sweep compare what the project's models say of its taxa with what is now known."""
    if project.version:
        project.taxa_changed = True


def current(session: Session, taxon_id: int) -> Taxon:
    """What this id stands for now."""
    taxon = session.get_one(Taxon, taxon_id)
    return session.get_one(Taxon, taxon.merged_into) if taxon.merged_into else taxon


def index(session: Session, taxon: Taxon) -> None:
    """Writes the keys by which it is resolved and searched for: its names, from each word on."""
    session.info.pop(Catalogue, None)
    note_change(session.get_one(Project, taxon.project_id))
    session.execute(delete(TaxonKey).where(TaxonKey.taxon_id == taxon.id))
    if taxon.merged_into:
        return
    exact = [taxon.name, *taxon.synonyms]
    searched = [plain(name).split() for name in (*exact, *common_names(taxon))]
    keys = {(True, key) for name in exact for key in (fold(name), nomenclature.key(name))}
    keys |= {(True, f"gbif:{taxon.gbif_key}")} if taxon.gbif_key else set()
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
    pairs = select(LookAlike.taxon_id, LookAlike.other_id).where(LookAlike.listed)
    # A checklist can have more taxa than a statement may have parameters.
    for chunk in chunks(list(alike), 10_000):
        for taxon_id, other_id in session.execute(pairs.where(LookAlike.taxon_id.in_(chunk))):
            alike[taxon_id].append(other_id)
    columns = Class.__annotations__.keys() - {"look_alikes"}
    return [Class(**{name: getattr(one, name) for name in columns}, look_alikes=sorted(alike[one.id])) for one in found]
