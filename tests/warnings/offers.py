"""Looks at what a project offers its devices, as a device would."""

from datetime import timedelta

import numpy as np

from ratoon_edge.device import Device
from ratoon_edge.model import Model
from ratoon_edge.policy import Conditions, Policy

LIMIT = timedelta(minutes=2)


def wait(project, time=LIMIT):
    """Lets the time pass with a sweep running, and no worker."""
    before = project.stores.clock
    project.stores.clock = lambda: before() + time
    project.sweep()


def offered(project):
    """The models in the manifest, by version: the stable one, and then the one in a rollout."""
    manifest = project.manifest()
    offers = [offer for offer in (manifest, manifest.get("rollout")) if offer and offer["artifact"]]
    client = project.as_("curator")
    return {
        offer["version"]: Model(client.get(offer["artifact"]["url"]).raise_for_status().content) for offer in offers
    }


def sure_answer(model, index):
    """What the model tells a person when it is sure of its class with this index."""
    scores = np.full(len(model.labels), 1e-6, np.float32)
    scores[index] = 1
    return model.rules.answer([scores])


def warned(model):
    """For each class that warns when the model is sure of it, the toxic taxa that it warns of."""
    answers = {label: sure_answer(model, index) for index, label in enumerate(model.labels)}
    found = {label: {warning.label for warning in answer.toxic_warnings} for label, answer in answers.items()}
    return {label: toxic for label, toxic in found.items() if toxic}


def edit(project, name, **changes):
    return project.as_("admin").patch("taxa", json={"name": name, **changes}).raise_for_status().json()


def frugal_device(project, folder, **options):
    """A device that is always on a metered network, and may spend nothing there."""
    return Device(
        folder,
        project.url,
        token=project.token("device"),
        policy=Policy(cellular_budget=0),
        conditions=lambda: Conditions(metered=True),
        clock=lambda: project.stores.clock(),
        **options,
    )
