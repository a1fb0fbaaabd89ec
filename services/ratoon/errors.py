"""The server's errors. Each carries the HTTP status that reports it."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ratoon_edge.errors import UNKNOWN_TOKEN, RatoonError

M = TypeVar("M", bound=BaseModel)


class ServerError(RatoonError):
    status = 500
    # The `type` of its problem document.
    kind = "about:blank"


class Unauthenticated(ServerError):
    status = 401


class UnknownToken(Unauthenticated):
    kind = UNKNOWN_TOKEN


class Forbidden(ServerError):
    status = 403


class NotFound(ServerError):
    status = 404


class Conflict(ServerError):
    status = 409


class SimilarName(Conflict):
    """A new label is nearly a name that the project knows, and a person has to say which is meant."""

    kind = "urn:ratoon:similar-name"


class TooLarge(ServerError):
    status = 413


class Invalid(ServerError):
    status = 422


class TooMany(ServerError):
    status = 429

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(ServerError):
    status = 503


def checked(kind: type[M], values: Mapping[str, object]) -> M:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise Invalid(explain(error)) from error


def explain(error: ValidationError | list[dict[str, object]]) -> str:
    """Pydantic's findings as one line: each field, what is wrong, and the value."""
    findings = [dict(item) for item in error.errors()] if isinstance(error, ValidationError) else error
    lines = []
    for finding in findings:
        place, value = finding["loc"], finding.get("input")
        name = f"{place[-1]}: " if isinstance(place, tuple | list) and place else ""
        if finding["type"] == "value_error":
            lines.append(str(finding["msg"]).removeprefix("Value error, "))
        else:
            shown = f" (got {value!r:.60})" if isinstance(value, str | int | float) else ""
            lines.append(f"{name}{finding['msg']}{shown}")
    return "; ".join(lines)
