import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ratoon import accounts, projects, tokens
from ratoon.tables import Role
from ratoon_gateway import cookies
from tests.devices import Phone, issued
from tests.harness import eventually, ratoon


@pytest.mark.parametrize("role", ["enrol", "device", "curator", "admin"])
def test_revoking_takes_every_token_that_was_paired_from_it(plants, role):
    first = issued(plants, role).enrol() if role == "enrol" else issued(plants, role)
    child = first.pair()
    grandchild = child.pair()
    assert [token["id"] for token in first.revoke()] == [first.id, child.id, grandchild.id]
    assert [phone.works() for phone in (first, child, grandchild)] == [False] * 3


def test_exactly_the_descendants_are_revoked(either_database, plants):
    rng, key = random.Random(3), issued(plants, "enrol")
    ancestry = {key.enrol(): [] for _ in range(2)}
    for _ in range(12):
        parent = rng.choice(list(ancestry))
        ancestry[parent.pair()] = [parent, *ancestry[parent]]
    revoked = set()
    paired_parents = [phone for phone in list(ancestry)[2:] if any(phone in line for line in ancestry.values())]
    for phone in rng.sample(paired_parents, 2):
        phone.revoke()
        revoked.add(phone)
        for other, ancestors in ancestry.items():
            assert other.works() == revoked.isdisjoint([other, *ancestors])
    key.revoke(enrolled=True)
    assert not any(phone.works() for phone in ancestry)


def test_a_removed_curators_devices_stay_out_even_after_a_new_invitation(plants):
    def invite():
        with plants.stores.database.write() as session:
            return accounts.invite(
                session, projects.find(session, "plants"), "Lan", Role.CURATOR, plants.stores.clock()
            )

    cookie = accounts.accept(plants.stores, "plants", invite().rpartition("/")[2], "a long password")
    headers = {"Authorization": "", "Cookie": f"{cookies.name('plants')}={cookie}"}
    headers[cookies.CSRF_HEADER] = cookies.csrf_token(cookie)
    phone = Phone(plants, plants.as_("device").post("contributors/me/devices", headers=headers).json())
    assert phone.works()
    ratoon("curator", "remove", "plants", "Lan")
    invite()
    assert not phone.works()


@pytest.mark.parametrize("route", ["contributors/me/devices", "devices"])
def test_a_token_cannot_be_made_while_its_ancestor_is_being_revoked(either_database, plants, monkeypatch, route):
    key = issued(plants, "enrol")
    phone = key.enrol()
    asking, revoked = (key, key) if route == "devices" else (phone.pair(), phone)
    admit = tokens.admit
    with ThreadPoolExecutor(1) as thread:
        admitted = []
        monkeypatch.setattr(tokens, "admit", lambda *given: admitted.append(admit(*given)) or admitted[-1])
        with plants.stores.database.write() as session:
            tokens.revoke(session, projects.find(session, "plants"), revoked.id, plants.stores.clock(), enrolled=True)
            session.flush()
            answer = thread.submit(asking.http.post, route)
            eventually(lambda: admitted)
        assert answer.result().status_code == 401
