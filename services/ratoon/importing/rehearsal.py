"""A scratch copy of one project's rows, so that a dry run is the real import and holds no lock on the project."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import insert, select

from ratoon import projects
from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.tables import (
    Base,
    Contributor,
    FingerprintBand,
    LookAlike,
    Observation,
    Project,
    SplitCounter,
    Taxon,
    TaxonKey,
)

# Each after those that it refers to.
COPIED = (Project, Contributor, Taxon, TaxonKey, LookAlike, Observation, FingerprintBand, SplitCounter)


@contextmanager
def copy_of(stores: Stores, name: str) -> Iterator[Stores]:
    with tempfile.TemporaryDirectory(prefix="ratoon-") as home:
        config = Config.model_construct(home=Path(home), threads=stores.config.threads)
        with Stores(config, stores.clock) as scratch:
            with stores.database.read() as real, scratch.database.write() as copy:
                project = projects.find(real, name)
                # A merged taxon may point at a later one.
                copy.connection().exec_driver_sql("PRAGMA defer_foreign_keys = ON")
                for table in (Base.metadata.tables[kind.__tablename__] for kind in COPIED):
                    own = select(table).where(table.c["project_id" if "project_id" in table.c else "id"] == project.id)
                    for rows in real.execute(own.execution_options(yield_per=2000)).mappings().partitions():
                        copy.execute(insert(table), [dict(row) for row in rows])
            yield scratch
