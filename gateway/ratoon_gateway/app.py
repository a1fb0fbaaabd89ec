"""Puts the gateway together."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI

from ratoon import broker
from ratoon.batching import Batcher
from ratoon.intake import Intake
from ratoon.rates import Rates
from ratoon.stores import Stores
from ratoon_gateway import (
    access,
    admin,
    console,
    curation,
    delivery,
    enrolment,
    health,
    identify,
    people,
    polls,
    problems,
    rollout,
    taxonomy,
    uploads,
)


def create_app(stores: Stores) -> FastAPI:
    app = FastAPI(title="Ratoon", version=version("ratoon"), lifespan=_lifespan, redoc_url=None)
    app.state.stores = stores
    app.state.wake = partial(broker.wake, broker.celery_app(stores.config))
    app.state.callers, app.state.intake = Batcher(partial(access.look_up, stores)), Intake(stores)
    app.state.rates, app.state.uploading = Rates(stores.database), {}
    # Routes are tried in turn, so the busiest come first.
    for module in (polls, uploads, curation, delivery, identify, enrolment, admin, rollout, taxonomy, people, health):
        app.include_router(module.router)
    for router in (taxonomy.admin_router, people.admin_router, people.pairing_router):
        app.include_router(router)
    console.install(app)
    problems.install(app)
    app.add_middleware(health.Stamped)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with tempfile.TemporaryDirectory(prefix="ratoon-artifacts-") as cache:
        app.state.cache = Path(cache)
        yield
