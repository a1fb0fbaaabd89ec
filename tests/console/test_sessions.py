import re
from datetime import timedelta

import httpx
import pytest

from ratoon_edge.clock import system_clock
from ratoon_gateway.console.rendering import FOLDER, TRANSLATIONS
from ratoon_sim import synthetic
from ratoon_sim.clock import SimulatedClock
from tests.harness import Plants, ratoon_json

PASSWORD = "a long password"


def token_in(page):
    return re.search(r'data-csrf="(\w+)"', page.text)[1]


def submit(http, path, **fields):
    return http.post(path, data={"csrf": token_in(http.get(path)), **fields})


@pytest.fixture
def http(plants):
    plants.stores.clock = SimulatedClock(system_clock())
    link = ratoon_json("curator", "invite", "plants", "first")["link"]
    with httpx.Client(base_url=plants.root) as client:
        path = link[link.index("/console") :]
        assert submit(client, path, password="short").status_code == 422
        assert submit(client, path, password=PASSWORD).status_code == 303
        assert client.get(path).status_code == 404
        yield client


@pytest.mark.parametrize("path", ["", "review", "grid", "cases/1"])
def test_every_page_needs_a_sign_in_to_that_project(plants, http, path):
    Plants(plants.stores, name="other").create()
    assert httpx.get(f"{plants.root}/console/plants/{path}").headers["Location"] == "/console/plants/sign-in"
    http.cookies.set("ratoon_other", http.cookies["ratoon_plants"])
    assert http.get(f"/console/other/{path}").status_code == 403


def test_the_cookie_changes_nothing_without_the_pages_token(plants, http):
    id = plants.upload(synthetic.draw(0, 0), label="neem").json()["id"]
    token = token_in(http.get("/console/plants/review"))
    attempts = [{}, {"X-CSRF-Token": "wrong"}, {"X-CSRF-Token": token}]
    url = f"{plants.url}/observations/{id}/reviews"
    assert [http.post(url, json={"decision": "accept"}, headers=one).status_code for one in attempts] == [403, 403, 201]
    assert http.post("/console/plants/sign-out").status_code == 403
    assert http.post("/console/plants/sign-in", data={"login": "first", "password": PASSWORD}).status_code == 403
    assert http.get(f"{plants.url}/settings").status_code == 403


def test_guessing_is_slowed_and_a_sign_in_ends(plants, http):
    def sign_in(password):
        return submit(http, "/console/plants/sign-in", login="first", password=password)

    assert {sign_in(password).status_code for password in ["wrong"] * 10 + [PASSWORD]} == {401}
    plants.stores.clock.advance(timedelta(minutes=6))
    assert "HttpOnly" in sign_in(PASSWORD).headers["Set-Cookie"]
    plants.stores.clock.advance(timedelta(days=15))
    assert http.get("/console/plants/review").status_code == 303


def test_somebody_who_is_invited_again_is_the_same_reviewer(plants, http):
    before = ratoon_json("token", "list", "plants")
    ratoon_json("curator", "remove", "plants", "first")
    assert (ratoon_json("curator", "list", "plants"), http.get("/console/plants/review").status_code) == ([], 303)
    ratoon_json("curator", "invite", "plants", "First")
    assert (ratoon_json("token", "list", "plants"), http.get("/console/plants/review").status_code) == (before, 303)


def test_every_phrase_has_its_vietnamese_with_the_same_blanks():
    sources = "".join(path.read_text() for path in FOLDER.glob("templates/*.html"))
    phrases = {match[2] for match in re.finditer(r"""\b_\((["'])(.+?)\1""", sources)}
    assert len(phrases) > 90
    assert phrases - TRANSLATIONS["vi"].keys() == set()
    for english, vietnamese in TRANSLATIONS["vi"].items():
        assert sorted(re.findall(r"\{\w+\}", english)) == sorted(re.findall(r"\{\w+\}", vietnamese))
