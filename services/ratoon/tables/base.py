"""What every table builds on."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    MetaData,
    TypeDecorator,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Instant(TypeDecorator[datetime]):
    """Kept as UTC without a zone, so that neither the database's zone nor the server's matters."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        datetime: Instant,
        float: Double,
        dict[str, Any]: JSON(none_as_null=True),
        dict[str, str]: JSON,
        list[int]: JSON,
        list[str]: JSON,
        list[list[float]]: JSON,
    }


class OfProject:
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-2)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), sort_order=-1)
