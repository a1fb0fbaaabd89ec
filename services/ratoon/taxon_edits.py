"""Changes to taxa, under the project's lock. None needs retraining: `descriptions` carries each to the models."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, or_, select, update
from sqlalchemy.orm import Session

from ratoon import flags, guards, jobs, releases, reviews, taxa, verdicts
from ratoon.errors import Conflict, Invalid
from ratoon.tables import LookAlike, Observation, Project, State, Taxon
from ratoon.taxa import Class
from ratoon.text import Name, fold

LOCALE = r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}$"
Locale = Annotated[str, Field(pattern=LOCALE)]
Label = Annotated[Name, Field(pattern=r"\S")]
Toxicity = Literal["toxic", "harmless", "unknown"]
# From the least cautious to the most.
TOXICITIES = ("harmless", "unknown", "toxic")


class Changes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rename: Label | None = Field(None, description="The old name becomes a synonym")
    toxicity: Toxicity | None = None
    names: dict[Locale, Name] = Field({}, description="Display names by locale; an empty one is removed")
    synonyms: list[Label] | None = Field(None, max_length=100)
    look_alikes: list[Label] | None = Field(None, max_length=100, description="Names of the taxa that it is taken for")
    genus: Name | None = None
    family: Name | None = None
    gbif_key: int | None = Field(None, ge=1, lt=2**31)
    sensitive: bool | None = None


class ToxicListReport(BaseModel):
    """What a list of toxic names did."""

    unreached: list[str] = Field(description="Names that reach no class; check their spelling")
    classes: dict[str, list[str]] = Field(description="The classes that each other name reaches")
    added: list[str] = Field(description="Names that the project did not know, which are taxa now")


def change(session: Session, project: Project, label: str, changes: Changes, now: datetime) -> Class:
    taxon, were_dangerous = taxa.find(session, project, label), guards.dangerous(session, project)
    for name in ("toxicity", "synonyms", "genus", "family", "gbif_key", "sensitive"):
        if (value := getattr(changes, name)) is not None:
            setattr(taxon, name, value)
    taxon.names = {locale: name for locale, name in (taxon.names | changes.names).items() if name}
    if changes.rename:
        taxon.synonyms = [one for one in (*taxon.synonyms, taxon.name) if fold(one) != fold(changes.rename)]
        taxon.name = changes.rename
    for name in (taxon.name, *taxon.synonyms, *([f"gbif:{changes.gbif_key}"] if changes.gbif_key else [])):
        if (other := taxa.named(session, project, name, by_number=False)) not in (None, taxon):
            raise Conflict(f"{name!r} is a name of {other.name!r}; merge the two if they are one species")
    taxa.index(session, taxon)
    if changes.look_alikes is not None:
        _unpair(session, taxon)
        known = taxa.catalogue(session, project)
        for name in changes.look_alikes:
            pair(session, taxon, flags.look_alikes(session, project, known, name, adds=False))
    if changes.toxicity in ("unknown", "harmless"):
        flags.take_back_entries(session, project, taxon)
    follow_up(session, project, were_dangerous, now)
    if changes.toxicity == "unknown" and taxon.toxicity == "toxic":
        raise Conflict(
            f"the name of a toxic taxon reaches {taxon.name!r}; take that mark back, or mark this one harmless"
        )
    return taxa.describe(session, [taxon])[0]


def merge(session: Session, project: Project, label: str, into: str, now: datetime) -> Class:
    """Reviews keep the old id. The merged taxon is as toxic, and as sensitive, as either was."""
    old, new = (taxa.find(session, project, name) for name in (label, into))
    were_dangerous = guards.dangerous(session, project) - {old.id, new.id}
    if old is new:
        raise Conflict(f"{label!r} and {into!r} are one taxon already")
    new.synonyms, new.names = [*new.synonyms, old.name, *old.synonyms], old.names | new.names
    new.toxicity = max(old.toxicity, new.toxicity, key=TOXICITIES.index)
    new.sensitive |= old.sensitive
    # A toxic genus goes on reaching its species, which as a mere synonym it would not.
    new.listed_as = [*new.listed_as, *old.listed_as, *([old.name] if old.toxicity == "toxic" else [])]
    new.common_names = list(dict.fromkeys([*new.common_names, *old.common_names, *old.names.values()]))
    for name in ("genus", "family", "gbif_key"):
        setattr(new, name, getattr(new, name) or getattr(old, name))
    given = select(LookAlike.other_id).where(LookAlike.taxon_id == old.id, LookAlike.listed, ~LookAlike.inherited)
    pair(session, new, session.scalars(given).all())
    _unpair(session, old)
    session.execute(
        update(Taxon).where(or_(Taxon.id == old.id, Taxon.merged_into == old.id)).values(merged_into=new.id)
    )
    for taxon in (old, new):
        taxa.index(session, taxon)
    project.revision += 1
    own = update(Observation).where(Observation.project_id == project.id)
    session.execute(own.where(Observation.taxon_id == old.id).values(taxon_id=new.id, revision=project.revision))
    session.execute(own.where(Observation.suggested_id == old.id).values(suggested_id=new.id))
    follow_up(session, project, were_dangerous, now)
    if project.version:
        # The two classes' photos are one class's now, which only a refit can learn.
        jobs.queue_run(session, project, now, "merge")
    return taxa.describe(session, [new])[0]


def load_toxic(session: Session, project: Project, names: Sequence[str], now: datetime) -> ToxicListReport:
    """Marks as toxic all that the names reach."""
    were_dangerous = guards.dangerous(session, project)
    known = taxa.catalogue(session, project)
    reached = flags.mark_toxic(session, project, names, by_number=True)
    if not any(reached.values()):
        raise Invalid(
            "none of these names is a taxon of the project; give one name a line, spelt as `ratoon taxon list` has it."
            " If no toxic species applies, set toxic_list=none_applies"
        )
    project.stored_settings = project.settings.changed({"toxic_list": "loaded"}).model_dump()
    follow_up(session, project, were_dangerous, now)
    new = [taxon for taxon in taxa.catalogue(session, project).taxa.values() if taxon.id not in known.taxa]
    classes = classes_reached(session, project, reached)
    return ToxicListReport(
        unreached=[name for name in reached if not classes[name]],
        classes={name: found for name, found in classes.items() if found},
        added=[name for taxon in new for name in taxon.listed_as[:1]],
    )


def classes_reached(session: Session, project: Project, reached: Mapping[str, set[int]]) -> dict[str, list[str]]:
    """For each name of a toxic list, the toxic taxa that it reaches which have photos or are in the model."""
    known = taxa.catalogue(session, project)
    is_photographed = select(Observation.id).where(Observation.taxon_id == Taxon.id).exists()
    classes = set(session.scalars(select(Taxon.id).where(Taxon.project_id == project.id, is_photographed)))
    if project.version:
        classes |= {taxa.current(session, taxon_id).id for taxon_id in releases.find(session, project).classes}
    toxic = {taxon.id for taxon in known.taxa.values() if taxon.toxicity == "toxic"} & classes
    found = {}
    for name, marked in reached.items():
        # A class that a taxon's other names reach counts too.
        untaught = [known.taxa[taxon_id] for taxon_id in (marked & known.taxa.keys()) - classes]
        ids = marked.union(flags.reach(known, name), *(flags.reach_of_taxon(known, taxon) for taxon in untaught))
        found[name] = sorted(known.taxa[taxon_id].name for taxon_id in ids & toxic)
    return found


def pair(session: Session, taxon: Taxon, others: Iterable[int]) -> None:
    """Lists the others as look-alikes of the taxon."""
    for other in set(others) - {taxon.id}:
        for first, second in ((taxon.id, other), (other, taxon.id)):
            ends = {"taxon_id": first, "other_id": second}
            session.merge(LookAlike(project_id=taxon.project_id, **ends, listed=True, inherited=False))


def _unpair(session: Session, taxon: Taxon) -> None:
    either = or_(LookAlike.taxon_id == taxon.id, LookAlike.other_id == taxon.id)
    session.execute(delete(LookAlike).where(either))


def follow_up(session: Session, project: Project, were_dangerous: set[int], now: datetime) -> None:
    """Spreads the flags after a change to taxa, and sends back photos that now need a second expert."""
    flags.spread(session, project)
    reopen(session, project, were_dangerous, now)


def reopen(session: Session, project: Project, were_dangerous: set[int], now: datetime) -> None:
    """Reopens what passed on one opinion, or on none, before its species was known to be dangerous."""
    if newly := guards.dangerous(session, project) - were_dangerous:
        passed = (Observation.state == State.VERIFIED, Observation.verified_by.in_(("expert", "auto")))
        for id in guards.suspects(session, project, newly, *passed):
            if (one := session.get_one(Observation, id)).verified_by == "expert":
                reviews.conclude(session, project, one, now)
            else:
                verdicts.send_back(session, project, [id], "it was accepted before its species was marked as dangerous")
