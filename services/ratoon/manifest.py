"""The statement of what devices should run. One serves every device, so it can be cached."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from ratoon.releases import warnings
from ratoon.tables import Patch, Project, Release

# How long devices wait for a new release's patches, before they fetch the whole file.
PATCH_WAIT = timedelta(hours=1)
# Patches between the releases before the one on offer are listed, for devices further behind to chain. They go back
# over this many changes of weights, and over no more than this many releases in all.
CHAIN = 6
LONGEST_CHAIN = 30


@dataclass(frozen=True)
class Offered:
    """What a manifest tells devices to run."""

    stable: int
    rollout: int | None
    percent: int | None
    paused: bool

    @property
    def versions(self) -> list[int]:
        return [version for version in (self.stable, self.rollout) if version]


def offered(project: Project) -> Offered:
    """What the manifest that devices are served says. It is behind the project's row until it is signed again."""
    document = json.loads(project.manifest)
    rollout = document.get("rollout", {})
    return Offered(document["version"], rollout.get("version"), rollout.get("percent"), rollout.get("paused", False))


def issued_at(project: Project) -> datetime:
    """When the manifest that devices are served was written."""
    return datetime.fromisoformat(json.loads(project.manifest)["issued_at"])


def intended(project: Project) -> Offered:
    """What the manifest will say once it is signed again."""
    if rollout := project.rollout:
        return Offered(project.stable_version, rollout.version, rollout.percent, rollout.paused)
    return Offered(project.stable_version, None, None, False)


def render(project: Project, releases: Mapping[int, Release], patches: Sequence[Patch], now: datetime) -> bytes:
    document: dict[str, object] = {
        "project": project.name,
        "sequence": project.sequence,
        "issued_at": _time(now),
        "expires_at": _time(project.expires_at or now),
        "version": 0,
        "artifact": None,
        "patches": [],
    }
    if project.stable_version:
        document |= _offer(project.stable_version, releases, patches)
    else:
        document["detail"] = "this project has no model yet"
    if rollout := project.rollout:
        # New names and warnings must not draw the buckets anew.
        salt = f"{project.name}:{releases[rollout.version].weights_version}"
        stage = {"percent": rollout.percent, "salt": salt, "paused": rollout.paused}
        document["rollout"] = _offer(rollout.version, releases, patches) | stage
    return json.dumps(document | {"rotations": project.rotations}, indent=1).encode()


def _offer(version: int, releases: Mapping[int, Release], patches: Sequence[Patch]) -> dict[str, object]:
    release = releases[version]
    ancestors = _ancestors(release, releases)
    links = {(ancestor.parent, ancestor.version) for ancestor in ancestors}
    ends = {version, release.weights_version}
    useful = [patch for patch in patches if patch.to_version in ends or (patch.from_version, patch.to_version) in links]
    earlier = [other for other in releases.values() if other.version < version]
    offer: dict[str, object] = {
        "version": version,
        "released_at": _time(release.created_at),
        "artifact": {"url": f"artifacts/{release.sha256}.tflite", "sha256": release.sha256, "size": release.size},
        "patches": [
            {
                "from_version": patch.from_version,
                "to_version": patch.to_version,
                "url": f"patches/{patch.sha256}.bsdiff",
                "sha256": patch.sha256,
                "size": patch.size,
            }
            for patch in sorted(useful, key=lambda patch: (-patch.to_version, -patch.from_version))
        ],
        "same_weights": _ranges(
            [other.version for other in earlier if other.weights_version == release.weights_version]
        ),
        "urgent_for": _ranges([other.version for other in earlier if other.reverted or _lacks_warning(other, release)]),
    }
    return offer if release.patched else offer | {"patches_due": _time(release.created_at + PATCH_WAIT)}


def _ancestors(release: Release, releases: Mapping[int, Release]) -> list[Release]:
    """The release and those before it, as far back as patches are listed."""
    line = [release]
    while line[-1].parent and len(line) < LONGEST_CHAIN and len({older.weights_version for older in line}) <= CHAIN:
        line.append(releases[line[-1].parent])
    return line


def _lacks_warning(older: Release, newer: Release) -> bool:
    """Whether the newer release warns of something, about a class that both have, that the older does not."""
    missing = warnings(newer) - warnings(older)
    return not {taxon_id for taxon_id, _ in missing}.isdisjoint(older.classes)


def _ranges(versions: Sequence[int]) -> list[list[int]]:
    """Versions as `[first, last]` runs, which stay few however many releases there are."""
    runs: list[list[int]] = []
    for version in sorted(versions):
        if runs and runs[-1][1] == version - 1:
            runs[-1][1] = version
        else:
            runs.append([version, version])
    return runs


def _time(instant: datetime) -> str:
    return instant.isoformat(timespec="seconds")
