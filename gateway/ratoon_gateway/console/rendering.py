"""Templates in the reader's language. Everything is escaped, and the browser is told to run no script but ours."""

import json
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from ratoon import projects
from ratoon.errors import NotFound, ServerError, TooMany, Unauthenticated, Unavailable
from ratoon_gateway import cookies, limits
from ratoon_gateway.forwarding import subscriber
from ratoon_gateway.limits import FIELD_BYTES, limited

FOLDER = Path(__file__).parent
# English is the templates' own language, and the key to every other.
TRANSLATIONS: dict[str, dict[str, str]] = {"en": {}, "vi": json.loads((FOLDER / "vi.json").read_bytes())}
LANGUAGE_COOKIE = "ratoon-language"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER / "templates"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters["percent"] = lambda share: "" if share is None else f"{share:.1%}"


def language(request: Request) -> str:
    asked = [part.strip()[:2].lower() for part in request.headers.get("Accept-Language", "").split(",")]
    choices = [request.query_params.get("lang"), request.cookies.get(LANGUAGE_COOKIE), *asked]
    return next((choice for choice in choices if choice in TRANSLATIONS), "en")


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    lang, project = language(request), request.path_params.get("name", "")

    def translate(text: str, **parts: object) -> str:
        translated = TRANSLATIONS[lang].get(text, text)
        return translated.format(**parts) if parts else translated

    secret = request.cookies.get(cookies.name(project))
    shared = {"project": project, "base": f"/console/{project}", "api": f"/v1/projects/{project}", "lang": lang}
    shared |= {"csrf": cookies.csrf_token(secret) if secret else "", "page": template.removesuffix(".html")}
    text = _templates.get_template(template).render(shared | values, _=translate, query=dict(request.query_params))
    response = HTMLResponse(text, status, HEADERS)
    if "lang" in request.query_params:
        cookies.set_cookie(request, response, LANGUAGE_COOKIE, lang, 365 * 86400)
    return response


class ConsoleRoute(APIRoute):
    """Limits the body and the rate of signing in, and answers an error with a page."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if not projects.NAME.fullmatch(request.path_params["name"]):
                    request.path_params["name"] = "-"
                    raise NotFound("There is no such page.")
                if request.method == "POST":
                    address = subscriber(request.client.host if request.client else "")
                    await limits.count(request, f"sign-in {address}", request.app.state.stores.config.sign_in_rate)
                return await handle(limited(request, FIELD_BYTES))
            except Unauthenticated:
                return RedirectResponse(f"/console/{request.path_params['name']}/sign-in", 303)
            except Unavailable:
                raise
            except ServerError as error:
                page = render(request, "error.html", error.status, message=str(error))
                page.headers.update({"Retry-After": str(error.retry_after)} if isinstance(error, TooMany) else {})
                return page

        return guarded
