"""Routes for taxa. Curators search and add them; only an admin changes one."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from ratoon import flags, projects, taxa, taxon_edits, wanted
from ratoon.tables import Role
from ratoon.taxa import Class
from ratoon.taxon_edits import Changes, Label, ToxicListReport
from ratoon.text import Name
from ratoon.wanted import Wanted
from ratoon_gateway.access import CURATORS, Authorised, WithStores, project_router

router = project_router("taxa", *CURATORS)
admin_router = project_router("taxa", Role.ADMIN)

Limit = Annotated[int, Query(ge=1, le=100)]


class Named(BaseModel):
    name: Label


class NewTaxon(Named):
    new_taxon: bool = Field(False, description="Confirms that a name which is nearly a known one is another plant")


class NamedChanges(Changes):
    name: Label


class Merger(Named):
    into: Label


class ToxicList(BaseModel):
    names: list[Label] = Field(min_length=1)


@router.get("/taxa")
def list_taxa(caller: Authorised, stores: WithStores, q: Name | None = None, limit: Limit = 10) -> list[Class]:
    """All of them; or with `q`, the first `limit` with a name that has a word starting so, diacritics or not.

    If there are none, it gives those of which `q` may be a misspelling.
    """
    with stores.database.read() as session:
        if q is None:
            return list(taxa.listed(session, caller.project).values())
        found = taxa.search(session, caller.project, q, limit)
        return found or taxa.describe(session, taxa.similar(session, caller.project, q)[:limit])


@router.post("/taxa", status_code=201)
def add_taxon(new: NewTaxon, caller: Authorised, stores: WithStores) -> Class:
    """A name that the project has already gives that taxon. One that it nearly has gets a 409."""
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        return taxa.describe(session, [flags.resolve_label(session, project, new.name, is_new=new.new_taxon)])[0]


@router.get("/taxa/wanted")
def most_wanted(caller: Authorised, stores: WithStores, limit: Limit = 10) -> list[Wanted]:
    with stores.database.read() as session:
        return wanted.most_wanted(session, caller.project, limit)


@admin_router.patch("/taxa")
def change_taxon(changes: NamedChanges, caller: Authorised, stores: WithStores) -> Class:
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        return taxon_edits.change(session, project, changes.name, changes, stores.clock())


@admin_router.post("/taxa/merge")
def merge_taxa(merger: Merger, caller: Authorised, stores: WithStores) -> Class:
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        return taxon_edits.merge(session, project, merger.name, merger.into, stores.clock())


@admin_router.post("/taxa/toxic")
def load_toxic_list(toxic: ToxicList, caller: Authorised, stores: WithStores) -> ToxicListReport:
    """Marks as toxic all that these names reach, and says which of them reach no class."""
    with stores.database.write() as session:
        project = projects.find(session, caller.project.name, lock=True)
        return taxon_edits.load_toxic(session, project, toxic.names, stores.clock())
