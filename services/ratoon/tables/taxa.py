"""Taxa, their names and their look-alikes."""

from sqlalchemy import (
    ForeignKey,
    Index,
    String,
    false,
)
from sqlalchemy.orm import Mapped, mapped_column

from ratoon.tables.base import Base, OfProject


class Taxon(OfProject, Base):
    __tablename__ = "taxa"
    __table_args__ = (Index(None, "project_id"),)

    name: Mapped[str]
    synonyms: Mapped[list[str]]
    # Display names, by locale.
    names: Mapped[dict[str, str]]
    # Every common name, which resolves a label too.
    common_names: Mapped[list[str]] = mapped_column(default=list)
    genus: Mapped[str | None]
    family: Mapped[str | None]
    gbif_key: Mapped[int | None]
    toxicity: Mapped[str]
    sensitive: Mapped[bool] = mapped_column(default=False)
    merged_into: Mapped[int | None] = mapped_column(ForeignKey("taxa.id"))
    # The entries of toxic lists that reached it, such as `Datura spp.`. They reach later taxa too.
    listed_as: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    # A person or a checklist has said that it is not the taxon whose name it nearly has.
    is_distinct: Mapped[bool] = mapped_column(default=False, server_default=false())


class TaxonKey(Base):
    """The index of names. An exact key resolves a label, and the others answer searches."""

    __tablename__ = "taxon_keys"

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    exact: Mapped[bool] = mapped_column(primary_key=True)
    # In byte order, so that the keys with one prefix are a range.
    key: Mapped[str] = mapped_column(String().with_variant(String(collation="C"), "postgresql"), primary_key=True)
    taxon_id: Mapped[int] = mapped_column(ForeignKey("taxa.id"), primary_key=True, index=True)


class LookAlike(Base):
    """A pair that an operator listed, or else that is often confused. Either kind is kept in both directions."""

    __tablename__ = "look_alikes"

    taxon_id: Mapped[int] = mapped_column(ForeignKey("taxa.id"), primary_key=True)
    other_id: Mapped[int] = mapped_column(ForeignKey("taxa.id"), primary_key=True)
    listed: Mapped[bool] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    # Not given by anyone, but worked out by `flags.spread`, and only towards the toxic taxon.
    inherited: Mapped[bool] = mapped_column(default=False, server_default=false())
