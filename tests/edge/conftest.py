import pytest

from ratoon_edge.clock import system_clock
from ratoon_edge.device import Device
from ratoon_sim.clock import SimulatedClock


@pytest.fixture
def clock():
    return SimulatedClock(system_clock())


@pytest.fixture
def start(tmp_path, clock):
    """Starts, or restarts, the device of that name."""
    keys = {}

    def start(project, transport=None, name="device", **options):
        keys[project.name] = keys.get(project.name) or project.token("enrol")
        given = {"enrolment_key": keys[project.name], "transport": transport, "clock": clock}
        return Device(tmp_path / name, project.url, **given | options)

    return start
