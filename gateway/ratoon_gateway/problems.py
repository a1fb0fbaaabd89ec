"""Every error leaves the gateway as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ratoon.errors import ServerError, TooMany, Unavailable, explain
from ratoon_edge.errors import PhotoError, PhotoTooLarge

MEDIA_TYPE = "application/problem+json"
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "10"}}

log = logging.getLogger(__name__)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, kind: str = "about:blank"
) -> JSONResponse:
    # A refused value is quoted in the detail, and may not be encodable.
    detail = detail.encode(errors="backslashreplace").decode()
    document = Problem(type=kind, title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(document.model_dump(), status, headers or HEADERS.get(status), MEDIA_TYPE)


async def _respond(_: Request, error: Exception) -> JSONResponse:
    match error:
        case Unavailable():
            # The cause names hosts and users, so it goes to the log alone.
            log.error("%s", error)
            return problem(error.status, "a store is unavailable; try again later")
        case TooMany():
            return problem(error.status, str(error), {"Retry-After": str(error.retry_after)})
        case ServerError():
            return problem(error.status, str(error), kind=error.kind)
        case OSError():
            return await _respond(_, Unavailable(f"a local file could not be used: {error}"))
        case ClientDisconnect():
            return problem(408, "the connection broke")
        case PhotoError():
            return problem(413 if isinstance(error, PhotoTooLarge) else 422, str(error))
        case RequestValidationError():
            return problem(422, explain(list(error.errors())))
        case HTTPException(status_code=400) if isinstance(error.__cause__, OSError):
            # FastAPI blames the request when spooling it fills the disk, and a device would take that as final.
            return await _respond(_, error.__cause__)
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
    return problem(500, "the server failed; its log has the cause")


def install(app: FastAPI) -> None:
    for kind in (ServerError, PhotoError, RequestValidationError, HTTPException, OSError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _respond)
