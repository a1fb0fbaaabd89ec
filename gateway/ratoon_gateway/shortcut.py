"""Answers a device's poll that has nothing to report, ahead of FastAPI, whose layers cost more than all the rest.

Polls that arrive together share one query. Nothing is cached, so a release or a revocation holds at once. Whatever is
not plainly such a poll goes on to the routes, which alone refuse anything.
"""

import asyncio
import re
import time
from typing import Any

from fastapi import FastAPI, Response
from sqlalchemy import bindparam, select
from starlette.types import Receive, Scope, Send

from ratoon import fleet
from ratoon.database import among
from ratoon.errors import ServerError
from ratoon.objects import sha256
from ratoon.stores import Stores
from ratoon.tables import Project, Role, Token
from ratoon_gateway import health, polls

PATH = re.compile(r"/v1/projects/([^/]+)/manifest(\.jws)?")
REPORT = [name.lower().encode() for name in polls.HEADERS]
_COLUMNS = (Token.sha256, Token.project_id, Token.seen_at, *(getattr(Token, name) for name in fleet.REPORTED))
_OWNERS = select(Project.id, Project.name, Project.manifest, Project.signed_manifest, Project.stored_settings).where(
    Project.id.in_(bindparam("ids", expanding=True)), Project.signed_manifest.is_not(None)
)

# By a token's hash: the columns of its row and of its project's that a poll needs.
Found = dict[str, tuple[Any, Any]]


class Shortcut:
    def __init__(self, app: FastAPI) -> None:
        self._app = app
        self._stores: Stores = app.state.stores
        self._turn = asyncio.Lock()
        self._next: tuple[list[str], asyncio.Task[Found]] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, path = time.perf_counter(), scope.get("method") == "GET" and PATH.fullmatch(scope["path"])
        try:
            response = path and await self._answer(dict(scope["headers"]), path[1], bool(path[2]))
        except ServerError:
            response = None
        if not (path and response):
            return await self._app(scope, receive, send)
        response.raw_headers.append(health.date(self._stores))
        health.timer("signed_manifest" if path[2] else "manifest", response.status_code).observe(
            time.perf_counter() - start
        )
        await response(scope, receive, send)

    async def _answer(self, headers: dict[bytes, bytes], name: str, is_signed: bool) -> Response | None:
        if self._next is None:
            self._next = (digests := list[str]()), asyncio.create_task(self._look_up(digests))
        self._next[0].append(digest := sha256(headers.get(b"authorization", b"").removeprefix(b"Bearer ")))
        device, project = (await self._next[1]).get(digest, (None, None))
        if not (project and project.name == name and headers[b"authorization"].startswith(b"Bearer ")):
            return None
        report = polls.reported(*(headers[one].decode("latin-1") if one in headers else None for one in REPORT))
        if report and fleet.is_news(device, report, self._stores.clock()):
            return None
        return polls.answer(project, is_signed, headers.get(b"if-none-match", b"").decode("latin-1"))

    async def _look_up(self, digests: list[str]) -> Found:
        async with self._turn:
            self._next = None
            return await asyncio.to_thread(self._read, digests)

    def _read(self, digests: list[str]) -> Found:
        with self._stores.database.glance() as session:
            query = select(*_COLUMNS).where(among(session, Token.sha256, digests), Token.revoked_at.is_(None))
            devices = session.connection().execute(query.where(Token.role == Role.DEVICE)).all()
            ids = list({one.project_id for one in devices})
            owners = {one.id: one for one in session.connection().execute(_OWNERS, {"ids": ids})}
        return {one.sha256: (one, owners.get(one.project_id)) for one in devices}
