"""Probes and metrics. They need no token, so they name no project and hold no data."""

import contextlib
import json
import math
import time
from datetime import datetime
from email.utils import formatdate

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, Histogram, generate_latest
from sqlalchemy import select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ratoon.errors import Unavailable
from ratoon.tables import Project
from ratoon_gateway.access import WithStores

REQUESTS = Histogram("ratoon_request_seconds", "Time until a response starts", ["route", "status"])
EXPIRY = Gauge("ratoon_manifest_expiry_timestamp_seconds", "When the first of the projects' manifests expires")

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
    with contextlib.suppress(Unavailable), stores.database.read() as session:
        manifests = session.scalars(select(Project.manifest).where(Project.version > 0))
        expiries = (datetime.fromisoformat(json.loads(one)["expires_at"]).timestamp() for one in manifests)
        EXPIRY.set(min(expiries, default=math.inf))
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


class Stamped:
    """Times each response, and dates it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def observe(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "other")
                REQUESTS.labels(route, message["status"]).observe(time.perf_counter() - start)
                date = formatdate(scope["app"].state.stores.clock().timestamp(), usegmt=True)
                message["headers"] = [*message["headers"], (b"date", date.encode())]
            await send(message)

        await self._app(scope, receive, observe)
