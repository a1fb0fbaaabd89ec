"""Probes and metrics. They need no token, so they name no project and hold no data."""

import contextlib
import logging
import shutil
import time
from email.utils import formatdate
from functools import cache, lru_cache

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, Histogram, generate_latest
from sqlalchemy import select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ratoon import vitals
from ratoon.errors import Unavailable
from ratoon.stores import Stores
from ratoon_gateway.access import WithStores

REQUESTS = Histogram("ratoon_request_seconds", "Time until a response starts", ["route", "status"])

log = logging.getLogger(__name__)
router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def ready(stores: WithStores) -> dict[str, str]:
    """503 unless the database and the object store answer. Uploads and reviews do not need the broker."""
    with stores.database.read() as session:
        session.execute(select(1))
    stores.objects.check()
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
def metrics(stores: WithStores) -> Response:
    config, registry = stores.config, CollectorRegistry()
    up = Gauge("ratoon_store_up", "Whether it answers", ["store"], registry=registry)
    database, objects = up.labels("database"), up.labels("object store")
    with contextlib.suppress(Unavailable), stores.database.read() as session:
        for name, value in vitals.read(session, stores.clock(), bool(config.webhook_url)).items():
            Gauge(f"ratoon_{name}", vitals.DESCRIPTIONS[name], registry=registry).set(value)
        database.set(1)
    with contextlib.suppress(Unavailable):
        stores.objects.check()
        objects.set(1)
    if not (config.database_url and config.s3_url):
        free = Gauge("ratoon_home_free_bytes", "Room on the disk of the embedded stores", registry=registry)
        free.set(shutil.disk_usage(config.home).free)
    return Response(generate_latest() + generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class Stamped:
    """Times each response and dates it. It logs what changes something or fails, by its route and never its path."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start = time.perf_counter()

        def observe(status: int) -> None:
            route, seconds = getattr(scope.get("route"), "name", "other"), time.perf_counter() - start
            timer(route, status).observe(seconds)
            if scope["method"] not in ("GET", "HEAD") or status >= 400:
                caller = scope.get("state", {}).get("caller")
                who = {"project": caller.project.name, "token_id": caller.token.id} if caller else {}
                log.info("request", extra={"route": route, "status": status, "ms": round(1000 * seconds), **who})

        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                observe(message["status"])
                message["headers"] = [*message["headers"], date(scope["app"].state.stores)]
            await send(message)

        try:
            await self._app(scope, receive, stamped)
        except Exception:
            # Its 500 is sent from further out.
            observe(500)
            raise


@cache
def timer(route: str, status: int) -> Histogram:
    return REQUESTS.labels(route, status)


def date(stores: Stores) -> tuple[bytes, bytes]:
    return b"date", _date(int(stores.clock().timestamp()))


@lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()
