"""Changes to taxa, under the project's lock. None needs retraining: a run follows that only writes the new names."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, or_, select, update
from sqlalchemy.orm import Session

from ratoon import guards, jobs, reviews, taxa, verdicts
from ratoon.errors import Conflict, Invalid
from ratoon.tables import Job, JobState, LookAlike, Observation, Project, State, Taxon
from ratoon.taxa import Class
from ratoon.text import Name, fold

LOCALE = r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,3}$"
Locale = Annotated[str, Field(pattern=LOCALE)]
Label = Annotated[Name, Field(pattern=r"\S")]
Toxicity = Literal["toxic", "harmless", "unknown"]
# From the least cautious to the most.
TOXICITIES = ("harmless", "unknown", "toxic")
# Edits come in bursts, and one release can carry them all.
RUN_DELAY = timedelta(minutes=2)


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
        pair(session, taxon, [taxa.find(session, project, name).id for name in changes.look_alikes])
    follow_up(session, project, were_dangerous, now)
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
    new.common_names = list(dict.fromkeys([*new.common_names, *old.common_names, *old.names.values()]))
    for name in ("genus", "family", "gbif_key"):
        setattr(new, name, getattr(new, name) or getattr(old, name))
    pair(session, new, taxa.describe(session, [old])[0].look_alikes)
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
    return taxa.describe(session, [new])[0]


def load_toxic(session: Session, project: Project, names: Sequence[str], now: datetime) -> list[str]:
    """Marks each as toxic, and returns those that the project did not know, which may be misspelt."""
    were_dangerous = guards.dangerous(session, project)
    unknown = [name for name in names if taxa.named(session, project, name) is None]
    if len(unknown) == len(names):
        raise Invalid(
            "none of these names is a taxon of the project; give one name a line, spelt as `ratoon taxon list` has it."
            " If no toxic species applies, set toxic_list=none_applies"
        )
    for name in names:
        taxa.resolve(session, project, name).toxicity = "toxic"
    project.stored_settings = project.settings.changed({"toxic_list": "loaded"}).model_dump()
    follow_up(session, project, were_dangerous, now)
    return unknown


def pair(session: Session, taxon: Taxon, others: Sequence[int]) -> None:
    for other in set(others) - {taxon.id}:
        for one, two in ((taxon.id, other), (other, taxon.id)):
            session.merge(LookAlike(project_id=taxon.project_id, taxon_id=one, other_id=two, listed=True))


def _unpair(session: Session, taxon: Taxon) -> None:
    either = or_(LookAlike.taxon_id == taxon.id, LookAlike.other_id == taxon.id)
    session.execute(delete(LookAlike).where(either))


def follow_up(session: Session, project: Project, were_dangerous: set[int], now: datetime) -> None:
    """What passed on one opinion, or on none, before its species was known to be dangerous is looked at again."""
    taxa.hand_down_flags(session, project)
    if newly := guards.dangerous(session, project) - were_dangerous:
        passed = (Observation.state == State.VERIFIED, Observation.verified_by.in_(("expert", "auto")))
        for id in guards.suspects(session, project, newly, *passed):
            if (one := session.get_one(Observation, id)).verified_by == "expert":
                reviews.conclude(session, project, one, now)
            else:
                verdicts.send_back(session, project, [id], "it was accepted before its species was marked as dangerous")
    waiting = select(Job.id).where(Job.project_id == project.id, Job.trigger == "taxa", Job.state == JobState.QUEUED)
    if project.version and session.scalar(waiting.limit(1)) is None:
        jobs.queue(session, project, "run", now, "taxa").due_at = now + RUN_DELAY
