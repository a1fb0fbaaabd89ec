import random

import pytest

from ratoon import tiers
from ratoon_edge.clock import system_clock
from ratoon_sim.clock import SimulatedClock


def quickly_proven(plants, monkeypatch):
    """Shortens the proof, as 509 draws would take minutes, and seeds the audits."""
    random.seed(0)
    monkeypatch.setattr(tiers, "PROOF", 1.08)
    plants.stores.clock = SimulatedClock(system_clock())
    plants.set(k=1000, audit_share=0.005)
    return plants


@pytest.fixture
def project(released, monkeypatch):
    return quickly_proven(released, monkeypatch)


@pytest.fixture
def unreleased(plants, monkeypatch, tiny, photo_folder):
    """Like `project`, but made anew, so that it can be on either database. Its first run waits for a worker."""
    quickly_proven(plants, monkeypatch).set(**tiny, strategy="refit")
    plants.import_folder(photo_folder)
    return plants
