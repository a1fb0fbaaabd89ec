"""Fills a home, a backup and a device's folder. The released code runs this, so it calls only what that code has.

Arguments: the folder to fill, and the tiny network's settings as JSON. `notes.json` gets what the tests need to know.
"""

import json
import sys
from pathlib import Path

from ratoon import accounts, projects
from ratoon.config import Config
from ratoon.stores import Stores
from ratoon.tables import Role
from ratoon.upkeep import backups
from ratoon_cli.commands.rollout import rotate
from ratoon_edge.device import Device
from ratoon_gateway.server import serving
from ratoon_sim import rosettes, synthetic
from ratoon_trainer.execution import train_now
from tests.harness import Plants, send

PASSWORD = "a long password"
TOXIC, LOOK_ALIKE, MARKED_LAST = (synthetic.label(species) for species in (0, 1, 2))


def add_people(plants):
    tokens = {role: plants.token(role) for role in ("enrol", "device", "curator", "admin")}
    tokens["paired"] = plants.client(tokens["device"]).post("contributors/me/devices").json()["token"]
    revoked = plants.as_("admin").post("tokens", json={"role": "admin"}).json()
    plants.as_("admin").delete(f"tokens/{revoked['id']}").raise_for_status()
    with plants.stores.database.write() as session:
        project, now = projects.find(session, plants.name), plants.stores.clock()
        link = accounts.invite(session, project, "Lan", Role.ADMIN, now)
        open_invitation = accounts.invite(session, project, "Minh", Role.CURATOR, now)
    cookie = accounts.accept(plants.stores, plants.name, link.rpartition("/")[2], PASSWORD)
    return {
        "tokens": tokens | {"revoked": revoked["token"]},
        "account": {"login": "Lan", "password": PASSWORD, "cookie": cookie},
        "invitation": open_invitation,
    }


def add_uploads(plants):
    """One upload that waits, one that was rejected, one that was withdrawn and one that was erased."""
    ids = {}
    for number, fate in enumerate(("pending", "rejected", "withdrawn", "erased"), 200):
        place = {"latitude": 10.5, "longitude": 106.25}
        ids[fate] = plants.upload(synthetic.draw(3, number), label=synthetic.label(3), **place).json()["id"]
    plants.review(ids["rejected"], "reject").raise_for_status()
    plants.as_("device").delete(f"observations/{ids['withdrawn']}").raise_for_status()
    plants.as_("device").delete(f"observations/{ids['erased']}", params={"erase": True}).raise_for_status()
    plants.work()
    return ids


def release(plants, numbers):
    plants.verify(3, numbers)
    assert train_now(plants.stores, plants.name, {"gate_tolerance": 1})["released"]


def fill_classifier(plants, folder):
    """Version 2 is stable and on the device, 3 was reverted, and 4 is on its way to a canary."""
    plants.import_folder(synthetic.write_folder(folder / "photos", species=4, photos=25))
    admin = plants.as_("admin")
    marks = {"toxicity": "toxic", "look_alikes": [LOOK_ALIKE], "names": {"vi": "Lá ngón"}, "sensitive": True}
    admin.patch("taxa", json={"name": TOXIC, **marks}).raise_for_status()
    assert train_now(plants.stores, plants.name, {})["released"]
    notes = add_people(plants) | {"observations": add_uploads(plants)}
    release(plants, range(300, 303))

    device = Device(folder / "device", plants.url, enrolment_key=notes["tokens"]["enrol"])
    assert device.sync().updated
    for number in (400, 401):
        device.capture(synthetic.draw(3, number), label=synthetic.label(3), latitude=10.5, longitude=106.25)
    notes["answers"] = [device.identify(synthetic.draw(species, 900)).candidates[0].label for species in range(4)]

    release(plants, range(310, 313))
    admin.post("rollout/rollback").raise_for_status()
    rotate(plants.name)
    canary = Device(folder / "canary", plants.url, enrolment_key=notes["tokens"]["enrol"], channel="canary")
    assert canary.sync().updated
    release(plants, range(320, 323))
    assert admin.get("rollout").json()["rollout"]["version"] == 4
    return notes


def fill_counter(leaves):
    for plant in range(60):
        rosette = rosettes.draw(plant)
        sent = send(leaves, rosette, count=rosette.count, group=f"plant {plant}").raise_for_status()
        leaves.review(sent.json()["id"], count=rosette.count).raise_for_status()
    assert train_now(leaves.stores, leaves.name, {})["released"]


def main(folder, tiny):
    settings = tiny | {"strategy": "refit", "increment_size": 50, "k": 100}
    with Stores(Config()) as stores, serving(stores) as url:
        fill_counter(Plants(stores, url, "leaves").create(**settings | {"image_size": 64}, task="count"))
        plants = Plants(stores, url).create(**settings)
        notes = fill_classifier(plants, folder)
        # These leave a `taxa` run and an erasure queued.
        plants.as_("admin").patch("taxa", json={"name": MARKED_LAST, "toxicity": "toxic"}).raise_for_status()
        (notes["observations"]["erasing"],) = plants.verify(3, [500])
        erasing = f"observations/{notes['observations']['erasing']}"
        plants.as_("admin").delete(erasing, params={"erase": True}).raise_for_status()
        assert not backups.backup(stores, folder / "backup", lambda *_: None).missing
    (folder / "notes.json").write_text(json.dumps(notes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
