"""Steps that the tests of curation share."""

import itertools
from datetime import timedelta

import numpy as np
from PIL import Image

from ratoon_sim import synthetic
from tests.harness import encode

NUMBERS = itertools.count(2000)


def noise(number):
    return encode(Image.fromarray(np.random.default_rng(number).integers(256, size=(64, 64, 3), dtype=np.uint8)))


def triage(project):
    project.stores.clock.advance(timedelta(minutes=2))
    project.sweep()
    project.work()


def send(project, species, count=1, label=None, who=0, **fields):
    photos = (synthetic.draw(species, next(NUMBERS)) for _ in range(count))
    ids = [project.upload(one, who, label=label or synthetic.label(species), **fields).json()["id"] for one in photos]
    triage(project)
    return [read(project, id) for id in ids]


def read(project, id):
    return project.as_("curator").get(f"observations/{id}").json()


def drain(project):
    for item in project.queue():
        project.review(item["id"])


def warm_up(project):
    for _ in range(2):
        for species in range(4):
            send(project, species, 6)
        drain(project)


def accepted(records):
    return [one for one in records if one["verified_by"] == "auto"]


def switch_on(project):
    """Proves automatic acceptance, and leaves contributor 0 with 48 upheld labels."""
    project.set(toxic_list="none_applies")
    warm_up(project)
    assert project.status().curation.threshold is not None


def stored(project, id):
    return next(observation for observation in project.observations() if observation.public_id == id)
