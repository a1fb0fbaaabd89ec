"""What a request may take: bytes, silence and a share of its caller's rate. Past a limit, nothing more is read."""

import asyncio

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

FIELD_BYTES = HEAD_BYTES = 64 * 1024
SILENT_SECONDS = 120.0


def limited(request: Request, limit: int) -> Request:
    """The same request, whose body is refused as soon as it is known to be over the limit."""
    _check_length(int(request.headers.get("Content-Length", 0)), limit)
    received = 0

    async def counted() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(SILENT_SECONDS):
                message = await request.receive()
        except TimeoutError as error:
            raise HTTPException(408, f"nothing arrived for {SILENT_SECONDS:.0f} s", {"Connection": "close"}) from error
        received += len(message.get("body", b""))
        _check_length(received, limit)
        return message

    return Request(request.scope, counted)


async def count(request: Request, key: str, limit: int) -> None:
    if report := request.app.state.rates.count(key, limit):
        await run_in_threadpool(report)


class BoundedHead(HttpToolsProtocol):
    """uvicorn's own keeps a request's line, headers and trailers in memory, however long they go on."""

    # Bytes since the last chunk that held any of a body, or the end of a head.
    _held: int | None = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._held = 0 if self._held is None else self._held + len(data)
        if self._held > HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's line and headers are over {HEAD_BYTES // 1024} KB.")

    def on_headers_complete(self) -> None:
        self._held = None
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = None
        super().on_body(body)


def _check_length(length: int, limit: int) -> None:
    if length > limit:
        allowed = "25 MB for a photo" if limit > FIELD_BYTES else f"{FIELD_BYTES // 1024} KB"
        # FastAPI lets only this type of error out of its body parser.
        raise HTTPException(413, f"the request is too large; the limit is {allowed}")
