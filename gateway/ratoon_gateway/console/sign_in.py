"""Signing in and out, and choosing a password from an invitation."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from ratoon import accounts, projects
from ratoon.errors import Invalid, Unauthenticated
from ratoon.text import Text
from ratoon_gateway import cookies
from ratoon_gateway.access import WithStores
from ratoon_gateway.console.rendering import ConsoleRoute, render

front_router = APIRouter()
router = APIRouter(prefix="/console/{name}", route_class=ConsoleRoute)

# Before there is a sign-in, this cookie is what a form's token is made from.
FORM_COOKIE = "ratoon-form"

Field = Annotated[Text, Form()]


@front_router.get("/")
@front_router.get("/console")
def front(request: Request, project: str = "") -> Response:
    """Asks for the project's name, since who is not signed in is not told which exist."""
    if projects.NAME.fullmatch(name := project.strip().lower()):
        return RedirectResponse(f"/console/{name}/", 303)
    return render(request, "front.html")


@router.get("/sign-in")
def sign_in_form(request: Request) -> Response:
    return _form(request, "sign_in.html")


@router.post("/sign-in")
def sign_in(
    name: str, request: Request, stores: WithStores, csrf: Field = "", login: Field = "", password: Field = ""
) -> Response:
    cookies.check_csrf(request.cookies.get(FORM_COOKIE), csrf)
    try:
        return _enter(request, name, accounts.sign_in(stores, name, login, password))
    except Unauthenticated as error:
        return _form(request, "sign_in.html", 401, message=str(error), login=login)


@router.get("/welcome/{secret}")
def welcome_form(name: str, secret: str, request: Request, stores: WithStores) -> Response:
    with stores.database.read() as session:
        login = accounts.invited(session, name, secret, stores.clock()).token.note
    return _form(request, "welcome.html", login=login)


@router.post("/welcome/{secret}")
def welcome(
    name: str,
    secret: str,
    request: Request,
    stores: WithStores,
    csrf: Field = "",
    login: Field = "",
    password: Field = "",
) -> Response:
    cookies.check_csrf(request.cookies.get(FORM_COOKIE), csrf)
    try:
        return _enter(request, name, accounts.accept(stores, name, secret, password))
    except Invalid as error:
        return _form(request, "welcome.html", error.status, message=str(error), login=login)


@router.post("/sign-out")
def sign_out(name: str, request: Request, stores: WithStores, csrf: Field = "") -> Response:
    secret = request.cookies.get(cookies.name(name), "")
    cookies.check_csrf(secret, csrf)
    with stores.database.write() as session:
        accounts.sign_out(session, secret)
    response = RedirectResponse(f"/console/{name}/sign-in", 303)
    response.delete_cookie(cookies.name(name))
    return response


def _form(request: Request, template: str, status: int = 200, **values: object) -> Response:
    secret = request.cookies.get(FORM_COOKIE) or secrets.token_urlsafe()
    response = render(request, template, status, csrf=cookies.csrf_token(secret), **values)
    cookies.set_cookie(request, response, FORM_COOKIE, secret, None)
    return response


def _enter(request: Request, project: str, secret: str) -> Response:
    response = RedirectResponse(f"/console/{project}/review", 303)
    cookies.set_cookie(request, response, cookies.name(project), secret, accounts.SIGNED_IN.total_seconds())
    return response
