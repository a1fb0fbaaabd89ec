"""A signed-in browser's cookie, and the token that shows a request came from one of our own pages."""

import hashlib
import hmac

from fastapi import Request, Response

from ratoon.errors import Forbidden

CSRF_HEADER = "X-CSRF-Token"


def name(project: str) -> str:
    return f"ratoon_{project}"


def set_cookie(request: Request, response: Response, key: str, value: str, seconds: float | None) -> None:
    # Behind a proxy the request itself is plain HTTP.
    is_https = "https" in (request.url.scheme, request.headers.get("X-Forwarded-Proto"))
    max_age = None if seconds is None else int(seconds)
    response.set_cookie(key, value, max_age, secure=is_https, httponly=True, samesite="lax")


def csrf_token(secret: str) -> str:
    """Another site can make a browser send the cookie, but cannot read it, and so cannot work this out."""
    return hmac.new(secret.encode(), b"csrf", hashlib.sha256).hexdigest()


def check_csrf(secret: str | None, token: str | None) -> None:
    if not (secret and token and hmac.compare_digest(csrf_token(secret).encode(), token.encode())):
        raise Forbidden("This page is too old, or the request came from another site. Reload it.")
