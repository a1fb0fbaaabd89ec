import httpx
import pytest

from ratoon import accounts, projects
from ratoon.tables import Role
from ratoon_gateway import cookies
from ratoon_sim import synthetic
from tests.harness import ratoon

ACCEPT = {"decision": "accept"}


def holder(plants, note, role="curator"):
    return plants.client(plants.as_("admin").post("tokens", json={"role": role, "note": note}).json()["token"])


@pytest.fixture
def reviews(plants):
    """The route that reviews a photo of a toxic plant."""
    plants.as_("curator").post("taxa", json={"name": "hemlock"})
    plants.as_("admin").post("taxa/toxic", json={"names": ["hemlock"]})
    return f"observations/{plants.upload(synthetic.draw(0, 0), label='hemlock').json()['id']}/reviews"


def test_two_tokens_of_one_person_are_one_expert(either_database, plants, reviews):
    laptop, script = holder(plants, "Lan Anh"), holder(plants, " lan  ANH", "admin")
    laptop.post(reviews, json=ACCEPT)
    assert script.get("review-queue").json()["items"] == []
    assert script.post(reviews, json=ACCEPT).json()["reason"] == "second_opinion"
    assert "and 1 has reviewed" in plants.status().warnings[0]
    assert holder(plants, "Lân Anh").post(reviews, json=ACCEPT).json()["state"] == "verified"


def test_a_token_that_replaces_a_revoked_one_is_the_same_expert(plants, reviews):
    lost = plants.as_("admin").post("tokens", json={"role": "curator", "note": "lan"}).json()
    plants.client(lost["token"]).post(reviews, json=ACCEPT)
    plants.as_("admin").delete(f"tokens/{lost['id']}").raise_for_status()
    new = holder(plants, "lan")
    assert new.post(reviews, json=ACCEPT).json()["reason"] == "second_opinion"
    assert [new.post(reviews, json={"decision": "undo"}).status_code for _ in range(3)] == [201, 201, 409]


def test_a_console_account_and_a_token_in_its_name_are_one_expert_and_the_console_stays_blind(plants, reviews):
    def signed_in(name):
        with plants.stores.database.write() as session:
            link = accounts.invite(session, projects.find(session, "plants"), name, Role.CURATOR, plants.stores.clock())
        secret = accounts.accept(plants.stores, "plants", link.rpartition("/")[2], "a long password")
        return httpx.Client(base_url=f"{plants.root}/console/plants/", cookies={cookies.name("plants"): secret})

    lan, minh = signed_in("Lan"), signed_in("Minh")
    created = ratoon("token", "create", "plants", "--role", "curator", "--note", "lan")
    script = plants.client(created.stdout.strip())
    script.post(reviews, json=ACCEPT | {"label": "parsley"})
    assert ["hemlock" in console.get("grid").text for console in (lan, minh)] == [False, True]
    assert "the same expert" in created.stderr
    script.post(reviews, json={"decision": "undo"})
    assert "parsley" not in minh.get(f"cases/{reviews.split('/')[1]}").raise_for_status().text
