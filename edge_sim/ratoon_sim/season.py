"""A fleet through simulated months. Releases, patches and rollouts are real; only time and the links are not."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from ratoon import projects, releases, survey, tokens
from ratoon.importing import importer
from ratoon.stores import Stores
from ratoon.survey import LabelledFile
from ratoon.sweep import sweep
from ratoon.tables import Role
from ratoon_sim.clock import SimulatedClock
from ratoon_sim.fleet import Fleet
from ratoon_sim.link import CELLULAR, PROFILES, WIFI

# Paper 1 expects an increment a fortnight.
INCREMENT_DAYS = 14
# Round assumptions for a phone's radio, and not measurements: joules for each megabyte received.
JOULES_PER_MB = {WIFI: 1.0, CELLULAR: 6.0}


@dataclass(frozen=True)
class Season:
    devices: int
    days: int
    profiles: Sequence[str]
    # The chance that a device's app runs on a given day.
    use: float
    seed: int


def simulate(
    stores: Stores,
    clock: SimulatedClock,
    url: str,
    name: str,
    season: Season,
    stream: Sequence[LabelledFile],
    folder: Path,
    work: Callable[[], object],
    show: Callable[[int], None],
) -> dict[str, Any]:
    """The project has its first release. Each fortnight brings a share of `stream`, and `work` does the jobs."""
    with stores.database.write() as session:
        key = tokens.issue(session, projects.find(session, name), Role.ENROL, clock()).token
    profiles = [PROFILES[profile] for profile in season.profiles]
    increments, days = season.days // INCREMENT_DAYS, []
    with closing(
        Fleet(folder, f"{url}/v1/projects/{name}", key, season.devices, season.seed, profiles, clock)
    ) as fleet:
        for day in range(season.days):
            show(day)
            if day and day % INCREMENT_DAYS == 0:
                importer.run(stores, name, survey.as_source(stream[day // INCREMENT_DAYS - 1 :: increments]))
                work()
            sweep(stores, lambda lane: None)
            fleet.tick(timedelta(days=1), season.use)
            days.append(Counter(device.version for device in fleet.devices))
    with stores.database.read() as session:
        project = projects.find(session, name)
        published = releases.listed(session, project)
    start = clock() - timedelta(days=season.days)
    born = {0: 0.0} | {one.version: max((one.created_at - start) / timedelta(days=1), 0) for one in published}
    received = {kind: [link.bytes["down", kind] for link in fleet.links] for kind in JOULES_PER_MB}
    return {
        "k": project.settings.k,
        "releases": [{"version": one.version, "day": born[one.version], "size": one.size} for one in published],
        "adoption": [{str(version): count for version, count in sorted(day.items())} for day in days],
        "bytes": received,
        "mean_bytes": float(sum(np.mean(one) for one in received.values())),
        "mean_cellular_bytes": float(np.mean(received[CELLULAR])),
        "whole_file_bytes": sum(one.size for one in published),
        "mean_model_age_days": _mean_age(days, born),
        "estimated_joules": float(sum(np.mean(received[kind]) * cost / 1e6 for kind, cost in JOULES_PER_MB.items())),
        "faults": dict(fleet.faults()),
    }


def _mean_age(days: Sequence[Counter[int]], born: dict[int, float]) -> float:
    """Over every day of every device that has a model: how long ago that model was trained."""
    pairs = [
        (day + 1 - born[version], count) for day, one in enumerate(days) for version, count in one.items() if version
    ]
    return sum(age * count for age, count in pairs) / max(sum(count for _, count in pairs), 1)
