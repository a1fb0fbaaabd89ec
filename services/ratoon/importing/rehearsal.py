"""A scratch copy of one project's rows, so that a dry run is the real import and holds no lock on the project."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ratoon import projects
from ratoon.config import Config
from ratoon.database import copy_rows
from ratoon.stores import Stores
from ratoon.tables import (
    Base,
    Contributor,
    FingerprintBand,
    Job,
    LookAlike,
    Observation,
    Project,
    Release,
    SplitCounter,
    Taxon,
    TaxonKey,
)

# Each after those that it refers to.
COPIED = (Project, Contributor, Taxon, TaxonKey, LookAlike, Observation, FingerprintBand, SplitCounter, Job, Release)


@contextmanager
def copy_of(stores: Stores, name: str) -> Iterator[Stores]:
    with tempfile.TemporaryDirectory(prefix="ratoon-") as home:
        config = Config.model_construct(home=Path(home), threads=stores.config.threads)
        with Stores(config, stores.clock) as scratch:
            with stores.database.read() as real, scratch.database.write() as copy:
                tables = [Base.metadata.tables[kind.__tablename__] for kind in COPIED]
                copy_rows(real, copy, tables, project_id=projects.find(real, name).id)
            yield scratch
